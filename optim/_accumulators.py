"""An optimizer's state, behind the private methods of Paddle's that subclasses and trainers use."""

import inspect
from collections.abc import Mapping, MutableMapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Tensor
from minitensor.core.formats import DTypeLike, as_format
from minitensor.core.observers import prescribed
from minitensor.core.rounding import round_to

from ._state import MASTER, ByName, State


class Accumulators:
    """State goes by the parameter itself, so it survives a copy or a renaming. Names are only a view."""

    _multi_precision = False  # whether half parameters get a float32 master
    _slot_names: tuple[str, ...] = ()  # in the order of the rule's arguments

    def __init__(self, name: str | None) -> None:
        self._kind, self._name = type(self).__name__, name
        self._states: dict[Tensor, State] = {}
        self._by_name: dict[str, Tensor] = {}
        self._by_master: dict[Tensor, Tensor] = {}
        self._already_create_accumulator: set[str] = set()  # subclasses keep it, and ours need none
        self._warned: set[str] = set()

    def _parameters(self) -> list[Tensor]:
        raise NotImplementedError

    def _update_param_group(self, parameters: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _warn_once(self, topic: str, message: str, category: type[Warning] = UserWarning) -> None:
        if topic not in self._warned:
            warn(f"{self._kind}: {message}", category)
            self._warned.add(topic)

    def _new_state(self, parameter: Tensor) -> State:
        return State(parameter, "" if self._name is None else f"{self._name}_")

    def _state_of(self, tensor: Tensor) -> State:
        """The state of a parameter, given itself or its master."""
        if tensor not in self._states and tensor not in self._by_master:
            self._by_master = {s.master: each for each, s in self._states.items() if s.master is not None}
        return self._make_state(self._by_master.get(tensor, tensor))

    def _make_state(self, parameter: Tensor) -> State:
        return self._states.get(parameter) or self._states.setdefault(parameter, self._new_state(parameter))

    # ---- Masters

    def _is_dtype_fp16_or_bf16(self, dtype: DTypeLike) -> bool:
        return as_format(dtype).is_narrow

    def _keeps_masters(self, multi_precision: bool) -> bool:
        return prescribed("master_weights", type(self), "multi_precision", multi_precision)

    def _has_master(self, parameter: Tensor) -> bool:
        return self._multi_precision and parameter._format.is_narrow

    def _create_master_weight(self, param: Tensor) -> Tensor:
        master = self._make_state(param).named(MASTER)
        self._by_master[master] = param
        return master

    @property
    def _master_weights(self) -> MutableMapping[str, Tensor]:
        """Each master, by the name of its parameter."""
        if not self._states:  # so that one can be set before the first step
            self._states.update({each: self._new_state(each) for each in self._parameters()})
        return ByName(self._states, self._by_name, MASTER)

    @_master_weights.setter
    def _master_weights(self, masters: Mapping[str, Tensor]) -> None:
        if masters or "_states" in vars(self):  # a subclass may begin with an empty dict
            given, view = dict(masters), self._master_weights
            view.update(given)
            for name in view.keys() - given.keys():
                del view[name]

    # ---- Accumulators

    @property
    def _accumulators(self) -> Mapping[str, MutableMapping[str, Tensor]]:
        """Each accumulator by its kind, then by the name of its parameter or of that one's master."""
        slots = {state.prefix + slot: slot for state in self._states.values() for slot in state.slots}
        return MappingProxyType({name: ByName(self._states, self._by_name, s) for name, s in slots.items()})

    def _create_accumulators(self, block: Any, parameters: Any) -> None:
        """Before each step, even a skipped one: make what is missing, in the dtype that now suits."""
        for parameter in self._update_param_group(parameters) if type(parameters) is dict else parameters:
            state, array = self._states.get(parameter) or self._make_state(parameter), parameter._array
            if state.fitted == (
                layout := (array.dtype, array.shape, self._multi_precision, self._slot_names)
            ):
                continue
            if self._has_master(parameter):
                if state.fitted and state.master is None:
                    message = "Paddle fails if master weights are turned on after a step; decorate first"
                    self._warn_once("late", message, UpstreamWarning)
                self._add_moments_pows(self._create_master_weight(parameter))
            else:
                self._warn_of_no_master(parameter)
                state.master = None
                self._add_moments_pows(parameter)
            state.fitted = layout

    def _warn_of_no_master(self, parameter: Tensor) -> None:
        if parameter._format.is_narrow:
            ways = "Pass the optimizer to amp.decorate"
            if "multi_precision" in inspect.signature(type(self)).parameters:
                ways += ", or set multi_precision=True"
            problem = f"{parameter.name} is {parameter._format.name} and has no float32 master"
            self._warn_once("master", f"{problem}, so small updates are lost. {ways}.")

    def _add_moments_pows(self, p: Tensor) -> None:
        """Add the accumulators of one parameter, or of its master."""
        for name in self._slot_names:
            self._add_accumulator(name, p)

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: DTypeLike | None = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: Any = None,
        device: Any = None,
    ) -> Tensor:
        """The accumulator of this name, made if there is none. `type` and `device` have no effect."""
        state, wanted = self._state_of(param), param._format if dtype is None else as_format(dtype)
        lengths, tensor = tuple(param.shape if shape is None else shape), state.slots.get(name)
        if tensor is None:
            if state.loaded:
                raise AssertionError(f"Optimizer set error, {state.key(name)} should in state dict")
            state.counts[name] = state.counts.get(name) or state.next_count(name)
            state.slots[name] = param._like(round_to(np.full(lengths, float(fill_value)), wanted))
        elif tensor._array.shape != lengths:
            raise ValueError(
                f"step: {state.parameter.name} needs a {name} of shape {list(lengths)}, but has one of shape "
                f"{list(tensor.shape)}; make a new optimizer after resizing a parameter"
            )
        elif tensor._format is not wanted:
            state.slots[name] = param._like(round_to(tensor._array, wanted))
        if state.loaded.get(name):
            self._compare_keys(state.loaded[name], f"{state.stem(name)}_{state.next_count(name)}")
            state.loaded[name] = ""
        return state.named(name)

    def _compare_keys(self, loaded: str, expected: str) -> None:
        if loaded != expected:
            self._warn_once(
                "keys",
                f"the checkpoint's {loaded} is used here, but Paddle would fail for want of {expected}. Its "
                "keys follow the optimizer's name, the use of master weights, and the number of optimizers "
                "that the parameter has had in the process.",
                UpstreamWarning,
            )

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        if not (state := self._state_of(param)).holds(name):
            raise KeyError(f"Accumulator {name} does not exist for parameter {param.name}")
        return state.named(name)

    _get_accumulator_master = _get_accumulator
