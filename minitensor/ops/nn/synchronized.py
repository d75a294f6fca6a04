"""Batch norm over the batches of all ranks. Only sums for each channel travel, in both passes."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from minitensor import _world
from minitensor.core.basics import as_type, cast, clone
from minitensor.core.formats import float32
from minitensor.core.graph import Node, attach, edge_to
from minitensor.core.mode import is_grad_enabled, no_grad, switch
from minitensor.core.tensor import describe
from minitensor.ops import reduction
from minitensor.ops.elementary import rsqrt, square
from minitensor.ops.layout import with_shape
from minitensor.ops.typing import Tensor

by_amp_lists = clone.named("sync_batch_norm")  # its input, in the dtype that Paddle's lists give that name
_rounded = cast.named("batch_norm", label="sync_batch_norm")


class _SumOverRanks(Node):
    """It is no op, because an observer may run an op's rule again, on one rank alone."""

    def backward(self, grad: Any, wanted: Sequence[bool]) -> Sequence[Any]:
        return [_summed(grad, "backward")]  # every rank's loss depends on this rank's term


def _summed(x: Tensor, phase: str = "forward") -> Tensor:
    """The ranks' tensors added in rank order, so that all get the same bits."""
    terms = _world.gathered(x._read(), f"the {phase} pass of a SyncBatchNorm, with sums of {describe(x)}")
    with no_grad():
        out = functools.reduce(operator.add, map(x._like, terms))
    if is_grad_enabled() and (edge := edge_to(x)):
        node = _SumOverRanks(out)
        node.edges = [edge]
        attach(out, node)
    return out


@switch(policy=None)
def sync_batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axis: int, epsilon: float
) -> tuple[Tensor, Tensor, Tensor, int]:
    """The result, and the mean, biased variance and count of a channel's values on all ranks.

    The batches may differ in size. Halves are computed in float32, and rounded once.
    """
    axes = tuple(each for each in range(x.ndim) if each != axis)
    own = math.prod(x._array.shape[each] for each in axes)
    count = sum(_world.gathered(own, "the forward pass of a SyncBatchNorm"))
    wide = as_type(x, float32) if x._format.is_narrow else x
    mean = _summed(reduction.sum(wide, axes, keepdim=True)) / max(count, 1)
    centered = wide - mean
    variance = _summed(reduction.sum(square(centered), axes, keepdim=True)) / max(count, 1)
    out = centered * rsqrt(variance + epsilon)
    for parameter, apply in (weight, operator.mul), (bias, operator.add):
        if parameter is not None:
            out = apply(out, with_shape(as_type(parameter, wide._format), shape=mean._array.shape))
    return _rounded(out, dtype=x._format), mean, variance, count
