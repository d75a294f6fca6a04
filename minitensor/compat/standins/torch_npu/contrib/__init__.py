"""Extras. `transfer_to_npu` is not imported here, since importing it is what makes it act."""
