"""The launcher of the kernels in `amp_C`, which only a GPU has."""

from typing import Any

from torch._device import is_available
from torch._missing import getattr_of


class MultiTensorApply:
    """Calls a kernel with `chunk_size` as its first argument."""

    def __init__(self, chunk_size: int) -> None:
        self.chunk_size = chunk_size

    @property
    def available(self) -> bool:
        return is_available("gpu")

    def __call__(self, *args: Any) -> Any:
        """The kernel, its `noop_flag`, its lists of tensors, and then its other arguments."""
        if not self.available:
            raise RuntimeError("multi_tensor_applier is not available: APEX has its kernels only on a GPU")
        return args[0](self.chunk_size, *args[1:])


multi_tensor_applier = MultiTensorApply(2048 * 32)

__getattr__ = getattr_of(__name__)
