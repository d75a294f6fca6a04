"""What `initialize` leaves for the whole process. Training loops read `loss_scalers` from here."""

import math
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from minitensor import _world
from minitensor._errors import listed, warn
from minitensor.amp.loss_scale import LossScale

from . import _casts
from ._levels import Properties


class _PythonScale(LossScale):
    def _times(self, factor: float) -> float:
        return self.value * factor  # APEX keeps a Python float


class LossScaler:
    """The scale of one `loss_id`, in APEX's own attributes. A write to any other is refused."""

    __slots__ = (
        "_has_overflow", "_loss_scale", "_max_loss_scale", "_min_loss_scale", "_scale_backoff_factor",
        "_scale_growth_factor", "_scale_seq_len", "_unchecked_overflow", "_unskipped", "dynamic",
    )  # fmt: skip

    def __init__(self, rule: LossScale, dynamic: bool) -> None:
        self.dynamic, self._loss_scale, self._unskipped = dynamic, rule.value, 0
        self._scale_growth_factor, self._scale_backoff_factor = rule.growth, rule.backoff
        self._scale_seq_len = rule.growth_interval
        self._min_loss_scale, self._max_loss_scale = rule.floor or None, rule.ceiling
        self._has_overflow = False  # in the latest block
        self._unchecked_overflow = False  # from a block whose check was delayed

    def loss_scale(self) -> float:
        """The current scale."""
        return float(self._loss_scale)

    def clear_overflow_state(self) -> None:
        """Forget the latest block's overflow."""
        self._has_overflow = self._unchecked_overflow = False

    def update_scale(self) -> bool:
        """Lower the scale after an overflow, or count a clean check. Return whether to skip the step."""
        skip = bool(self._has_overflow and self.dynamic)
        moved = _PythonScale(
            self.loss_scale(),
            self._scale_growth_factor,
            self._scale_backoff_factor,
            self._scale_seq_len if self.dynamic else sys.maxsize,  # a static one still counts
            good_steps=self._unskipped,
            floor=float(self._min_loss_scale or 0),
            ceiling=float(self._max_loss_scale or math.inf),
        ).after(skip)
        self._loss_scale, self._unskipped, self._unchecked_overflow = moved.value, moved.good_steps, False
        return skip


opt_properties: Properties | None = None  # None until `initialize`
loss_scalers: list[LossScaler] = []
verbosity = 1
handle = _casts.Casts()  # O1's casts, which its `_deactivate()` ends
allow_incoming_model_not_fp32 = False  # a script may set this before `initialize`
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
    if missing := [f"loss_scaler{index}" for index in range(len(saved), len(loss_scalers))]:
        warn(f"amp.load_state_dict: there is no state for {listed(missing)}, so that scale is not restored")
    for scaler, (scale, count) in zip(loss_scalers, saved, strict=False):
        scaler._loss_scale, scaler._unskipped = scale, count
