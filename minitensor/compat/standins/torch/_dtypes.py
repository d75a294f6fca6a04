"""torch's dtypes, and its rules for mixing them. Inside the stand-in, functions pass formats around."""

import functools
from typing import Any

import ml_dtypes
import numpy as np

from minitensor.core import formats
from minitensor.core.dialect import DIALECTS, Dialect, Facts
from minitensor.core.formats import FORMAT_OF, Format, bool_, float32, float64, format_or_default, int64
from minitensor.ops.typing import Tensor


class DType(formats.DType):
    """An element type, such as `torch.float16`."""

    _namespace, is_complex = "torch", False

    @property
    def is_floating_point(self) -> bool:
        return self._format.is_float

    @property
    def is_signed(self) -> bool:
        return self._format not in (bool_, formats.uint8)


AnyDType = formats.DType | Format
dtype_of = DType._of

# As in "torch.HalfTensor".
_NAMES = "Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double"
TYPE_NAMES = dict(zip(FORMAT_OF.values(), _NAMES, strict=False))
_LIMITS = "resolution", "min", "max", "eps", "smallest_normal", "tiny"
_PYTHON_TYPES = {bool: bool_, int: int64, float: float64}


def scalar_type(format: Format) -> str:
    """Its name in torch's types and messages. Only those in `TYPE_NAMES` have classes."""
    return TYPE_NAMES.get(format, format.name.capitalize())


def checked(dtype: Any, default: Any = None) -> Any:
    """The format of the dtype that a user gave, or `default` for None. torch takes no names."""
    if dtype is None or isinstance(dtype, AnyDType):
        return default if dtype is None else formats.as_format(dtype)
    if isinstance(dtype, type) and dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    raise TypeError(f"dtype must be a torch.dtype, such as torch.float32, got {dtype!r}")


def get_default_dtype() -> DType:
    """The dtype that new float tensors get."""
    return dtype_of(format_or_default())


def set_default_dtype(d: DType, /) -> None:
    """Choose the dtype that new float tensors get."""
    formats.set_default_format(checked(d))


def _kind(format: Format) -> int:
    return 2 if format.is_float else int(format.is_integer)


def can_cast(from_: AnyDType, to: AnyDType) -> bool:
    """Whether a result may be written into a tensor: no float into an integer, and no number into a bool."""
    return _kind(checked(from_)) <= _kind(checked(to))


def promote(a: Format, b: Format) -> Format:
    if a is not b and (a.is_float8 or b.is_float8):
        raise RuntimeError(f"Promotion for Float8 Types is not supported, got {a} and {b}; convert with to()")
    if a is b or _kind(a) != _kind(b):
        return max(a, b, key=_kind)
    if a.is_float:
        return float64 if float64 in (a, b) else float32
    return FORMAT_OF[np.promote_types(a.storage, b.storage)]


def promote_types(type1: DType, type2: DType) -> DType:
    """The smallest dtype that holds both. Any float counts as holding any integer."""
    return dtype_of(promote(checked(type1), checked(type2)))


def common_format(*operands: Any) -> Format:
    ranks: tuple[list[Format], ...] = [], [], []
    for x in operands:
        if isinstance(x, Tensor):
            ranks[not x.ndim].append(x._format)
        else:
            ranks[2].append(
                bool_ if isinstance(x, bool) else int64 if isinstance(x, int) else format_or_default()
            )
    return max((functools.reduce(promote, rank) for rank in ranks if rank), key=_kind)


def result_type(*operands: Any) -> DType:
    """The dtype in which tensors and numbers meet.

    Tensors with axes decide, then 0-d tensors, then numbers: each only if it is of a higher kind
    (bool, integer, float) than all before it.
    """
    return dtype_of(common_format(*operands))


class finfo(formats.FloatLimits):
    """The limits of a float dtype, by default the default one."""

    def __init__(self, type: DType | None = None) -> None:
        if (name := getattr(type, "__name__", "")).startswith("float8"):  # a placeholder, as libraries import
            limits = ml_dtypes.finfo(name)
            vars(self).update({key: float(getattr(limits, key)) for key in _LIMITS}, bits=8, dtype=name)
            return
        if not (format := checked(type, format_or_default())).is_float:
            raise TypeError(
                f"torch.finfo() requires a floating point input type, got torch.{format}; use torch.iinfo"
            )
        super().__init__(format)

    def __repr__(self) -> str:
        return (
            f"finfo({', '.join(f'{name}={getattr(self, name):g}' for name in _LIMITS)}, dtype={self.dtype})"
        )


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: DType) -> None:
        if not (it := checked(type)).is_integer:
            raise TypeError(f"torch.iinfo() requires an integer input type, got {type}; use torch.finfo")
        self.min, self.max, self.bits, self.dtype = it.min, it.max, 8 * it.storage.itemsize, it.name

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"


def _error_class(error: Exception, facts: Facts) -> type[Exception]:
    """Most of what Python would call a ValueError is a RuntimeError in torch."""
    if isinstance(error, NotImplementedError):
        return NotImplementedError
    if isinstance(error, TypeError) and facts.cause != "not float":
        return TypeError
    gathers = facts.op in ("take_along_axis", "put_along_axis")
    return (
        IndexError
        if facts.cause == "axis" or (isinstance(error, IndexError) and not gathers)
        else RuntimeError
    )


TORCH = Dialect(
    DType,
    {
        "to_tensor": "torch.tensor",
        "autocast": "torch.autocast",
        "no_grad": "torch.no_grad",
        "convert": "to()",
        "to_float": "float()",
        "require_grad": "requires_grad=True",
    },
    _error_class,
    float8_ops=(
        *("where", "flip", "roll", "diag_embed", "pad", "repeat_interleave", "lookup_table_v2"),
        *("index_elementwise_get", "masked_select", "index_put", "equal", "not_equal", "isnan_v2"),
    ),
)
DIALECTS.append(TORCH)
