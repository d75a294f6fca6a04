"""Paddle's DataParallel, over `averager.py`."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

from minitensor import _world
from minitensor._common.distributed.averager import GradientAverager
from minitensor._common.distributed.collectives import broadcast_state
from minitensor._common.module import IncompatibleKeys
from minitensor._errors import warn
from minitensor._tensor import Tensor
from minitensor.nn import Layer

from ._group import Group, check_group, require_group

__all__ = ["DataParallel"]


def shared_state(model: Layer) -> list[dict[str, Tensor]]:
    """The parameters and the buffers. One marked `no_sync`, such as an expert's, is each rank's own."""
    return [
        {name: tensor for name, tensor in named if not getattr(tensor, "no_sync", False)}
        for named in (model.named_parameters(), model.named_buffers())
    ]


class Wrapper(Layer):
    """A layer around a model, whose checkpoints are the model's own."""

    def __init__(self, layers: Layer, suffix: str) -> None:
        if not isinstance(layers, Layer):
            raise TypeError(f"{type(self).__name__}: layers must be a Layer, got {type(layers).__name__}")
        super().__init__(f"{layers.full_name()}_{suffix}")
        self._layers = layers

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def state_dict(  # type: ignore[override]
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
    ) -> dict[str, Any]:
        """The wrapped model's state, so that a checkpoint loads with or without the wrapper."""
        return self._layers.state_dict(destination, include_sublayers, structured_name_prefix)

    def set_state_dict(self, state_dict: Mapping[str, Any], use_structured_name: bool = True) -> Any:
        """Load into this rank's copy of the wrapped model. As in Paddle, nothing is returned."""
        self._layers.set_state_dict(state_dict, use_structured_name)

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """The wrapped model's `load_state_dict`."""
        return self._layers.load_state_dict(state_dict, strict, assign)


class DataParallel(Wrapper):
    """A model of which every rank has a copy, and whose gradients `backward` averages over the ranks.

    The copies start from rank 0's parameters and buffers. Wrap after `amp.decorate`.

    Args:
        strategy: Must be None. The launcher decides the ranks.
        comm_buffer_size: The megabytes of gradients that travel together.
        last_comm_buffer_size: Has no effect, since averaging does not overlap the backward pass.
        find_unused_parameters: Some parameters may get no gradient on some ranks.
    """

    _is_data_parallel = True  # for `amp.decorate`

    def __init__(
        self,
        layers: Layer,
        strategy: None = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        super().__init__(layers, "data_parallel")
        if strategy is not None:
            raise ValueError("DataParallel: strategy is not supported; leave it out, and launch with mpiexec")
        if not 0 <= comm_buffer_size < math.inf:
            raise ValueError(f"DataParallel: comm_buffer_size must be megabytes, got {comm_buffer_size!r}")
        check_group("DataParallel", group)
        self.find_unused_parameters, self.group, self.grad_need_sync = find_unused_parameters, group, True
        self._averager: GradientAverager | None = None
        if _world.size() == 1:
            warn("The program will return to single-card operation. Start ranks with mpiexec.")
            return

        require_group("DataParallel", group)
        parameters, buffers = shared_state(layers)
        if not any(parameter._requires_grad for parameter in parameters.values()):
            raise AssertionError("DataParallel: this model has no parameters to train, so use it unwrapped")
        broadcast_state(parameters | buffers)
        self._averager = GradientAverager(
            parameters.items(), comm_buffer_size * 2**20, find_unused_parameters
        )

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        outputs = self._layers(*inputs, **kwargs)
        if self._averager is not None and _world.joined():
            self._averager.after_forward(outputs, self.grad_need_sync)
        return outputs

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Forward passes in this block leave their gradients on this rank, for a later pass to average."""
        before, self.grad_need_sync = self.grad_need_sync, False
        try:
            yield
        finally:
            self.grad_need_sync = before

    def scale_loss(self, loss: Tensor) -> Tensor:
        """`loss` itself. Old programs call this, and averaging has made it needless."""
        return loss

    def apply_collective_grads(self) -> None:
        """Nothing. Old programs call this, and `backward` has already averaged."""
