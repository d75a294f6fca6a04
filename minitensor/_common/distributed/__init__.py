"""Data parallelism on the engine's tensors, beneath every dialect's `distributed`."""
