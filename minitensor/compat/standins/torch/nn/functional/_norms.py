"""The norms. They take float32 parameters beside a half input, and give the input's dtype."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor import ops
from minitensor.ops.arguments import integers
from minitensor.ops.nn import normalization as engine
from minitensor.ops.nn.operands import channel_axis, check_lengths
from minitensor.ops.nn.root_mean_square import rms_norm_op

from ..._device import check_same_device
from ..._missing import torch_refuses
from ..._tensor import Tensor
from ._calls import composite, invalid, public
from ._windows import avg_pool2d, avg_pool3d

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "local_response_norm", "rms_norm"]


def _per_channel(
    op: Any,
    samples: int,
    input: Tensor,
    running: Sequence[Any],
    weight: Tensor | None,
    bias: Tensor | None,
    measure: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """Batch norm, or if `samples` is 1 instance norm, where axis 0 has statistics of its own."""
    channels = input.shape[channel_axis(op.label, input, "NC")]
    check_lengths(
        channels, "channel", running_mean=running[0], running_var=running[1], weight=weight, bias=bias
    )
    if input.is_cpu and len({each._format for each in (*running, weight, bias) if each is not None}) > 1:
        torch_refuses(f"{op.label}: on the CPU, the parameters and running statistics must have one dtype")
    attrs = {"groups": channels, "epsilon": float(eps)}
    if not measure:
        if running[0] is None or running[1] is None:
            raise RuntimeError(f"{op.label}: running_mean and running_var must be defined in evaluation mode")
        return op(input, weight, bias, *running, cuts=(0, 1, 2), **attrs)[0]
    count = math.prod(input.shape[2:]) * (1 if samples else len(input))
    if count == 1:
        what = "spatial element" if samples else "value per channel"
        raise invalid(f"Expected more than 1 {what} when training, got input size {input.shape}")
    check_same_device([input, *running])
    out, mean, _, variance = op(input, weight, bias, None, None, cuts=(samples, 1, 2), **attrs)
    for kept, latest, correction in (running[0], mean, 1), (running[1], variance, count / (count - 1)):
        if kept is not None and input.numel():
            engine.update_running(kept, ops.mean(latest, 0) if samples else latest, 1 - momentum, correction)
    return out


@public
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel over the batch, then scale and shift it.

    Training uses the batch's statistics, and moves the running mean and unbiased variance the share
    `momentum` of the way to them. Otherwise it uses the running ones.
    """
    running = running_mean, running_var
    return _per_channel(engine.batch_norm_op, 0, input, running, weight, bias, training, momentum, eps)


@public
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`batch_norm` for each sample by itself. The running statistics follow the mean of the samples'."""
    running = running_mean, running_var
    return _per_channel(
        engine.instance_norm_op, 1, input, running, weight, bias, use_input_stats, momentum, eps
    )


@public
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Any:
    """Standardize each group of channels in each sample, then scale and shift each channel."""
    return engine.group_norm(input, num_groups, float(eps), weight, bias)


def _first_axis(input: Tensor, normalized_shape: Any, *parameters: Tensor | None) -> int:
    """Where `normalized_shape` starts, once every shape is checked."""
    sizes = integers(normalized_shape)
    if not sizes or input.shape[-len(sizes) :] != sizes:
        raise RuntimeError(
            f"Given normalized_shape={list(sizes)}, expected input with shape "
            f"[*, {', '.join(map(str, sizes))}], but got input of size{list(input.shape)}"
        )
    for each in parameters:
        if each is not None and each.shape != sizes:
            raise RuntimeError(f"Expected weight and bias of shape {list(sizes)}, but got {list(each.shape)}")
    return input.ndim - len(sizes)


@public
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize over the last axes, which have `normalized_shape`, then scale and shift."""
    start = _first_axis(input, normalized_shape, weight, bias)
    attrs = {"cuts": (start, start, input.ndim), "groups": 1, "epsilon": float(eps)}
    return engine.layer_norm_op(input, weight, bias, None, None, **attrs)[0]


@public
def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divide by the root of the mean square of the last axes, then scale. Halves are rounded once."""
    start = _first_axis(input, normalized_shape, weight)
    eps = np.finfo(input._format.compute).eps.item() if eps is None else float(eps)
    return rms_norm_op(input, weight, None, start=start, epsilon=eps, dtype=None)[0]


@composite
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """`input / (k + alpha * m) ** beta`, where m is the mean square over `size` neighbouring channels."""
    if input.ndim < 3:
        raise invalid(f"Expected 3D or higher dimensionality input (got {input.ndim} dimensions)")
    rest = 1 if input.ndim == 3 else 2  # torch pools over two axes or three, which autocast tells apart
    squares = (input * input).flatten(1 + rest)[:, None]
    margins = (squares.new_zeros(len(input), 1, n, *squares.shape[3:]) for n in (size // 2, (size - 1) // 2))
    padded = ops.concat([next(margins), squares, next(margins)], 2)
    means = (avg_pool2d, avg_pool3d)[rest - 1](padded, (size, *[1] * rest), 1)
    return input / (means.reshape(input.shape) * alpha + k).pow(beta)
