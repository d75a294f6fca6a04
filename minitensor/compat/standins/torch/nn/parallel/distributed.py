"""torch's DistributedDataParallel, over the engine's gradient averager."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from minitensor import _world
from minitensor._common.distributed.averager import GradientAverager
from minitensor._common.distributed.collectives import broadcast_state
from minitensor._errors import warn
from minitensor.core.mode import is_grad_enabled

from ..._missing import lacks
from ...distributed._group import ProcessGroup, require_group
from ..modules import Module
from .data_parallel import _moved


class DistributedDataParallel(Module):
    """A model of which every rank has a copy, and whose gradients `backward` averages over the ranks.

    The copies start from rank 0's parameters and buffers. `dim`, `output_device`, `check_reduction` and the
    arguments that only tune upstream's speed or memory have no effect.

    Args:
        device_ids: If it is given, the inputs are moved to the module's device.
        forward_sync_buffers: Copy rank 0's buffers to the others before each forward pass. It is the default.
        broadcast_buffers: Its older name. If this is False, the buffers are not copied at the start either.
        find_unused_parameters: Some parameters may get no gradient on some ranks. So with `static_graph`.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        delay_all_reduce_named_params: Any = None,
        param_to_hook_all_reduce: Any = None,
        mixed_precision: Any = None,
        device_mesh: Any = None,
        skip_all_reduce_unused_params: bool = False,
        bucket_cap_mb_list: Sequence[float] | None = None,
        batched_grad_copy: bool = False,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(module, Module):
            raise TypeError(f"DistributedDataParallel: module must be a Module, got {type(module).__name__}")
        if mixed_precision is not None or device_mesh is not None:
            raise lacks("DistributedDataParallel's mixed_precision or device_mesh")
        self.module, self.dim, self.output_device = module, dim, output_device
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        parameters = self._shared(module.named_parameters())
        self.process_group = require_group(process_group, *list(parameters.values())[:1])
        if not any(parameter.requires_grad for parameter in parameters.values()):
            raise RuntimeError(
                "DistributedDataParallel is not needed when a module doesn't have any parameter that "
                "requires a gradient."
            )
        self.device, self.device_ids = next(iter(parameters.values())).device, list(device_ids or ()) or None
        if device_ids and len(device_ids) > 1:
            raise ValueError("device_ids can only be None or contain a single element.")
        if self.device.type == "cpu" and (device_ids or output_device):
            raise ValueError(
                f"DistributedDataParallel: got device_ids {device_ids} and output_device {output_device} for "
                "a module on the CPU. Move the module to its device first, or leave both out."
            )
        if broadcast_buffers is not None:
            warn("`broadcast_buffers` is deprecated. Use `forward_sync_buffers` instead.", FutureWarning)
        with_buffers = (
            forward_sync_buffers is not None or broadcast_buffers is None or bool(broadcast_buffers)
        )
        self.forward_sync_buffers = with_buffers if forward_sync_buffers is None else forward_sync_buffers
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.require_backward_grad_sync = self.require_forward_param_sync = True

        if init_sync:
            broadcast_state(parameters | (self._shared(module.named_buffers()) if with_buffers else {}))
        megabytes = 25 if bucket_cap_mb is None else bucket_cap_mb
        self._averager = GradientAverager(
            parameters.items(), megabytes * 2**20, find_unused_parameters or static_graph
        )

    @property
    def broadcast_buffers(self) -> bool:
        """The older name of `forward_sync_buffers`."""
        return self.forward_sync_buffers

    def _shared(self, named: Iterator[tuple[str, Any]]) -> dict[str, Any]:
        return {name: tensor for name, tensor in named if name not in self.parameters_to_ignore}

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        syncing = _world.joined() and self.require_forward_param_sync and self.forward_sync_buffers
        if syncing and (buffers := self._shared(self.module.named_buffers())):
            broadcast_state(buffers, "DistributedDataParallel's broadcast of buffers before a forward pass")
        if self.device_ids:
            inputs, kwargs = _moved((inputs, kwargs), self.device)
        outputs = self.module(*inputs, **kwargs)
        # As in torch, buffers travel only after a pass that trains. So an evaluation sends them just once.
        self.require_forward_param_sync = is_grad_enabled() and self.require_backward_grad_sync
        if _world.joined():
            self._averager.after_forward(outputs, self.require_backward_grad_sync)
        return outputs

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Forward passes in this block leave their gradients on this rank, for a later pass to average."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before
