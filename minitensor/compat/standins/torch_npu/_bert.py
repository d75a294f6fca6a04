"""What the vendor's BERT adds: its dropouts, and its optimizer's step as one operator."""

from typing import Any

import torch
from torch import Tensor
from torch._missing import lacks
from torch.nn import functional

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import float16, float32
from minitensor.core.tensor import describe
from minitensor.ops.arguments import number
from minitensor.optimizer.methods import bert_step
from minitensor.optimizer.update import Weights

from ._registry import check_dtype, operator

__all__ = ["dropout_with_byte_mask", "npu_bert_apply_adam", "npu_dropout_with_add_softmax"]


@operator(float16, float32)
def dropout_with_byte_mask(self: Tensor, p: float, train: bool) -> Tensor:
    """`torch.nn.functional.dropout`."""
    return functional.dropout(self, p, train)


class DropoutWithByteMask(torch.nn.Dropout):
    """`torch.nn.Dropout`, on an NPU and never in place. `max_seed` has no effect."""

    def __init__(self, p: float = 0.5, inplace: bool = False, max_seed: int = 2**10 - 1) -> None:
        if inplace:
            raise ValueError("DropoutWithByteMask cannot work in place; pass inplace=False")
        super().__init__(p)

    def forward(self, input1: Tensor) -> Tensor:
        return dropout_with_byte_mask(input1, self.p, self.training)


class _InItsOldPlace(DropoutWithByteMask):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        warn("torch_npu 2 has DropoutWithByteMask only in torch_npu.contrib.module", UpstreamWarning)
        super().__init__(*args, **kwargs)


vars(torch.nn)["DropoutWithByteMask"] = _InItsOldPlace


@operator(float16, float32)
def npu_dropout_with_add_softmax(
    self: Tensor, x1: Tensor, alpha: float, prob: float, dim: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`softmax(self * alpha + x1)`, then dropout. Return the mask, as bytes, and both results."""
    weights = (self.float() * number(alpha) + x1.float()).softmax(dim)
    kept = functional.dropout(torch.ones_like(weights), prob)
    return (kept != 0).to(torch.uint8), weights.to(self.dtype), (weights * kept).to(self.dtype)


def npu_bert_apply_adam(
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    grad: Tensor,
    max_grad_norm: float,
    global_grad_norm: float,
    weight_decay: float,
    step_size: float | None = None,
    adam_mode: int = 0,
    *,
    out: tuple[Tensor, Tensor, Tensor],
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of `NpuFusedBertAdam`, in place on `out`: the weight and its two moments."""
    op, (weight, m, v) = "npu_bert_apply_adam", out
    if step_size is not None or adam_mode or (number(max_grad_norm) > 0 and number(global_grad_norm) > 0):
        raise lacks(f"{op}'s step_size, adam_mode=1 or clipping, whose formulas are not published")
    check_dtype(op, "the weight", weight, float16, float32)
    for each in weight, grad, m, v:
        if not (each.is_npu and (each.shape, each.dtype) == (weight.shape, weight.dtype)):
            found = f"{describe(each)} on {each.device}"
            raise RuntimeError(f"{op}: grad and out must all be {describe(weight)} on an NPU, got {found}")
    it = Weights(weight._device, weight._array, grad._array, [m._array, v._array])
    bert_step(number(lr), (beta1, beta2), number(epsilon), number(weight_decay), it)
    for each in out:
        each._memory.version += 1
    return weight, m, v
