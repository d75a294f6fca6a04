"""A chip as data. The engine asks a profile what it does, never what it is called."""

import re
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

from minitensor._errors import one_of

from ._matrix_unit import SHORT_FLOATS, Adder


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
        short_float32: "tf32" or "hf32", if float32 products run in that while its switch is on.
            A narrower `matmul_dtype` comes first.
        float8: Whether it can multiply float8 matrices.
        tensor_cores: For any of "float16", "bfloat16", "tf32" and "float8", how their products are added:
            (how many at once, the fraction bits that each keeps, optionally the least exponent).
            Those of any other format are added one at a time, in float32.
        capability: Its compute capability. By default (8, 0) with bfloat16, and (7, 0) without.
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
    short_float32: str | None = None
    float8: bool = True
    tensor_cores: Mapping[str, tuple[int, ...]] | Collection[tuple[str, tuple[int, ...]]] = ()
    capability: tuple[int, int] | None = None
    varying_ops: Collection[str] = frozenset()
    missing_kernels: Collection[tuple[str, str]] = frozenset()
    composed_ops: Collection[str] = frozenset({"linear_v2", "var", "depthwise_conv1d"})

    def __post_init__(self) -> None:
        for field in "name", "kind":
            if not isinstance(text := getattr(self, field), str) or not re.fullmatch(r"[\w.+-]+", text):
                raise ValueError(f"Profile: {field} must be a word with no spaces or colons, got {text!r}")
        if not isinstance(self.count, int) or self.count < 1:
            raise ValueError(f"Profile: count must be a positive integer, got {self.count!r}")
        for field in "amp", "saturates", "float_status", "bfloat16", "float8":
            one_of("Profile", field, getattr(self, field), (True, False))
        given = self.matmul_dtype  # a name, or a dialect's dtype
        object.__setattr__(self, "matmul_dtype", str(getattr(given, "_format", "")) or given)
        one_of("Profile", "matmul_dtype", self.matmul_dtype, ("float32", "float16", "bfloat16"))
        self._check_matrix_unit()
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

    def _check_matrix_unit(self) -> None:
        one_of("Profile", "short_float32", self.short_float32, (None, *SHORT_FLOATS))
        if self.capability is not None:
            if not isinstance(pair := self.capability, tuple | list) or [*map(type, pair)] != [int, int]:
                raise ValueError(f"Profile: capability must be a pair such as (8, 0), got {pair!r}")
            object.__setattr__(self, "capability", tuple(pair))
        try:
            adders = {name: Adder(*numbers) for name, numbers in dict(self.tensor_cores).items()}
        except (TypeError, ValueError):
            example = "a dict such as {'float16': (8, 24)}"
            raise TypeError(f"Profile: tensor_cores must be {example}, got {self.tensor_cores!r}") from None
        for name, adder in adders.items():
            one_of("Profile", "a key of tensor_cores", name, ("float16", "bfloat16", "tf32", "float8"))
            if name == "tf32" and self.short_float32 != name:
                raise ValueError("Profile: tensor cores for 'tf32' need short_float32='tf32'")
            limits = [2**i for i in range(8)], range(1, 41), range(-252, -125)
            if not all(
                type(number) is int and number in each for number, each in zip(adder, limits, strict=True)
            ):
                raise ValueError(
                    f"Profile: tensor_cores[{name!r}] needs a block of 1, 2, 4, ... or 128, from 1 to 40 "
                    f"fraction bits, and a least exponent from -252 to -126, got {tuple(adder)}"
                )
        frozen = tuple((name, tuple(adders[name])) for name in sorted(adders))
        object.__setattr__(self, "tensor_cores", frozen)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a pickle from before some field was added, a built-in chip is that chip as it is now."""
        outdated = any(field.name not in state for field in fields(self))
        vars(self).update(next((vars(it) for it in BUILT_IN if outdated and it.name == state["name"]), state))


_WITHOUT_HALVES = (
    *("rnn", "warpctc", "yolo_box", "prior_box", "box_coder", "multiclass_nms3", "matrix_nms"),
    *("generate_proposals", "distribute_fpn_proposals"),
)
_NO_HALF_KERNEL = {(op, half) for op in _WITHOUT_HALVES for half in ("float16", "bfloat16")}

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


def _nvidia(name: str, capability: tuple[int, int], **adders: Adder) -> Profile:
    """A GPU has the formats that its tensor cores take."""
    return replace(
        GPU,
        name=name,
        capability=capability,
        tensor_cores=adders,
        bfloat16="bfloat16" in adders,
        short_float32="tf32" if "tf32" in adders else None,
        float8="float8" in adders,
    )


_AMPERE = {"float16": Adder(8, 24), "bfloat16": Adder(8, 24), "tf32": Adder(4, 24)}
_HOPPER = {"float16": Adder(16, 25, -133), "bfloat16": Adder(16, 25, -133), "tf32": Adder(8, 25, -133)}
NAMED_GPUS = (
    _nvidia("v100", (7, 0), float16=Adder(4, 23)),
    _nvidia("a100", (8, 0), **_AMPERE),
    _nvidia("l40s", (8, 9), **_AMPERE, float8=Adder(16, 13)),
    _nvidia("h100", (9, 0), **_HOPPER, float8=Adder(32, 13, -133)),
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
    short_float32="hf32",
    float8=False,
    varying_ops=_ASCEND_VARYING,
    missing_kernels={*_NO_HALF_KERNEL, ("softmax_with_cross_entropy", "bfloat16")},
)
ASCEND_910B_SATURATE = replace(ASCEND_910B, name="ascend910b-saturate", saturates=True)
ASCEND_910A = replace(
    ASCEND_910B_SATURATE, name="ascend910a", bfloat16=False, matmul_dtype="float16", short_float32=None
)

# The first of a kind is its default.
BUILT_IN = (GPU, CPU, ASCEND_910B, ASCEND_910B_SATURATE, ASCEND_910A, *NAMED_GPUS)
