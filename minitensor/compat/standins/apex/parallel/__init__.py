"""APEX's own data parallelism, over torch's."""

from typing import Any

from torch import nn
from torch._missing import getattr_of, lacks

from minitensor._common.distributed.collectives import broadcast_state


class DistributedDataParallel(nn.parallel.DistributedDataParallel):
    """As torch's, but it never moves inputs or copies buffers. `message_size` counts elements of a bucket.

    With `delay_allreduce`, parameters may go unused. `num_allreduce_streams` and `prof` have no effect.
    """

    def __init__(
        self,
        module: nn.Module,
        message_size: int = 10_000_000,
        delay_allreduce: bool = False,
        *,
        allreduce_always_fp32: bool = False,
        num_allreduce_streams: int = 1,
        gradient_average: bool = True,
        gradient_predivide_factor: float = 1.0,
        prof: bool = False,
    ) -> None:
        if allreduce_always_fp32 or not gradient_average or gradient_predivide_factor != 1:
            raise lacks("a choice of allreduce_always_fp32, gradient_average or gradient_predivide_factor")
        super().__init__(
            module,
            init_sync=False,
            bucket_cap_mb=message_size * 4 / 2**20,
            find_unused_parameters=delay_allreduce,
            forward_sync_buffers=False,
        )
        broadcast_state(dict(module.named_parameters()))

    def disable_allreduce(self) -> None:
        """From the next forward pass on, leave the gradients on this rank."""
        self.require_backward_grad_sync = False

    def enable_allreduce(self) -> None:
        """Undo `disable_allreduce`."""
        self.require_backward_grad_sync = True


def convert_syncbn_model(module: nn.Module, process_group: Any = None, channel_last: bool = False) -> Any:
    """`torch.nn.SyncBatchNorm.convert_sync_batchnorm`."""
    if channel_last:
        raise lacks("convert_syncbn_model(channel_last=True)")
    return nn.SyncBatchNorm.convert_sync_batchnorm(module, process_group)


__getattr__ = getattr_of(__name__)
