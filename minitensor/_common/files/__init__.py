"""Reading and writing files, beneath every dialect's `save` and `load`."""
