"""The kernels of NVIDIA's APEX with which trainers unscale and clip. Ascend's APEX is built without them.

Each computes in float32. `chunk_size` has no effect, and `noop_flag` is set to 1 on an inf or a NaN.
"""

from collections.abc import Sequence

import torch
from apex.multi_tensor_apply import multi_tensor_applier
from torch import Tensor

if not multi_tensor_applier.available:  # scripts catch this, and go on without
    raise ModuleNotFoundError("No module named 'amp_C': APEX has it only on a GPU", name="amp_C")

__all__ = [
    "multi_tensor_axpby", "multi_tensor_l2norm", "multi_tensor_scale", "multi_tensor_unscale_l2norm",
    "update_scale_hysteresis",
]  # fmt: skip

Lists = Sequence[Sequence[Tensor]]


def _check(noop_flag: Tensor, *tensors: Tensor) -> None:
    if not all(x.isfinite().all() for x in tensors):
        noop_flag.fill_(1)


@torch.no_grad()
def multi_tensor_scale(chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, scale: float) -> None:
    """For the lists `x` and `out`: `out = x * scale`. Only `x` is checked."""
    for x, out in zip(*tensor_lists, strict=True):
        _check(noop_flag, x)
        out.copy_((x.float() * scale).reshape(out.shape))


@torch.no_grad()
def multi_tensor_axpby(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, a: float, b: float, arg_to_check: int
) -> None:
    """For the lists `x`, `y` and `out`: `out = a * x + b * y`. It checks `x` (0), `y` (1) or both (-1)."""
    for x, y, out in zip(*tensor_lists, strict=True):
        _check(noop_flag, *(each for i, each in enumerate((x, y)) if arg_to_check in (i, -1)))
        out.copy_((a * x.float() + b * y.float().reshape(x.shape)).reshape(out.shape))


@torch.no_grad()
def multi_tensor_unscale_l2norm(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    inv_scale: Tensor | float,
    per_tensor: bool | None,
) -> tuple[Tensor, Tensor]:
    """The norm of the first list times `inv_scale`, and that of each of its tensors if `per_tensor`."""
    squares = torch.stack([(x.float() * inv_scale).square().sum() for x in tensor_lists[0]])
    _check(noop_flag, squares)
    return squares.sum().sqrt().reshape(1), squares.sqrt() if per_tensor else squares[:0]


def multi_tensor_l2norm(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, per_tensor: bool | None
) -> tuple[Tensor, Tensor]:
    """The norm of the first list, and that of each of its tensors if `per_tensor`."""
    return multi_tensor_unscale_l2norm(chunk_size, noop_flag, tensor_lists, 1.0, per_tensor)


def update_scale_hysteresis(
    current_scale: Tensor,
    growth_tracker: Tensor,
    hysteresis_tracker: Tensor,
    found_inf: Tensor,
    growth_factor: float,
    backoff_factor: float,
    growth_interval: int,
    hysteresis: int,
) -> Tensor:
    """`torch._amp_update_scale_`, but the scale falls only from overflow number `hysteresis` in a row on."""
    hysteresis_tracker.fill_(int(hysteresis_tracker) - 1 if found_inf else hysteresis)
    rule = growth_factor, backoff_factor if hysteresis_tracker <= 0 else 1.0, growth_interval
    torch._amp_update_scale_(current_scale, growth_tracker, found_inf, *rule)
    # APEX is compiled with fast math, which has no subnormals.
    return current_scale.masked_fill_(current_scale < torch.finfo(torch.float32).tiny, 0)
