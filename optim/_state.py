"""What a Paddle optimizer keeps for one parameter, and the names under which a checkpoint holds it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from minitensor._common.conversion import to_array
from minitensor._tensor import Tensor
from minitensor.core.formats import Format, float32
from minitensor.core.rounding import Array, round_to, widen

MASTER = "_fp32_master_0"


class Slot(NamedTuple):
    """One kind of state, such as Adam's first moment."""

    name: str
    start: float = 0.0
    scalar: bool = False  # one number for the whole parameter


class State:
    """A parameter's slots, by name, and its master weight.

    A half weight has 11 or 8 significant bits, so a small update rounds to no change at all. The master
    is a float32 copy in which such updates add up. The parameter is the master, rounded.
    """

    def __init__(self, parameter: Tensor) -> None:
        self.parameter = parameter
        self.slots: dict[str, Array] = {}
        self.master: Array | None = None
        self._fitted: Any = None
        self.mark_current()

    def mark_current(self) -> None:
        """Note that the master explains the parameter as it is now."""
        self._seen = self.parameter._memory, self.parameter._memory.version

    def current_master(self) -> Array:
        """The master, made at first use, and following whatever was written to the parameter since."""
        values, memory = self.parameter._array, self.parameter._memory
        if self.master is None or self.master.shape != values.shape:
            self.master = np.array(widen(values))  # as in Paddle, from values that are already rounded
        elif self._seen != (memory, memory.version):
            changed = round_to(self.master, self.parameter._format) != values
            np.copyto(self.master, widen(values), where=changed)
        self.mark_current()
        return self.master

    def arrays(self, slots: list[Slot], weight: Format, format_of: Callable[..., Format]) -> list[Array]:
        """The array of each slot, made at first use, in the format that suits a weight of this one."""
        if self._fitted != (layout := (slots, weight, self.parameter._array.shape)):
            self._arrays = [self._slot(slot, format_of(weight, slot)) for slot in slots]
            self._fitted = layout
        return self._arrays

    def _slot(self, slot: Slot, dtype: Format) -> Array:
        array = self.slots.get(slot.name)
        shape = (1,) if slot.scalar else self.parameter._array.shape
        if array is None:
            array = self.slots[slot.name] = round_to(np.full(shape, slot.start), dtype)
        elif array.shape != shape:
            raise ValueError(
                f"step: {self.parameter.name} now has shape {list(shape)}, but its {slot.name} has shape "
                f"{list(array.shape)}; make a new optimizer after resizing a parameter"
            )
        elif array.dtype is not dtype.storage:
            array = self.slots[slot.name] = round_to(array, dtype)
        return array

    def _named(self, array: Array, name: str) -> Tensor:
        tensor = Tensor._wrap(array, self.parameter._device)
        tensor.name = name
        return tensor

    def write(self, checkpoint: dict[str, Any], with_master: bool) -> None:
        """Add this state to an optimizer's state dict."""
        stem = self.parameter.name + (MASTER if with_master else "")
        for name, array in self.slots.items():
            checkpoint[f"{stem}_{name}_0"] = self._named(array, f"{stem}_{name}_0")
        if with_master:
            master = self._named(self.current_master(), stem)
            checkpoint.setdefault("master_weights", {})[self.parameter.name] = master

    def read(self, entries: dict[str, Any], masters: dict[str, Any], slots: list[Slot]) -> None:
        """Take this parameter's entries out of a checkpoint, whether it had a master there or not."""
        name, shape = self.parameter.name, self.parameter._array.shape
        if name in masters:
            self.master = round_to(_checked(masters, name, shape), float32)
        for slot in slots:
            for key in f"{name}{MASTER}_{slot.name}_0", f"{name}_{slot.name}_0":
                if key in entries:
                    self.slots[slot.name] = _checked(entries, key, (1,) if slot.scalar else shape)
        if self.slots and (missing := [slot.name for slot in slots if slot.name not in self.slots]):
            raise AssertionError(
                f"set_state_dict: the checkpoint has no {missing[0]} for {name}; "
                "build the optimizer with the options that it was saved with"
            )


def _checked(entries: dict[str, Any], key: str, shape: tuple[int, ...]) -> Array:
    value = entries.pop(key)
    if not isinstance(value, Tensor | np.ndarray):
        raise TypeError(f"set_state_dict: {key} must be a Tensor or an array, got {type(value).__name__}")
    if tuple(value.shape) != shape:
        raise ValueError(f"set_state_dict: {key} has shape {list(value.shape)}, but {list(shape)} is needed")
    return to_array(value)


def read_states(checkpoint: Mapping[str, Any], parameters: list[Tensor], slots: list[Slot]) -> list[State]:
    """The state of each parameter that has any. Raise if the checkpoint is for other parameters."""
    entries = {key: value for key, value in checkpoint.items() if key != "LR_Scheduler"}
    entries.pop("StructuredToParameterName@@", None)
    if not isinstance(masters := entries.pop("master_weights", {}), Mapping):
        raise TypeError(f"set_state_dict: master_weights must be a dict, got {type(masters).__name__}")
    masters = dict(masters)
    found, without = [], []
    for parameter in parameters:
        state = State(parameter)
        state.read(entries, masters, slots)
        if state.slots or state.master is not None:
            found.append(state)
        if parameter._requires_grad and not (state.slots if slots else state.master is not None):
            without.append(parameter.name)
    if without and (entries or masters):
        raise AssertionError(
            f"Optimizer set error, {without[0]} should in state dict, which has "
            f"{next(iter(entries | masters))} instead. State goes by the optimizer's kind and by parameter "
            "names, which count the layers made in the process: build the model inside "
            "`with paddle.utils.unique_name.guard():` both times."
        )
    return found
