"""The element types, and the NumPy dtypes that store them."""

from typing import Any

import ml_dtypes
import numpy as np


class DType:
    """An element type, such as `paddle.float16`. As in Paddle, it does not equal its name."""

    _namespace = "paddle"  # the torch stand-in shares these objects, and prints them as its own

    def __init__(self, storage: Any) -> None:
        self._numpy = np.dtype(storage)
        self._name: str = self._numpy.name
        self._is_float = "float" in self._name
        self._is_half = self._is_float and self._numpy.itemsize == 2

    @property
    def name(self) -> str:
        """The name in capitals, such as "FLOAT16"."""
        return self._name.upper()

    @property
    def itemsize(self) -> int:
        """Bytes for each element."""
        return self._numpy.itemsize

    def __repr__(self) -> str:
        return f"{self._namespace}.{self._name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self._name,)  # a copy is the same object, so `is` keeps working


DTypeLike = DType | str | np.dtype | type

bool_ = DType(np.bool_)
uint8, int8, int16, int32, int64 = map(DType, (np.uint8, np.int8, np.int16, np.int32, np.int64))
float16, float32, float64 = map(DType, (np.float16, np.float32, np.float64))
bfloat16 = DType(ml_dtypes.bfloat16)  # for storage only: its own sums would accumulate in bfloat16

ALL = (bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64)
BY_NUMPY = {dtype._numpy: dtype for dtype in ALL}
_BY_NAME = {dtype._name: dtype for dtype in ALL} | {"uint16": bfloat16}  # Paddle's other name for it


def as_dtype(value: DTypeLike) -> DType:
    """The dtype that a user means by a name, a NumPy dtype or a Python type."""
    if isinstance(value, DType):
        return value
    try:
        return _BY_NAME[np.dtype(value).name if value is not None else ""]
    except (KeyError, TypeError):
        names = ", ".join(dtype._name for dtype in ALL)
        raise TypeError(f"unsupported dtype {value!r}; choose from {names}") from None


_default = float32


def dtype_or_default(value: DTypeLike | None) -> DType:
    """`value` as a dtype, with None meaning the default float type."""
    return _default if value is None else as_dtype(value)


def get_default_dtype() -> str:
    """The name of the dtype that new float tensors and parameters get."""
    return _default._name


def set_default_dtype(d: DTypeLike) -> None:
    """Choose the dtype that new float tensors and parameters get."""
    global _default
    dtype = as_dtype(d)
    if not dtype._is_float:
        raise TypeError(
            f"set_default_dtype: expected float16, bfloat16, float32 or float64, got {dtype._name}"
        )
    _default = dtype


class finfo:
    """The limits of a float dtype: `max`, `min`, `eps`, `tiny`, `smallest_normal`, `resolution`, `bits`."""

    def __init__(self, dtype: DTypeLike) -> None:
        dtype = as_dtype(dtype)
        if not dtype._is_float:
            raise ValueError(f"finfo: {dtype._name} is not a float dtype; use iinfo")
        limits = ml_dtypes.finfo(dtype._numpy)
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.resolution = 10.0 ** -int(limits.precision)
        self.smallest_normal = self.tiny = float(limits.smallest_normal)
        self.bits, self.dtype = int(limits.bits), dtype._name

    def __repr__(self) -> str:
        fields = (f"{k}={v:g}" if isinstance(v, float) else f"{k}={v}" for k, v in vars(self).items())
        return f"paddle.finfo({', '.join(fields)})"


class iinfo:
    """The limits of an integer dtype: `min`, `max` and `bits`."""

    def __init__(self, dtype: DTypeLike) -> None:
        dtype = as_dtype(dtype)
        if dtype._is_float or dtype is bool_:
            raise ValueError(f"iinfo: {dtype._name} is not an integer dtype; use finfo for floats")
        limits = np.iinfo(dtype._numpy)
        self.min, self.max, self.bits, self.dtype = int(limits.min), int(limits.max), limits.bits, dtype._name

    def __repr__(self) -> str:
        return f"paddle.iinfo({', '.join(f'{k}={v}' for k, v in vars(self).items())})"
