"""Reading a Paddle optimizer's state dict. All of it is checked before any of it is used."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from minitensor._common.conversion import to_array
from minitensor._errors import listed, warn
from minitensor._tensor import Tensor
from minitensor.core.formats import float32
from minitensor.core.rounding import round_to

from ._state import MASTER, State

_NOT_STATE = ("LR_Scheduler", "master_weights", "StructuredToParameterName@@")
_AFTER_THE_NAME = re.compile(rf"(?:{MASTER}_(\d+)_)?(.+)_(\d+)")


def read_states(
    checkpoint: Mapping[str, Any],
    old: Mapping[Tensor, State],
    parameters: Iterable[Tensor],
    new_state: Callable[[Tensor], State],
    slots: Collection[str] | None,
) -> dict[Tensor, State]:
    """The states to take the place of `old`. `slots` is None if a subclass makes accumulators of its own."""
    if not isinstance(masters := checkpoint.get("master_weights", {}), Mapping):
        raise TypeError(f"set_state_dict: master_weights must be a dict, got {type(masters).__name__}")
    states = {parameter: new_state(parameter) for parameter in (*parameters, *old)}
    by_name = {parameter.name: state for parameter, state in reversed(states.items())}
    unused = [
        str(key)
        for key, value in checkpoint.items()
        if key not in _NOT_STATE and not _read_slot(str(key), value, by_name, slots)
    ]
    for name, value in masters.items():
        if state := by_name.get(name):
            array = _array(f"the master of {name}", value, state.parameter._array.shape)
            state.master = state.parameter._like(round_to(array, float32))
            state.mark_current()
        else:
            unused.append(str(name))

    without = [
        parameter.name
        for parameter, state in states.items()
        if parameter._requires_grad and not state.slots and (slots or state.master is None)
    ]
    if without and unused:
        raise AssertionError(
            f"Optimizer set error, {without[0]} should in state dict, which has {unused[0]} instead. State "
            "goes by the optimizer's kind and by parameter names, which count the layers made in the "
            "process: build the model inside `with paddle.utils.unique_name.guard():` both times."
        )
    for parameter, state in states.items():
        _require_slots(state, old.get(parameter), slots or ())

    has_stepped = any(state.slots and not state.loaded for state in old.values())
    if without and not has_stepped and (slots or any(state.slots for state in states.values())):
        warn(
            f"set_state_dict: the checkpoint has no state for {listed(without)}, so that starts afresh. "
            "This is right only for a parameter that had had no gradient yet."
        )
    if unused:
        warn(f"set_state_dict: this optimizer has no use for the checkpoint's {listed(unused)}")
    _keep_masters(states, old, bool(masters))
    return states


def _read_slot(key: str, value: Any, by_name: Mapping[str, State], slots: Collection[str] | None) -> bool:
    """Give an entry to the state of the parameter whose name begins its key. Say if there was one."""
    name = key
    while name := name.rpartition("_")[0]:  # the longest first
        if (state := by_name.get(name)) and (match := _AFTER_THE_NAME.fullmatch(key, len(name) + 1)):
            master_count, slot, count = match.groups()
            slot = slot if slot in (slots or ()) else slot.removeprefix(state.prefix)
            if slot in state.slots or (slots is not None and slot not in slots):
                continue
            shape = (1,) if slot.endswith("_pow_acc") else state.parameter._array.shape
            state.slots[slot] = state.parameter._like(_array(key, value, None if slots is None else shape))
            state.loaded[slot], state.counts[slot] = key, int(count)
            if master_count:
                state.counts[MASTER] = int(master_count)
            return True
    return False


def _array(key: str, value: Any, shape: tuple[int, ...] | None) -> Any:
    if not isinstance(value, Tensor | np.ndarray):
        raise TypeError(f"set_state_dict: {key} must be a Tensor or an array, got {type(value).__name__}")
    if shape is not None and tuple(value.shape) != shape:
        raise ValueError(f"set_state_dict: {key} has shape {list(value.shape)}, but {list(shape)} is needed")
    return to_array(value)


def _require_slots(state: State, old: State | None, slots: Collection[str]) -> None:
    if old and (lost := [old.key(slot) for slot in old.slots if slot not in state.slots]):
        raise AssertionError(
            f"set_state_dict: optimizer Tensor {lost[0]} not found in the checkpoint, so it would be lost. "
            "To start afresh, make a new optimizer."
        )
    for slot, tensor in old.slots.items() if old and not slots else ():  # a subclass's own
        _array(state.loaded[slot], state.slots[slot], tensor._array.shape)
    if state.slots and (missing := [slot for slot in slots if slot not in state.slots]):
        raise AssertionError(
            f"set_state_dict: the checkpoint has no {missing[0]} for {state.parameter.name}; "
            "build the optimizer with the options that it was saved with"
        )


def _keep_masters(states: Mapping[Tensor, State], old: Mapping[Tensor, State], has_some: bool) -> None:
    """A master that the checkpoint lacks stays as it is or, if there is none yet, is made as usual."""
    missing = []
    for parameter, state in states.items():
        if state.master is None and parameter in old and old[parameter].master is not None:
            state.master = old[parameter].current_master()
            state.counts[MASTER] = old[parameter].counts.get(MASTER, 0)
            state.mark_current()
            missing.append(parameter.name)
        elif state.master is None and (
            MASTER in state.counts or (has_some and parameter._requires_grad and parameter._format.is_narrow)
        ):
            missing.append(parameter.name)
    if missing:
        warn(
            f"set_state_dict: the checkpoint has no master weight for {listed(missing)}, so none is restored"
        )
