"""The options of graph mode."""
