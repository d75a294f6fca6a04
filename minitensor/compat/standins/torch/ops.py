"""Operators by their namespace. Only `npu`, that of torch_npu, is here."""

from ._missing import getattr_of

__getattr__ = getattr_of(__name__, npu="torch_npu._registry")
