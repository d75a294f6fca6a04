"""What `initialize` leaves for the whole process. Training loops read `loss_scalers` from here."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from minitensor import _world
from minitensor.amp.loss_scale import LossScale

from . import _casts
from ._levels import Properties


class _PythonScale(LossScale):
    def _times(self, factor: float) -> float:
        return self.value * factor  # APEX keeps a Python float


class LossScaler:
    """The scale of one `loss_id`. `rule` has fields of a `LossScale`, for a dynamic one to use."""

    def __init__(self, scale: float, dynamic: bool, **rule: Any) -> None:
        self.dynamic = dynamic
        rule = rule if dynamic else {"growth_interval": sys.maxsize}  # a static one still counts
        self.state: LossScale = _PythonScale(scale, **rule)
        self.unchecked_overflow = False  # from a block whose check was delayed

    def loss_scale(self) -> float:
        """The current scale."""
        return self.state.value

    @property
    def _loss_scale(self) -> float:
        return self.state.value

    @_loss_scale.setter
    def _loss_scale(self, scale: float) -> None:
        self.state = replace(self.state, value=float(scale))

    @property
    def _unskipped(self) -> int:
        return self.state.good_steps


opt_properties: Properties | None = None  # None until `initialize`
loss_scalers: list[LossScaler] = []
verbosity = 1
_amp_state = sys.modules[__name__]  # upstream has an object of this name in a module of this name


def _reset() -> None:
    """Put the process back as it was before any `initialize`, `init` or registration."""
    global opt_properties, loss_scalers, verbosity
    opt_properties, loss_scalers, verbosity = None, [], 1
    _casts.forget_everything()


def _set_aside() -> Callable[[], None]:
    """Forget `initialize`, but not the registrations. Return what brings it back after a `_reset`."""
    global opt_properties, loss_scalers, verbosity
    before, bring_back_casts = (opt_properties, loss_scalers, verbosity), _casts.set_aside()
    opt_properties, loss_scalers, verbosity = None, [], 1

    def bring_back() -> None:
        global opt_properties, loss_scalers, verbosity
        opt_properties, loss_scalers, verbosity = before
        bring_back_casts()

    return bring_back


def maybe_print(message: str, rank0: bool = False) -> None:
    """Print unless `verbosity` is 0, and with `rank0` only on the first rank."""
    if verbosity > 0 and not (rank0 and _world.rank()):
        print(message)


def initialized(function: str) -> Properties:
    """The properties in force. Raise if there are none yet."""
    if opt_properties is None:
        raise RuntimeError(
            f"amp.{function} was invoked, but Amp has not been initialized. "
            "First call model, optimizer = amp.initialize(model, optimizer, opt_level=...)"
        )
    return opt_properties


def state_dict(destination: dict[str, Any] | None = None) -> dict[str, Any]:
    """Each loss scaler's scale and its count of clean checks. Neither settings nor master weights."""
    initialized("state_dict")
    state = OrderedDict() if destination is None else destination
    for index, scaler in enumerate(loss_scalers):
        state[f"loss_scaler{index}"] = {"loss_scale": scaler.loss_scale(), "unskipped": scaler._unskipped}
    return state


def load_state_dict(state_dict: Mapping[str, Any]) -> None:
    """Take what `state_dict` returned. Entries go to the scalers in order, whatever their numbers."""
    initialized("load_state_dict")
    if not isinstance(state_dict, Mapping):
        raise TypeError(
            f"amp.load_state_dict: expected amp.state_dict()'s dict, got {type(state_dict).__name__}"
        )
    if unexpected := [key for key in state_dict if "loss_scaler" not in str(key)]:
        raise RuntimeError(f"Error(s) in loading state_dict. Unexpected key(s) in state_dict: {unexpected}")
    saved = [(float(entry["loss_scale"]), int(entry["unskipped"])) for entry in state_dict.values()]
    if len(saved) != len(loss_scalers):
        print(f"Warning: state_dict contains {len(saved)} entries, for {len(loss_scalers)} loss_scalers")
    for scaler, (scale, count) in zip(loss_scalers, saved, strict=False):
        scaler.state = replace(scaler.state, value=scale, good_steps=count)
