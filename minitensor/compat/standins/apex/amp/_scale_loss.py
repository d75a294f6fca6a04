"""`scale_loss`: APEX's protocol around the engine's loss-scale machine. Each block is one iteration of it."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch.amp._unscaling import watching_for_collapse

from minitensor._common.distributed.collectives import all_reduce
from minitensor.amp.loss_scale import Iteration, goes_by_flag, inverse_of
from minitensor.core.mode import switch
from minitensor.optimizer.fused.buffers import combine

from . import _amp_state
from ._amp_state import LossScaler
from ._stash import Stash, master_params

_unrecorded = switch(grad_enabled=False, policy=None)


@contextlib.contextmanager
def scale_loss(
    loss: Tensor,
    optimizers: Any,
    loss_id: int = 0,
    model: Any = None,
    delay_unscale: bool = False,
    delay_overflow_check: bool = False,
) -> Iterator[Tensor]:
    """Give the scaled loss to run `backward` on. When the block ends, the gradients are unscaled.

    After an overflow, the next `step` of each of the `optimizers` does nothing, so list all that the loss
    reaches. `model` has no effect.

    Args:
        loss_id: Which of the `num_losses` scales to use and update.
        delay_unscale: Leave the gradients scaled, for a later block to add to.
        delay_overflow_check: Leave the scale as it is; a later block takes this one's overflow into account.
    """
    if not _amp_state.initialized("scale_loss").enabled:
        yield loss
        return
    if not isinstance(loss, Tensor):
        raise TypeError(f"amp.scale_loss: loss must be a Tensor, got {type(loss).__name__}")
    stashes, scaler = _stashes_of(optimizers), _scaler_of(loss_id)
    iteration, scale = Iteration(checks=scaler.dynamic), scaler.loss_scale()
    iteration.begin(loss, scale, scaler.dynamic)

    if not scaler.dynamic and scale == 1 and not any(s.keeps_masters or s.combined.enabled for s in stashes):
        yield loss.float()
        for stash in stashes:  # only observers have anything to do
            grads = [p._grad for p in master_params(stash.optimizer) if p._grad is not None]
            iteration.unscale(grads, scale, divide=False)
        iteration.end()
        return

    with _unrecorded:
        taken = {parameter for stash in stashes for parameter in stash.aside or ()}
        for stash in stashes:
            if stash.aside is None:
                stash.set_aside(taken)
    try:
        yield loss.float() * scale
        # The next block will clear the flag, so it is read now even if the check is to wait.
        flagged = scaler.dynamic and goes_by_flag(loss._device) and loss._device.overflowed
        if delay_unscale:
            scaler._unchecked_overflow |= flagged
            for stash in stashes:
                stash.finish = functools.partial(_unscale, iteration, stashes, loss_id, scaler, check=True)
        else:
            iteration.flagged = flagged
            _unscale(iteration, stashes, loss_id, scaler, check=not delay_overflow_check)
    except BaseException:
        for stash in stashes:
            stash.put_back({})
        raise


@_unrecorded
def _unscale(
    iteration: Iteration, stashes: list[Stash], loss_id: int, scaler: LossScaler, check: bool
) -> None:
    iteration.flagged |= scaler._unchecked_overflow
    grads = [stash.scaled_grads() for stash in stashes]
    for each in grads:
        if each and _amp_state.initialized("scale_loss").combine_ddp:
            all_reduce(combine(list(each.values())), "AVG")
        with watching_for_collapse([*each.values()] * scaler.dynamic, inverse_of(scaler.loss_scale())):
            iteration.unscale(list(each.values()), scaler.loss_scale())
    for stash, each in zip(stashes, grads, strict=True):
        stash.put_back(each)
        if iteration.overflow and not stash.skip:
            stash.skip = loss_id, scaler
    scaler._has_overflow = scaler._unchecked_overflow = iteration.overflow
    if check:
        scaler.update_scale()
    iteration.end()


def _stashes_of(optimizers: Any) -> list[Stash]:
    listed = optimizers if isinstance(optimizers, list | tuple) else [optimizers]
    for optimizer in listed:
        if not hasattr(optimizer, "_amp_stash"):
            raise RuntimeError(
                f"amp.scale_loss: this {type(optimizer).__name__} has not been through amp.initialize; "
                "pass every optimizer there"
            )
    return list(dict.fromkeys(optimizer._amp_stash for optimizer in listed))


def _scaler_of(loss_id: int) -> LossScaler:
    count = len(_amp_state.loss_scalers)
    if not -count <= loss_id < count:
        raise IndexError(f"amp.scale_loss: loss_id is {loss_id}, but amp.initialize had num_losses={count}")
    return _amp_state.loss_scalers[loss_id]
