"""Argument checks that the activations, losses and norms share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor.core.op import Op
from minitensor.core.promotion import Targets, any_floats, same
from minitensor.core.rounding import Array
from minitensor.ops.arguments import check_tensor
from minitensor.ops.typing import Tensor

REDUCTIONS = ("mean", "sum", "none")
DATA_FORMATS = ("NC", "NCL", "NCHW", "NCDHW", "NLC", "NHWC", "NDHWC")


def only_floats(inputs: Sequence[Any]) -> Targets:
    """A promotion rule: every tensor has the same float dtype."""
    return any_floats(inputs) or same(inputs)


def check_optional(**tensors: Any) -> None:
    """Each of these arguments is a tensor or None."""
    for argument, value in tensors.items():
        if value is not None:
            check_tensor(argument, value)


def check_lengths(length: int, what: str, **vectors: Tensor | None) -> None:
    """Each of these arguments is None, or has one element for each class or channel."""
    check_optional(**vectors)
    for argument, value in vectors.items():
        if value is not None and value._array.shape != (length,):
            raise ValueError(
                f"{argument} must have shape [{length}], one element for each {what}, got {list(value.shape)}"
            )


def channel_axis(op: str, x: Tensor, data_format: str) -> int:
    """The axis of `x` that holds the channels. As in Paddle, a format says only whether they come last."""
    one_of(op, "data_format", data_format, DATA_FORMATS)
    if x.ndim < 2:
        raise ValueError(f"x must have a batch axis and a channel axis, but its shape is {list(x.shape)}")
    return 1 if data_format[1] == "C" else x.ndim - 1


def noting_kernel(op: Op, out: Tensor) -> Tensor:
    """`out`, with a warning if Paddle has no kernel of `op` for its dtype. Only `auto_cast` avoids that."""
    if (op.name, out._format.name) in out._device.profile.missing_kernels:
        warn(
            f"{op.label}: Paddle has no {out._format.name} kernel for it on {out._device}; "
            "convert the inputs to float32, or run under auto_cast",
            UpstreamWarning,
        )
    return out


def checked_lengths(argument: str, lengths: Array, batch: int, most: int) -> Array:
    """The length of each sequence of a batch that is padded to `most`."""
    if lengths.dtype.kind not in "iu":
        raise TypeError(f"{argument} must hold integers, got {lengths.dtype}")
    if lengths.size != batch:
        raise ValueError(f"{argument} must have {batch} elements, one for each sequence, got {lengths.size}")
    if batch and not 0 <= lengths.min() <= int(lengths.max()) <= most:
        raise ValueError(f"{argument} must be from 0 to {most}, got {lengths.min()} to {lengths.max()}")
    return lengths.ravel().astype(np.int64)
