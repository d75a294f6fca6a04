"""What the dialects share, said once: the bases of tensors and layers, loaders, files and collectives."""
