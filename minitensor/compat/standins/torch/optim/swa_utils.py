"""Averaging a model's weights as it trains: evenly (SWA, Izmailov et al., 2018), or with a decay (EMA)."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minitensor._errors import one_of
from minitensor.core.mode import no_grad
from minitensor.optimizer.lr.formulas import anneal, require

from .._creation import tensor
from .._device import DeviceLike
from .._missing import getattr_of
from .._tensor import Tensor
from ..nn.modules.batchnorm import _BatchNorm
from ..nn.modules.module import Module
from ._schedulers import LRScheduler, for_each_group
from .optimizer import Optimizer

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn",
    "get_swa_multi_avg_fn", "update_bn",
]  # fmt: skip
__getattr__ = getattr_of(__name__)

Average = Callable[[Tensor, Tensor, Any], Tensor]  # from the average, the weight and how many came before
AverageInPlace = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]  # the same, for lists


def get_swa_avg_fn() -> Average:
    """The even average."""
    return no_grad()(lambda mean, new, count: mean + (new - mean) / (count + 1))


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """The average that keeps the share `decay` of itself at each update."""
    if not 0 <= decay <= 1:
        raise ValueError(f"Invalid decay value {decay}; it must be from 0 to 1")
    return no_grad()(lambda mean, new, count: decay * mean + (1 - decay) * new)


def _in_place(average: Average) -> AverageInPlace:
    @no_grad()
    def update(means: Sequence[Tensor], weights: Sequence[Tensor], count: Any) -> None:
        for mean, new in zip(means, weights, strict=True):
            mean.copy_(average(mean, new, count))

    return update


def get_swa_multi_avg_fn() -> AverageInPlace:
    """`get_swa_avg_fn`, for lists and in place."""
    return _in_place(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> AverageInPlace:
    """`get_ema_avg_fn`, for lists and in place."""
    get_ema_avg_fn(decay)
    # torch's one pass rounds a half once, so that a small share of the new weight is not lost on the way.
    return _in_place(lambda mean, new, count: _towards(mean, new, 1 - decay))


def _towards(mean: Tensor, new: Tensor, share: float) -> Tensor:
    return mean.lerp(new, share) if mean.is_floating_point() else mean * (1 - share) + new * share


class AveragedModel(Module):
    """A copy of `model`, as `module`, whose weights are the average of those given to `update_parameters`.

    Buffers are averaged too with `use_buffers`, and otherwise copied.
    """

    def __init__(
        self,
        model: Module,
        device: DeviceLike = None,
        avg_fn: Average | None = None,
        multi_avg_fn: AverageInPlace | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise AssertionError("Only one of avg_fn and multi_avg_fn should be provided")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the model's present weights into the average."""
        weights: list[tuple[Tensor, Tensor]] = list(
            zip(self.module.parameters(), model.parameters(), strict=True)
        )
        buffers = list(zip(self.module.buffers(), model.buffers(), strict=True))
        averaged, copied = (weights + buffers, []) if self.use_buffers else (weights, buffers)
        alike: dict[Any, list[tuple[Tensor, Tensor]]] = {}
        for own, new in averaged if self.n_averaged else ():
            alike.setdefault((own.device, own.dtype), []).append((own.detach(), new.detach().to(own.device)))
        update = self.multi_avg_fn or _in_place(self.avg_fn or get_swa_avg_fn())
        for (device, _), pairs in alike.items():
            update([own for own, _ in pairs], [new for _, new in pairs], self.n_averaged.to(device))
        for own, new in copied if self.n_averaged else weights + buffers:
            own.copy_(new)
        self.n_averaged.add_(1)


@no_grad()
def update_bn(loader: Iterable[Any], model: Module, device: DeviceLike = None) -> None:
    """Find the batch norms' statistics afresh, as the even average over the loader's batches."""
    norms = {each: each.momentum for each in model.modules() if isinstance(each, _BatchNorm)}
    training = model.training
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None
    try:
        for batch in loader if norms else ():
            x = batch[0] if isinstance(batch, list | tuple) else batch
            model.train()(x if device is None else x.to(device))
    finally:
        for norm, momentum in norms.items():
            norm.momentum = momentum
        if norms:
            model.train(training)


class SWALR(LRScheduler):
    """From the present rate to `swa_lr` over `anneal_epochs`, along a cosine or a line, and then level."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        rates = for_each_group(optimizer, "swa_lr", swa_lr)
        self._anneal_strategy = one_of("SWALR", "anneal_strategy", anneal_strategy, ("cos", "linear"))
        whole = isinstance(anneal_epochs, int) and anneal_epochs >= 0
        require(self, "anneal_epochs", anneal_epochs, whole, "an integer of 0 or more")
        self.anneal_epochs = anneal_epochs
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["swa_lr"] = rate
        super().__init__(optimizer, last_epoch)

    def _left(self, steps: int) -> float:
        """The share of the way to `swa_lr` that remains after so many steps."""
        done = min(max(steps, 0) / self.anneal_epochs, 1) if self.anneal_epochs else 1
        return anneal(1.0, 0.0, done, self._anneal_strategy)

    def get_lr(self) -> list[Any]:
        self._warn_outside_step()
        left = self._left(self._step_count - 1)
        kept = left and left / self._left(self._step_count - 2)
        return [each["swa_lr"] + (each["lr"] - each["swa_lr"]) * kept for each in self.optimizer.param_groups]
