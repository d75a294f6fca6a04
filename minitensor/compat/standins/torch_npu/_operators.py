"""The vendor's operators, but for attention and formats. Parameters have the names of their schemas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._missing import lacks
from torch.nn import functional

from minitensor.core.formats import bool_, float16, float32, int8, int16, int32, int64, uint8
from minitensor.core.tensor import describe
from minitensor.ops.arguments import integers, number
from minitensor.ops.nn import gates
from minitensor.ops.nn.fused_softmax import dense_cross_entropy, masked_softmax
from minitensor.ops.nn.root_mean_square import rms_norm_op
from minitensor.ops.nn.rotary import quarter_turn, rotary
from minitensor.ops.products import linear_op

from ._chips import is_first_generation
from ._registry import FLOATS, check_dtype, operator, undocumented

__all__ = [
    "fast_gelu", "npu_add_rms_norm", "npu_bmmV2", "npu_broadcast", "npu_confusion_transpose",
    "npu_dtype_cast", "npu_fast_gelu", "npu_geglu", "npu_gelu", "npu_linear", "npu_mish", "npu_one_hot",
    "npu_reshape", "npu_rms_norm", "npu_rotary_mul", "npu_scaled_masked_softmax", "npu_silu", "npu_slice",
    "npu_softmax_cross_entropy_with_logits", "npu_swiglu", "npu_transpose",
]  # fmt: skip

_INTEGERS = uint8, int8, int16, int32, int64


def _check_broadcasts(op: str, argument: str, small: Tensor, x: Tensor) -> None:
    if small.ndim > x.ndim or any(
        n not in (1, m) for n, m in zip(small.shape[::-1], x.shape[::-1], strict=False)
    ):
        raise RuntimeError(f"{op}: {argument}, {describe(small)}, must broadcast to the input, {describe(x)}")


# ---- Activations


@operator(*FLOATS)
def fast_gelu(self: Tensor) -> Tensor:
    """`self * sigmoid(1.702 * self)`."""
    return gates.quick_gelu(self)


@operator(*FLOATS)
def npu_fast_gelu(self: Tensor) -> Tensor:
    """The same as `fast_gelu`."""
    return gates.quick_gelu(self)


@operator(*FLOATS)
def npu_gelu(self: Tensor, *, approximate: str = "none") -> Tensor:
    """`torch.nn.functional.gelu`."""
    return functional.gelu(self, approximate=approximate)


@operator(float16, float32)
def npu_silu(self: Tensor) -> Tensor:
    """`self * sigmoid(self)`."""
    return functional.silu(self)


@operator(float16, float32)
def npu_mish(self: Tensor) -> Tensor:
    """`self * tanh(softplus(self))`."""
    return functional.mish(self)


def _halves(op: str, x: Tensor, dim: int) -> Any:
    if not x.numel() or not x.ndim or x.size(dim) % 2:
        raise RuntimeError(f"{op}: dim {dim} must have an even length, and none 0; got {describe(x)}")
    return x.chunk(2, dim)


@operator(*FLOATS, on_910a=False)
def npu_swiglu(self: Tensor, dim: int = -1) -> Tensor:
    """`silu(a) * b`, where `a` and `b` are the two halves of an axis."""
    return gates.swiglu(*_halves("npu_swiglu", self, dim)).contiguous()


@operator(*FLOATS, on_910a=False)
def npu_geglu(
    self: Tensor, dim: int = -1, approximate: int = 1, activate_left: bool = False
) -> tuple[Tensor, Tensor]:
    """`a * gelu(b)` for the two halves of an axis, and that GELU: by tanh, or with `approximate=0` exact."""
    if approximate not in (0, 1):
        raise RuntimeError(f"npu_geglu: approximate must be 0 (exact) or 1 (tanh), got {approximate!r}")
    a, b = _halves("npu_geglu", self, dim)[:: -1 if activate_left else 1]
    gate = functional.gelu(b, approximate="tanh" if approximate else "none").contiguous()
    return (a * gate).contiguous(), gate.detach()


@operator(*FLOATS)
def npu_scaled_masked_softmax(
    x: Tensor, mask: Tensor, scale: float = 1, fixed_triu_mask: bool = False
) -> Tensor:
    """The softmax of `x * scale` along the last axis, with -10000 where `mask` is True."""
    op = "npu_scaled_masked_softmax"
    if fixed_triu_mask:
        raise RuntimeError(
            f"{op}: fixed_triu_mask is reserved, and must be False; put the triangle in the mask"
        )
    check_dtype(op, "mask", mask, bool_)
    _check_broadcasts(op, "mask", mask, x)
    if x.ndim < 2 or any(size % 32 or not 32 <= size <= 4096 for size in x.shape[-2:]):
        undocumented(op, f"the last two axes should be multiples of 32, up to 4096; got {describe(x)}")
    return masked_softmax(x, mask, scale=number(scale))


# ---- Norms and positions


def _rms_norm(op: str, x: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    start = x.ndim - gamma.ndim
    if not gamma.ndim or start < 0 or x.shape[start:] != gamma.shape:
        raise RuntimeError(f"{op}: the shape of gamma, {describe(gamma)}, must end that of {describe(x)}")
    out, inverse_rms = rms_norm_op(x, gamma, None, start=start, epsilon=number(epsilon), dtype=None)
    return out, inverse_rms


@operator(*FLOATS)
def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """RMS norm over the axes of `gamma`, and `1 / rms` in float32. On a 910B, `gamma` may be float32."""
    beside = self._format if is_first_generation(self._device.profile) else float32
    check_dtype("npu_rms_norm", "gamma", gamma, *{self._format: None, beside: None})
    return _rms_norm("npu_rms_norm", self, gamma, epsilon)


@operator(*FLOATS, on_910a=False)
def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, ...]:
    """The two results of `npu_rms_norm(x1 + x2)`, and that sum."""
    op = "npu_add_rms_norm"
    check_dtype(op, "x2", x2, x1._format)
    check_dtype(op, "gamma", gamma, x1._format)
    if x1.shape != x2.shape:
        raise RuntimeError(f"{op}: x1 and x2 must have the same shape, got {describe(x1)} and {describe(x2)}")
    out, inverse_rms = _rms_norm(op, total := x1 + x2, gamma, epsilon)
    if out.requires_grad:
        undocumented(op, "torch_npu has no derivative for it, so train with npu_rms_norm")
    return out, inverse_rms, total


@operator(*FLOATS)
def npu_rotary_mul(
    self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half", rotate: Tensor | None = None
) -> Tensor:
    """Rotary embedding, with the cosines in `r1` and the sines in `r2`.

    The mode pairs the two halves of the last axis, or with "interleave" its neighbours. `rotate` is a matrix
    that gives each pair its quarter turn instead.
    """
    op, is_old = "npu_rotary_mul", is_first_generation(self._device.profile)
    if rotary_mode not in (modes := ["half"] if is_old else ["half", "interleave"]):
        raise RuntimeError(f"The rotary_mode of {op} should be {' or '.join(modes)}, but got {rotary_mode}")
    ranks = [4] if is_old else [3, 4]
    if self.ndim not in ranks or self.shape[-1] % 2:
        axes = " or ".join(map(str, ranks))
        raise RuntimeError(f"{op}: the input must have {axes} axes, the last even; got {describe(self)}")
    for argument, table in ("r1", r1), ("r2", r2):
        check_dtype(op, argument, table, *FLOATS)
        _check_broadcasts(op, argument, table, self)
    if r1.shape != r2.shape or r1.ndim != self.ndim or r1.shape[-1] != self.shape[-1] or r1.shape[-1] >= 896:
        shown = ", ".join(map(describe, (self, r1, r2)))
        undocumented(op, f"all should have one rank and one last axis, under 896; got {shown}")
    if rotate is not None:
        if is_old:
            raise RuntimeError(f"{op}: a 910A does not take rotate")
        x, r1, r2, rotate = (each.to(self.dtype).float() for each in (self, r1, r2, rotate.detach()))
        if x.requires_grad:
            undocumented(op, "torch_npu's derivative ignores rotate")
        return (x * r1 + x @ rotate * r2).to(self.dtype)
    if is_old and self.shape[-1] % 64:  # torch_npu composes it, so each step is rounded
        return r1 * self + r2 * quarter_turn(self, interleaved=False)
    return rotary(self, r1.to(self.dtype), r2.to(self.dtype), interleaved=rotary_mode != "half")


# ---- Products


@operator(*FLOATS, int8, int32)
def npu_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for two matrices. The result has the dtype of `input`."""
    if input.ndim != 2 or weight.ndim != 2:
        raise RuntimeError(
            f"npu_linear: expected two matrices, got {describe(input)} and {describe(weight)}; "
            "flatten the batch with view(-1, features)"
        )
    inputs = [input, weight] if bias is None else [input, weight, bias]
    for argument, x in zip(("weight", "bias"), inputs[1:], strict=False):
        check_dtype("npu_linear", argument, x, *(FLOATS if input._format.is_float else (int8, int32)))
    if len({x.dtype for x in inputs}) > 1:
        inputs = [x.float() if input._format.is_float else x.int() for x in inputs]
    return linear_op(*(*inputs, None)[:3], flip_x=False, flip_y=True).to(input.dtype)


