"""Sharing memory with NumPy and, through DLPack, with other libraries."""

from typing import Any

import numpy as np

from minitensor.core.formats import as_format
from minitensor.core.rounding import Array
from minitensor.device import DeviceLike, resolve
from minitensor.ops.arguments import api
from minitensor.ops.typing import Tensor as AnyTensor

from .tensor import Tensor


@api()
def from_numpy(ndarray: Array) -> Tensor:
    """A tensor on the host that shares the array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected a NumPy array, got {type(ndarray).__name__}; use to_tensor")
    storage = as_format(ndarray.dtype).storage
    if not (ndarray.flags.behaved and ndarray.dtype.isnative):
        raise ValueError(
            "the array must be writable, aligned and in native byte order; use to_tensor to copy it"
        )
    return Tensor._wrap(np.asarray(ndarray).view(storage), resolve("cpu"))


@api()
def to_dlpack(x: AnyTensor) -> Any:
    """A DLPack capsule that shares the memory of `x`, and can be used once."""
    return x.__dlpack__()


class _Capsule:
    """NumPy takes a capsule only from an object that offers one."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **request: Any) -> Any:
        return self._capsule


@api()
def from_dlpack(dlpack: Any, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor from a DLPack capsule, or from an object that offers one.

    The memory is shared, unless `copy` is set, the device differs, or NumPy gets it read-only, as it
    does from a capsule. With `copy=False` those are errors.
    """
    if isinstance(dlpack, Tensor):
        source = dlpack.detach()
    elif hasattr(dlpack, "__dlpack__") or type(dlpack).__name__ == "PyCapsule":
        array = np.from_dlpack(dlpack if hasattr(dlpack, "__dlpack__") else _Capsule(dlpack))
        source = Tensor._wrap(array.view(as_format(array.dtype).storage), resolve("cpu"))
    else:
        raise TypeError(
            f"expected a DLPack capsule or an object with __dlpack__, got {type(dlpack).__name__}"
        )
    target = source._device if device is None else resolve(device)
    if not copy and target is source._device and source._array.flags.behaved:
        return source
    if copy is False:
        raise BufferError(
            "from_dlpack: memory that is read-only or on another device needs a copy; leave out copy=False"
        )
    return Tensor._wrap(source._read().copy(), target)
