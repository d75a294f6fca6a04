"""What `DataParallel` does by itself, for a trainer to do by hand."""

from collections.abc import Iterable
from typing import Any

from minitensor import _world
from minitensor._common.distributed.averager import GradientAverager
from minitensor._common.distributed.collectives import broadcast_state
from minitensor._tensor import Tensor
from minitensor.nn import Layer

from ..._data_parallel import shared_state
from ..._group import require_group

__all__ = ["broadcast_dp_parameters", "fused_allreduce_gradients", "obtain_optimizer_parameters_list"]


def fused_allreduce_gradients(parameter_list: Iterable[Tensor], hcg: Any) -> None:
    """Replace each parameter's gradient by its mean over the ranks. Every `hcg` holds them all."""
    require_group("fused_allreduce_gradients", None)
    if _world.joined():
        named = ((f"parameter {number}", each) for number, each in enumerate(parameter_list))
        GradientAverager(named, 2**27, expect_unused=True, task="fused_allreduce_gradients()").average()


def broadcast_dp_parameters(model: Layer, hcg: Any, fuse_params: bool = True) -> None:
    """Give the model rank 0's parameters and buffers. `fuse_params` has no effect."""
    require_group("broadcast_dp_parameters", None)
    parameters, buffers = shared_state(model)
    broadcast_state(parameters | buffers)


def obtain_optimizer_parameters_list(optimizer: Any) -> list[Tensor]:
    """The optimizer's parameters in one list, whether or not they are in groups."""
    return [
        parameter
        for each in optimizer._parameter_list
        for parameter in (each["params"] if isinstance(each, dict) else [each])
    ]
