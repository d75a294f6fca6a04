"""Masking and softmax as one op, for scores of [batch, heads, queries, keys]."""

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import float16, float32, float64
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api
from minitensor.ops.nn.fused import HALVES, check_same_dtype, kernel_inputs
from minitensor.ops.nn.fused_softmax import masked_softmax
from minitensor.ops.typing import Tensor

_upper_triangle = masked_softmax.named("fused_softmax_mask_upper_triangle")


def _check_gpu_limits(x: Tensor, most_keys: int) -> None:
    *_, queries, keys = x.shape
    step = 8 if keys <= 128 else 4  # the rows that one block of threads takes
    if x._device.place.is_gpu_place() and (queries % step or not 32 <= keys <= most_keys):
        limits = f"a multiple of {step} queries, and 32 to {most_keys} keys"
        warn(f"Paddle's fused softmax needs {limits}, not {queries} and {keys}", UpstreamWarning)


@api(torch_names=False)
def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """`softmax(x + mask)`. The mask is [batch, 1, queries, keys], may be float32, and gets no gradient."""
    if x.ndim != 4 or mask._array.shape != (x.shape[0], 1, *x.shape[2:]):
        raise ValueError(
            "x must be [batch, heads, queries, keys], and mask [batch, 1, queries, keys]; "
            f"got {describe(x)} and {describe(mask)}"
        )
    x, mask = kernel_inputs(masked_softmax.name, (float16, float32), (float32, float64), x=x, mask=mask)
    check_same_dtype(x=x, mask=None if mask._format is float32 else mask)
    _check_gpu_limits(x, 8191)
    return masked_softmax(x, mask, scale=1.0)


@api(torch_names=False)
def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """Softmax in which query i sees only the keys up to i."""
    if x.ndim != 4 or x.shape[2] != x.shape[3]:
        raise ValueError(f"x must be [batch, heads, length, length], got {describe(x)}")
    (x,) = kernel_inputs(_upper_triangle.name, (*HALVES, float32), x=x)
    _check_gpu_limits(x, 16384)
    return _upper_triangle(x, None, scale=1.0)
