"""Operators by their namespace. Those of torch_npu, and those made by `torch.library`, are here."""

from ._missing import getattr_of

__getattr__ = getattr_of(__name__, npu="torch_npu._registry")
