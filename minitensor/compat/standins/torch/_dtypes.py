"""torch's dtypes, and its rules for mixing them.

The dtypes are the engine's own objects, which it compares with `is`. So importing torch changes how they
print, for the whole process: `torch.float16`, not `paddle.float16`.
"""

import functools
from typing import Any

import numpy as np

from minitensor.core import dtypes
from minitensor.core.dtypes import BY_NUMPY, DType, bool_, dtype_or_default, float32, float64, int64
from minitensor.core.tensor import Tensor

DType._namespace = "torch"
for _dtype in dtypes.ALL:
    vars(_dtype).update(
        is_floating_point=_dtype._is_float, is_complex=False, is_signed=_dtype._numpy.kind not in "bu"
    )

# As in "torch.HalfTensor".
TYPE_NAMES = dict(
    zip(
        dtypes.ALL,
        ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double"),
        strict=True,
    )
)
_PYTHON_TYPES = {bool: bool_, int: int64, float: float64}


def checked(dtype: Any, default: Any = None) -> Any:
    """The dtype that a user gave, or `default` for None. Unlike Paddle, torch takes no names."""
    if dtype is None or isinstance(dtype, DType):
        return dtype or default
    if isinstance(dtype, type) and dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    raise TypeError(f"dtype must be a torch.dtype, such as torch.float32, got {dtype!r}")


def get_default_dtype() -> DType:
    """The dtype that new float tensors get."""
    return dtype_or_default(None)


def set_default_dtype(d: DType, /) -> None:
    """Choose the dtype that new float tensors get."""
    dtypes.set_default_dtype(checked(d))


def _kind(dtype: DType) -> int:
    return 2 if dtype._is_float else 0 if dtype is bool_ else 1


def can_cast(from_: DType, to: DType) -> bool:
    """Whether a result may be written into a tensor: no float into an integer, and no number into a bool."""
    return _kind(from_) <= _kind(to)


def promote_types(type1: DType, type2: DType) -> DType:
    """The smallest dtype that holds both. Any float counts as holding any integer."""
    if type1 is type2 or _kind(type1) != _kind(type2):
        return max(type1, type2, key=_kind)
    if type1._is_float:
        return float64 if float64 in (type1, type2) else float32
    return BY_NUMPY[np.promote_types(type1._numpy, type2._numpy)]


def result_type(*operands: Any) -> DType:
    """The dtype in which tensors and numbers meet.

    Tensors with axes decide, then 0-d tensors, then numbers: each only if it is of a higher kind
    (bool, integer, float) than all before it.
    """
    ranks: tuple[list[DType], ...] = [], [], []
    for x in operands:
        if isinstance(x, Tensor):
            ranks[not x.ndim].append(x.dtype)
        else:
            ranks[2].append(
                bool_ if isinstance(x, bool) else int64 if isinstance(x, int) else get_default_dtype()
            )
    return max((functools.reduce(promote_types, rank) for rank in ranks if rank), key=_kind)


class finfo(dtypes.finfo):
    """The limits of a float dtype, by default the default one."""

    def __init__(self, type: DType | None = None) -> None:
        dtype = checked(type, get_default_dtype())
        if not dtype._is_float:
            raise TypeError(
                f"torch.finfo() requires a floating point input type, got {dtype}; use torch.iinfo"
            )
        super().__init__(dtype)

    def __repr__(self) -> str:
        names = "resolution", "min", "max", "eps", "smallest_normal", "tiny"
        return f"finfo({', '.join(f'{name}={getattr(self, name):g}' for name in names)}, dtype={self.dtype})"


class iinfo(dtypes.iinfo):
    """The limits of an integer dtype."""

    def __init__(self, type: DType) -> None:
        if _kind(checked(type)) != 1:
            raise TypeError(f"torch.iinfo() requires an integer input type, got {type}; use torch.finfo")
        super().__init__(checked(type))

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
