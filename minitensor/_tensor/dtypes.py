"""Paddle's names for the engine's formats, and its phrases for the engine's advice."""

from minitensor.core import formats
from minitensor.core.dialect import DIALECTS, Dialect
from minitensor.core.formats import DTypeLike, as_format, format_or_default, set_default_format


class DType(formats.DType):
    """An element type, such as `paddle.float16`. As in Paddle, it does not equal its name."""

    _namespace = "paddle"


bool_, uint8, int8, int16, int32, int64 = map(DType, ("bool", "uint8", "int8", "int16", "int32", "int64"))
float16, bfloat16, float32, float64 = map(DType, ("float16", "bfloat16", "float32", "float64"))
float8_e4m3fn, float8_e5m2 = map(DType, ("float8_e4m3fn", "float8_e5m2"))

PADDLE = Dialect(
    DType,
    {
        "to_tensor": "paddle.to_tensor",
        "autocast": "paddle.amp.auto_cast",
        "no_grad": "paddle.no_grad",
        "convert": "astype()",
        "to_float": "astype('float32')",
        "require_grad": "stop_gradient=False",
    },
    float8_ops=("scale",),
    clamped=(formats.float8_e5m2,),
)
DIALECTS.append(PADDLE)


def get_default_dtype() -> str:
    """The name of the dtype that new float tensors and parameters get."""
    return format_or_default().name


def set_default_dtype(d: DTypeLike) -> None:
    """Choose the dtype that new float tensors and parameters get."""
    set_default_format(d)


class finfo(formats.FloatLimits):
    """The limits of a float dtype: `max`, `min`, `eps`, `tiny`, `smallest_normal`, `resolution`, `bits`."""

    def __init__(self, dtype: DTypeLike) -> None:
        if not (format := as_format(dtype)).is_float:
            raise ValueError(f"finfo: {format} is not a float dtype; use iinfo")
        super().__init__(format)

    def __repr__(self) -> str:
        fields = (f"{k}={v:g}" if isinstance(v, float) else f"{k}={v}" for k, v in vars(self).items())
        return f"paddle.finfo({', '.join(fields)})"


class iinfo:
    """The limits of an integer dtype: `min`, `max` and `bits`."""

    def __init__(self, dtype: DTypeLike) -> None:
        if not (it := as_format(dtype)).is_integer:
            raise ValueError(f"iinfo: {it} is not an integer dtype; use finfo for floats")
        self.min, self.max, self.bits, self.dtype = int(it.min), int(it.max), 8 * it.storage.itemsize, it.name

    def __repr__(self) -> str:
        return f"paddle.iinfo({', '.join(f'{k}={v}' for k, v in vars(self).items())})"
