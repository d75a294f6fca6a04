"""What APEX keeps on an optimizer, and the `step` and `zero_grad` that it gives the optimizer."""

import functools
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import numpy as np
from torch import Tensor

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.backward import accumulate
from minitensor.core.basics import as_type
from minitensor.core.formats import float16, float32
from minitensor.core.mutation import clear_grad, overwrite
from minitensor.core.observers import notify
from minitensor.core.rounding import round_to, saturate_and_flag, widen

from . import _amp_state
from ._casts import disable_casts
from ._combined import Combined
from ._levels import Properties


def master_params(optimizer: Any) -> Iterator[Tensor]:
    """What the optimizer updates: the master weights, if there are any. Clip these after `scale_loss`."""
    for group in optimizer.param_groups:
        yield from group["params"]


class Stash:
    """One optimizer's master weights, its gradients while a backward pass is under way, and its verdict.

    A float16 parameter's place in `param_groups` goes to its float32 master. A backward pass fills the
    parameter's gradient, `scale_loss` moves that to the master, and `step` rounds the master back.
    """

    def __init__(self, optimizer: Any, properties: Properties) -> None:
        self.optimizer, self.keeps_masters = optimizer, bool(properties.master_weights)
        self.halves: dict[Tensor, Tensor] = {}  # each master's parameter
        self.aside: dict[Tensor, Any] | None = None  # the earlier, unscaled gradients, during `scale_loss`
        self.finish: Callable[[], None] | None = None  # what ends a `scale_loss` with `delay_unscale`
        self.skip: tuple[int, Any] | None = None  # the loss_id and scaler of an overflow, until `step`
        self._versions: dict[Tensor, Any] = {}  # of each parameter, when its master last explained it
        self._has_scaled = False  # whether a `scale_loss` has ever named this optimizer
        self.combined = Combined(self, properties)
        self._make_masters()
        optimizer._amp_stash = self
        for name in "step", "zero_grad", "add_param_group":
            _patch(optimizer, name, getattr(self, f"_{name}"))

    @property
    def already_patched(self) -> bool:
        """APEX's name for whether the next `step` will be skipped."""
        return self.skip is not None

    def __getattr__(self, name: str) -> Any:
        """A fused optimizer's buffers, which APEX keeps here. Subclasses' `_group_step` reads them."""
        if not name.endswith("_indexed_by_group"):
            raise AttributeError(f"an optimizer's _amp_stash has no attribute {name!r} here")
        return getattr(self.optimizer, name)

    # ---- Master weights

    def _make_masters(self) -> None:
        for group in self.optimizer.param_groups if self.keeps_masters else ():
            for position, half in enumerate(group["params"]):
                if half._format is float16 and half.requires_grad:
                    master = group["params"][position] = half._like(widen(half._array)).requires_grad_()
                    self.halves[master] = half
                    if half in self.optimizer.state:
                        self.optimizer.state[master] = self.optimizer.state.pop(half)

    def _follow_writes(self) -> None:
        """Let the masters take up what was written to the parameters, as by the model's `load_state_dict`."""
        for master, half in self.halves.items():
            seen, self._versions[half] = self._versions.get(half), (half._memory, half._memory.version)
            if seen == self._versions[half]:
                continue
            values = widen(half._array)  # a parameter that was since made float32 may equal either form
            changed = (values != widen(round_to(master._array, float16))) & (values != master._array)
            if changed.any():
                overwrite(master, np.where(changed, values, master._array))
                if seen is not None:
                    warn(
                        "a float16 parameter was written to during training. Its master weight follows here, "
                        "but APEX would undo the write at the next step.",
                        UpstreamWarning,
                    )

    def _round_masters_back(self) -> None:
        for master, half in self.halves.items():
            overwrite(half, saturate_and_flag(round_to(master._array, half._format), half._device))
            self._versions[half] = half._memory, half._memory.version

    def _clear_master_grads(self) -> None:
        for master in self.halves:
            clear_grad(master, set_to_zero=self.combined.enabled)

    # ---- Around a backward pass

    def set_aside(self, taken: set[Tensor]) -> None:
        """Put away the gradients so far, so that backward leaves only scaled ones.

        Those of the parameters that are `taken` are another optimizer's to unscale.
        """
        self._has_scaled = True
        self._make_masters()
        for master, half in self.halves.items():
            if half not in self._versions and half._grad is not None:  # from before the first scaled loss
                accumulate(master, half._grad)
        self._follow_writes()
        self.aside = {p: p._grad for p in master_params(self.optimizer) if p not in taken}
        taken.update(self.aside)
        for parameter in *self.aside, *self.halves.values():
            parameter._grad = None

    def scaled_grads(self) -> dict[Tensor, Any]:
        """What backward has left, for each parameter that the optimizer updates; for a master, in float32."""
        found = {p: self.halves.get(p, p)._grad for p in self.aside or ()}
        return {p: as_type(g, float32) if p in self.halves else g for p, g in found.items() if g is not None}

    def put_back(self, unscaled: dict[Tensor, Any]) -> None:
        """Give each parameter the gradient that was set aside plus its new one."""
        for parameter, earlier in (self.aside or {}).items():
            new = unscaled.get(parameter)
            parameter._grad = new if earlier is None else earlier
            if earlier is not None and new is not None:
                accumulate(parameter, new)
        self.aside = self.finish = None
        self.combined.refit()

    # ---- The optimizer's methods. Each gets the one that it replaces.

    def _step(self, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.finish is not None:
            warn(
                "step() follows a scale_loss with delay_unscale=True. The gradients are unscaled here, but "
                "APEX would leave them scaled. Pass delay_unscale=False for the last loss before a step.",
                UpstreamWarning,
            )
            self.finish()
        closure = args[0] if args else kwargs.get("closure")
        if closure is not None and (self.keeps_masters or self.skip):
            raise RuntimeError("Currently, Amp does not support closure use with optimizers.")
        result = None
        if self.skip:
            notify("on_step", self.optimizer)  # it has had its turn
            (loss_id, scaler), self.skip = self.skip, None
            _amp_state.maybe_print(
                f"Gradient overflow.  Skipping step, loss scaler {loss_id} "
                f"reducing loss scale to {scaler.loss_scale()}"
            )
        else:
            if not self._has_scaled and any(half._grad is not None for half in self.halves.values()):
                warn(
                    "step() leaves the float16 parameters as they are, here as in APEX: their gradients "
                    "reach the master weights only if backward() is called inside amp.scale_loss."
                )
            self._follow_writes()
            with disable_casts():
                result = step(*args, **kwargs)
            self._round_masters_back()
        self._clear_master_grads()
        return result

    def _zero_grad(self, zero_grad: Callable[..., None], set_to_none: bool | None = None) -> None:
        if self.aside is not None:
            self.aside = dict.fromkeys(self.aside)
        if not (self.keeps_masters or self.combined.enabled):
            return zero_grad() if set_to_none is None else zero_grad(set_to_none)
        self._clear_master_grads()
        for parameter in master_params(self.optimizer):
            clear_grad(self.halves.get(parameter, parameter), self.combined.enabled or not set_to_none)

    def _add_param_group(self, add_param_group: Callable[..., None], param_group: dict[str, Any]) -> None:
        add_param_group(param_group)
        if not set(self.halves.values()).isdisjoint(self.optimizer.param_groups[-1]["params"]):
            self.optimizer.param_groups.pop()
            raise ValueError("some parameters appear in more than one parameter group")
        self._make_masters()


def _patch(optimizer: Any, name: str, replacement: Callable[..., Any]) -> None:
    original = getattr(optimizer, name)

    @functools.wraps(original)  # which also keeps the marks that a learning rate scheduler has put on `step`
    def method(_: Any, *args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(optimizer, name, MethodType(method, optimizer))