@operator(float16, float32, int32)
def npu_bmmV2(self: Tensor, mat2: Tensor, output_sizes: Sequence[int]) -> Tensor:
    """`self @ mat2`. `output_sizes` is empty, or the shape of the product."""
    check_dtype("npu_bmmV2", "mat2", mat2, self._format)
    out = self @ mat2
    if (sizes := integers(output_sizes)) and sizes != out.shape:
        raise lacks("torch_npu.npu_bmmV2(output_sizes=<not the product's>)")
    return out


# ---- Labels


@operator(*_INTEGERS)
def npu_one_hot(
    self: Tensor, num_classes: int = -1, depth: int = 1, on_value: float = 1, off_value: float = 0
) -> Tensor:
    """For each id, a float32 row of length `depth`, which is all off if the id is outside it."""
    if num_classes not in (-1, self.ndim) or depth < 1:
        raise RuntimeError(
            f"npu_one_hot: num_classes is the new axis, so it must be -1, and depth counts the classes; "
            f"got {num_classes} and {depth}"
        )
    on, off = (self._like(np.array(number(value), np.float32)) for value in (on_value, off_value))
    return torch.where(self[..., None] == self._like(np.arange(depth)), on, off)


@operator(*FLOATS)
def npu_softmax_cross_entropy_with_logits(self: Tensor, labels: Tensor) -> Tensor:
    """`-sum(labels * log_softmax(self))` of each row. The gradient takes each row of labels to sum to 1."""
    op = "npu_softmax_cross_entropy_with_logits"
    check_dtype(op, "labels", labels, self._format)
    if self.ndim != 2 or labels.shape != self.shape:
        raise RuntimeError(
            f"{op}: both must be [batch, classes], got {describe(self)} and {describe(labels)}"
        )
    return dense_cross_entropy(self, labels)


