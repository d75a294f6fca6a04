"""The launcher of APEX's compiled kernels, as it is in a build without them."""

from typing import Any

from torch._missing import getattr_of, lacks


class _Applier:
    available = False

    def __call__(self, *args: Any) -> None:
        raise lacks("the kernels that multi_tensor_applier launches")


multi_tensor_applier = _Applier()

__getattr__ = getattr_of(__name__)
