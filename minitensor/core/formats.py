"""Number formats, one record each. The engine asks a format what it is like, never what it is called."""

import functools
import math
from typing import Any, ClassVar, Self

import ml_dtypes
import numpy as np

FORMAT_OF: dict[np.dtype, "Format"] = {}  # by the NumPy dtype that stores it


class Format:
    """How elements are stored, and what they are computed in. There is one of each, so `is` compares them.

    Attributes:
        storage: The NumPy dtype of the arrays.
        compute: The NumPy dtype of arithmetic. A narrow format is widened to it, and results rounded back.
        is_narrow: Whether those two differ, as they do for the halves.
        is_float8: It is only stored, moved and given to a matrix unit. See `Dialect.float8_ops`.
        has_inf: Without it, a value that is too large becomes the largest.
        max, min, eps, smallest_normal: The limits. An integer has the first two.
    """

    def __init__(self, storage: Any, compute: Any = None, *, is_float8: bool = False) -> None:
        self.storage, self.compute = np.dtype(storage), np.dtype(compute or storage)
        self.max: float
        self.name: str = self.storage.name
        self.is_float, self.is_integer = self.compute.kind == "f", self.compute.kind in "iu"
        self.is_narrow, self.is_float8 = self.storage != self.compute, is_float8
        self.has_inf = self.is_float and bool(np.isinf(np.float32(np.inf).astype(storage)))
        if self.is_float:
            limits = ml_dtypes.finfo(storage)
            self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
            self.smallest_normal, self.digits = float(limits.smallest_normal), int(-math.log10(self.eps))
        elif self.is_integer:
            self.min, self.max = np.iinfo(storage).min, np.iinfo(storage).max
        FORMAT_OF[self.storage] = self

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return as_format, (self.name,)


bool_ = Format(np.bool_)
uint8, int8, int16, int32, int64 = map(Format, (np.uint8, np.int8, np.int16, np.int32, np.int64))
float16 = Format(np.float16, compute=np.float32)
bfloat16 = Format(ml_dtypes.bfloat16, compute=np.float32)
float32, float64 = Format(np.float32), Format(np.float64)
float8_e4m3fn = Format(ml_dtypes.float8_e4m3fn, compute=np.float32, is_float8=True)
float8_e5m2 = Format(ml_dtypes.float8_e5m2, compute=np.float32, is_float8=True)


class DType:
    """A format as users see it. Each dialect has a subclass, with one instance for each format."""

    _namespace: ClassVar[str]
    _format: Format

    def __new__(cls, storage: "DTypeLike") -> Self:
        return cls._of(as_format(storage))

    @classmethod
    @functools.cache
    def _of(cls, format: Format) -> Self:
        dtype = object.__new__(cls)
        dtype._format = format
        return dtype

    @property
    def name(self) -> str:
        """The name in capitals, such as "FLOAT16"."""
        return self._format.name.upper()

    @property
    def itemsize(self) -> int:
        """Bytes for each element."""
        return self._format.storage.itemsize

    def __eq__(self, other: object) -> bool:
        return self._format is other._format if isinstance(other, DType) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._format)

    def __repr__(self) -> str:
        return f"{self._namespace}.{self._format.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._format.name,)


DTypeLike = DType | Format | str | np.dtype | type


def as_format(value: DTypeLike) -> Format:
    """The format that a user means by a dtype, a name, a NumPy dtype or a Python type."""
    if isinstance(value, Format | DType):
        return value._format if isinstance(value, DType) else value
    try:
        storage = np.dtype(np.dtype("" if value is None else value).name)
        return bfloat16 if storage == np.uint16 else FORMAT_OF[storage]  # files hold bfloat16 as uint16
    except (KeyError, TypeError):
        names = ", ".join(each.name for each in FORMAT_OF.values())
        raise TypeError(f"unsupported dtype {value!r}; choose from {names}") from None


def refuse_float8(function: str, format: Format) -> Format:
    """For arithmetic that is no op, such as drawing random numbers. Return any other format."""
    if format.is_float8:
        raise NotImplementedError(
            f"{function} is not implemented for {format}; use float32, and then convert"
        )
    return format


class FloatLimits:
    """What every dialect's `finfo` holds."""

    def __init__(self, format: Format) -> None:
        self.min, self.max, self.eps, self.resolution = (
            format.min,
            format.max,
            format.eps,
            10.0**-format.digits,
        )
        self.smallest_normal = self.tiny = format.smallest_normal
        self.bits, self.dtype = 8 * format.storage.itemsize, format.name


_default = float32


def format_or_default(value: DTypeLike | None = None) -> Format:
    """`value` as a format, with None meaning that of new float tensors and parameters."""
    return _default if value is None else as_format(value)


def set_default_format(value: DTypeLike) -> None:
    """Choose the format of new float tensors and parameters."""
    global _default
    if not (chosen := as_format(value)).is_float or chosen.is_float8:
        raise TypeError(
            f"set_default_dtype: expected float16, bfloat16, float32 or float64, got {chosen.name}"
        )
    _default = chosen