# ---- Moving elements. Each gives a new contiguous tensor, never a view.


def _copy(view: Any) -> Tensor:
    return view.clone(memory_format=torch.contiguous_format)


@operator(*FLOATS, *_INTEGERS, was_method=True)
def npu_confusion_transpose(
    self: Tensor, perm: Sequence[int], shape: Sequence[int], transpose_first: bool
) -> Tensor:
    """`permute` and then `reshape`, or the other way round."""
    return _copy(self.permute(perm).reshape(shape) if transpose_first else self.reshape(shape).permute(perm))


@operator(was_method=True)
def npu_transpose(self: Tensor, perm: Sequence[int], require_contiguous: bool = True) -> Tensor:
    """`permute`. `require_contiguous` has no effect."""
    return _copy(self.permute(perm))


@operator()
def npu_reshape(self: Tensor, shape: Sequence[int], can_refresh: bool = False) -> Tensor:
    """`reshape`. `can_refresh` has no effect."""
    return _copy(self.reshape(shape))


@operator(was_method=True)
def npu_broadcast(self: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`."""
    return _copy(self.expand(size))


@operator()
def npu_slice(self: Tensor, offsets: Sequence[int], size: Sequence[int]) -> Tensor:
    """The block of that size which begins at the offsets."""
    if not len(offsets) == len(size) == self.ndim:
        raise RuntimeError(
            f"npu_slice: {describe(self)} needs {self.ndim} offsets and sizes, got {offsets}, {size}"
        )
    for axis, (start, length) in enumerate(zip(offsets, size, strict=True)):
        self = self.narrow(axis, start, length)
    return _copy(self)


@operator(was_method=True)
def npu_dtype_cast(self: Tensor, dtype: torch.dtype) -> Tensor:
    """`self.to(dtype)`, but always a new tensor."""
    return self.to(dtype=dtype, copy=True)
