"""Memory formats. Here one is only a label on a tensor's storage, since no format changes a value."""

import enum
import weakref

import numpy as np
from torch import Tensor

from ._registry import operator

__all__ = ["Format", "get_npu_format", "get_storage_size", "npu_format_cast", "npu_format_cast_"]


class Format(enum.IntEnum):
    """How an NPU lays a tensor out in its memory."""

    UNDEFINED, NCHW, NHWC, ND, NC1HWC0, FRACTAL_Z = range(-1, 5)
    NC1HWC0_C04, HWCN, NDHWC, FRACTAL_NZ, NCDHW = 12, 16, 27, 29, 30
    NDC1HWC0, FRACTAL_Z_3D, NC, NCL = 32, 33, 35, 47

    def __str__(self) -> str:
        return self.name


_PLAIN = Format.NCHW, Format.NHWC, Format.ND, Format.NCDHW  # between these, no element moves
_labels: dict[int, Format] = {}  # by the id of the array that owns the memory, for as long as that lives


def _storage(x: Tensor) -> np.ndarray:
    return x._array.base if isinstance(x._array.base, np.ndarray) else x._array


def _by_rank(x: Tensor) -> Format:
    return {4: Format.NCHW, 5: Format.NCDHW}.get(x.ndim, Format.ND)


def _labelled(x: Tensor, source: Format, target: Format) -> Tensor:
    if (key := id(_storage(x))) not in _labels:
        weakref.finalize(_storage(x), _labels.pop, key)
    if source not in _PLAIN and target in (Format.NCHW, Format.NCDHW, Format.ND if x.ndim == 4 else None):
        target = _by_rank(x)
    _labels[key] = Format.ND if target is Format.FRACTAL_NZ and x.ndim < 2 else target
    return x


def _target(acl_format: "int | Tensor") -> Format:
    if isinstance(acl_format, Tensor):
        return get_npu_format(acl_format)
    if acl_format not in list(Format)[1:]:
        raise RuntimeError(f"npu_format_cast: {acl_format!r} is no format to cast to; see torch_npu.Format")
    return Format(acl_format)


@operator()
def get_npu_format(self: Tensor) -> Format:
    """The format that the tensor was cast to, and otherwise the plain one for its rank."""
    return _labels.get(id(_storage(self)), _by_rank(self))


@operator()
def get_storage_size(self: Tensor) -> int:
    """The number of elements. No format pads them here."""
    return self.numel()


@operator(was_method=True)
def npu_format_cast(self: Tensor, acl_format: "int | Tensor", *, customize_dtype: object = None) -> Tensor:
    """The same values in a format, or in that of another tensor. `customize_dtype` has no effect."""
    source, target = get_npu_format(self), _target(acl_format)
    is_same_memory = source is target or (source in _PLAIN and target in _PLAIN)
    return _labelled(self if is_same_memory else self.clone(), source, target)


@operator(was_method=True)
def npu_format_cast_(self: Tensor, acl_format: "int | Tensor", *, customize_dtype: object = None) -> Tensor:
    """Change the format in place. Given a tensor, take its values instead, and keep the format."""
    if isinstance(acl_format, Tensor):
        return self.copy_(acl_format)
    return _labelled(self, get_npu_format(self), _target(acl_format))
