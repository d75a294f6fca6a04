"""A chip as data. The engine asks a profile what it does, never what it is called."""

import re
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

from minitensor._errors import one_of


class MatrixUnit(NamedTuple):
    """How a chip multiplies matrices. `core.summation.contract` follows it."""

    float32_as: str = "float32"  # the format in which it really takes and gives float32
    accumulator: str = "float32"  # the least format of its sums


@dataclass(frozen=True)
class Profile:
    """How one kind of simulated chip computes. To try a chip of your own, give one to `simulate`.

    Ops go by their names in the AMP lists, such as "matmul_v2". A name that is no op's has no effect.

    Attributes:
        name: What `set_device` and `simulate` call it, once it has been given to `register`.
        kind: The type of its places, such as the "npu" in "npu:0".
        count: How many such devices the simulated machine has.
        amp: Whether `auto_cast`, `decorate` and `GradScaler` work on it.
        saturates: Arithmetic gives the dtype's largest number in place of inf, and 0 in place of NaN.
        float_status: Each device has a flag, raised by arithmetic that gives or would give inf or NaN.
            It stays raised until it is cleared.
        bfloat16: Whether it can hold bfloat16 tensors.
        matmul_dtype: The precision that float32 matmul and convolution really run in.
        varying_ops: Names of the ops that add in a varying order unless deterministic mode is on.
        missing_kernels: (op name, half dtype) pairs that `auto_cast` runs in float32 for want of a kernel.
        composed_ops: Ops that Paddle builds from smaller ones here, which changes the dtype they return.

    bfloat16 has 8 significant bits, so this chip's matmul takes 257 for 256:

    >>> chip = paddle.device.Profile("mychip", matmul_dtype="bfloat16")
    >>> with paddle.device.simulate(chip):
    ...     y = paddle.full([1, 1], 257.0) @ paddle.ones([1, 1])
    >>> y.item(), y.dtype
    (256.0, paddle.float32)
    """

    name: str
    _: KW_ONLY
    kind: str = "npu"
    count: int = 8
    amp: bool = True
    saturates: bool = False
    float_status: bool = True
    bfloat16: bool = True
    matmul_dtype: str = "float32"
    varying_ops: Collection[str] = frozenset()
    missing_kernels: Collection[tuple[str, str]] = frozenset()
    composed_ops: Collection[str] = frozenset({"linear_v2", "var", "depthwise_conv1d"})

    def __post_init__(self) -> None:
        for field in "name", "kind":
            if not isinstance(text := getattr(self, field), str) or not re.fullmatch(r"[\w.+-]+", text):
                raise ValueError(f"Profile: {field} must be a word with no spaces or colons, got {text!r}")
        if not isinstance(self.count, int) or self.count < 1:
            raise ValueError(f"Profile: count must be a positive integer, got {self.count!r}")
        for field in "amp", "saturates", "float_status", "bfloat16":
            one_of("Profile", field, getattr(self, field), (True, False))
        given = self.matmul_dtype  # a name, or a dialect's dtype
        object.__setattr__(self, "matmul_dtype", str(getattr(given, "_format", "")) or given)
        one_of("Profile", "matmul_dtype", self.matmul_dtype, ("float32", "float16", "bfloat16"))
        for field in "varying_ops", "missing_kernels", "composed_ops":
            if isinstance(items := getattr(self, field), str) or not isinstance(items, Collection):
                raise TypeError(f"Profile: {field} must be a set or a list, got {items!r}")
            frozen = frozenset(tuple(item) if isinstance(item, list) else item for item in items)
            object.__setattr__(self, field, frozen)
        for name in (*self.varying_ops, *self.composed_ops):
            if not isinstance(name, str):
                raise TypeError(f"Profile: an op goes by its name, such as 'matmul_v2', got {name!r}")
        for pair in self.missing_kernels:
            if not (isinstance(pair, tuple) and pair[1:] in (("float16",), ("bfloat16",))):
                raise ValueError(
                    f"Profile: missing_kernels takes pairs like ('mean', 'float16'), got {pair!r}"
                )


_NO_HALF_KERNEL = {(op, half) for op in ("rnn", "warpctc") for half in ("float16", "bfloat16")}

CPU = Profile("cpu", kind="cpu", count=1, amp=False, float_status=False)
_GPU_WITHOUT_HALVES = (
    *("nll_loss", "sigmoid_cross_entropy_with_logits"),
    *("affine_grid", "grid_sampler", "unpool", "unpool3d", "deformable_conv_v1", "roi_align", "nms"),
)
GPU = Profile(
    "gpu",
    kind="gpu",
    float_status=False,
    missing_kernels={
        *_NO_HALF_KERNEL,
        *((op, half) for op in _GPU_WITHOUT_HALVES for half in ("float16", "bfloat16")),
        ("mean", "bfloat16"),
        ("fused_rms_norm_ext", "float16"),
        ("fused_softmax_mask", "bfloat16"),
        ("softmax_with_cross_entropy", "bfloat16"),
    },
    composed_ops=(),
)

# The vendor's list, under Paddle's op names. Convolution is on it for its backward pass only.
_ASCEND_VARYING = (
    *("reduce_sum", "reduce_mean", "mean", "var", "std", "cumsum", "trace"),
    *("matmul_v2", "linear_v2", "bmm", "dot", "mv", "addmm", "einsum", "flash_attn", "conv2d_grad"),
    *("batch_norm", "layer_norm", "nll_loss", "warpctc", "prelu", "pool2d", "fold", "unfold"),
    *("nearest_interp_v2", "linear_interp_v2", "bilinear_interp_v2", "bicubic_interp_v2"),
    *("lookup_table_v2", "index_put"),
)
ASCEND_910B = Profile(
    "ascend910b",
    varying_ops=_ASCEND_VARYING,
    missing_kernels={*_NO_HALF_KERNEL, ("softmax_with_cross_entropy", "bfloat16")},
)
ASCEND_910B_SATURATE = replace(ASCEND_910B, name="ascend910b-saturate", saturates=True)
ASCEND_910A = replace(ASCEND_910B_SATURATE, name="ascend910a", bfloat16=False, matmul_dtype="float16")

BUILT_IN = (GPU, CPU, ASCEND_910B, ASCEND_910B_SATURATE, ASCEND_910A)  # the first of a kind is its default
