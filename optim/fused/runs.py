"""The two hooks of every built-in fused optimizer: flat state, and one kernel call for each run of it."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from minitensor.core.rounding import Array, scale_in_place
from minitensor.ops.nn.clipping import total_norm
from minitensor.ops.typing import Tensor

from ..groups import Group, State
from ..methods import Method, Slots
from ..update import Weights
from ._base import NpuFusedOptimizerBase
from .buffers import combine, same_objects, spans


@dataclass
class _Run:
    """Neighbours in a buffer that are at the same step. Unless one joined late, that is the whole group."""

    span: slice
    shape: tuple[int, ...]
    states: list[State]
    steps: int


class FusedMethod(Method, NpuFusedOptimizerBase):
    """A built-in rule, on flat buffers."""

    _state_seen: tuple[list[Slots], list[Any]] = ([], [])
    _grad_divisor = 1.0

    def _step_all_groups(self) -> None:
        slots = [self._state_slots(group) for group in self.param_groups]
        if slots != self._state_seen[0] or not same_objects(self._state_entries(), self._state_seen[1]):
            self.is_states_combined = False  # a script has reset the state, or changed what is needed
        super()._step_all_groups()
        self._state_seen = slots, self._state_entries()

    def _state_entries(self) -> list[Any]:
        return list(itertools.chain.from_iterable(map(dict.values, self.state.values())))

    def _maybe_init_combined_states(self) -> None:
        if self.is_states_combined:
            return
        combined = [
            [self._combine_states(group, parameters) for parameters in lists]
            for group, lists in zip(self.param_groups, self.params_lists_indexed_by_group, strict=True)
        ]
        self.combined_param_states_indexed_by_group = [[flat for flat, _ in each] for each in combined]
        self._runs = [[runs for _, runs in each] for each in combined]
        self.is_states_combined = True

    def _combine_states(self, group: Group, parameters: list[Tensor]) -> tuple[dict[str, Any], list[_Run]]:
        slots, runs, states = self._state_slots(group), list[_Run](), []
        for parameter, span in zip(parameters, spans(parameters), strict=True):
            state, steps = self._ready_state(parameter, group, slots)
            states.append(state)
            if runs and runs[-1].steps == steps and self._elementwise:
                runs[-1].span = slice(runs[-1].span.start, span.stop)
                runs[-1].states.append(state)
            else:
                runs.append(
                    _Run(span, (-1,) if self._elementwise else parameter._array.shape, [state], steps)
                )
        names = [slot.name for slot in slots if slot]
        flat: State = {name: combine([state[name] for state in states]) if states else None for name in names}
        if self._counts_steps:  # for a subclass with a `_group_step` of its own
            flat["step"] = runs[0].steps if runs else 0
        return flat, runs

    def _group_step(self, group_index: int) -> None:
        group = self.param_groups[group_index]
        for weight, grad, flat_state, runs in zip(
            self.combined_params_indexed_by_group[group_index],
            self.combined_grads_indexed_by_group[group_index],
            self.combined_param_states_indexed_by_group[group_index],
            self._runs[group_index],
            strict=True,
        ):
            if weight is None:
                continue
            kept = [flat_state[slot.name]._array if slot else None for slot in self._state_slots(group)]
            arrays = weight._array, self._grad_to_use(group, grad), *kept
            for run in runs:
                w, g, *state = (
                    None if flat is None else flat[run.span].reshape(run.shape) for flat in arrays
                )
                assert w is not None and g is not None
                self._apply_rule(group, run.steps + 1, Weights(weight._device, w, g, state))
                run.steps = steps = run.steps + 1
                for each in run.states if self._counts_steps else ():
                    each["step"] = steps
            if self._counts_steps:
                flat_state["step"] = runs[0].steps
            weight._memory.version += 1

    def _grad_to_use(self, group: Group, grad: Tensor) -> Array:
        if self._grad_divisor == 1:
            return grad._array
        scale_in_place(smaller := grad._array.copy(), 1 / self._grad_divisor)
        return smaller

    def _divide_by_global_norm(self, wanted: bool) -> None:
        """Let this step see gradients whose joint norm is at most 1. `.grad` keeps its values."""
        grads = [flat.tensor for flat in self._flat_grads]
        norm = total_norm(grads).item() if wanted and grads else 1.0
        self._grad_divisor = norm if 1 < norm < math.inf else 1.0
