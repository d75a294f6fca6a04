"""Stepping one parameter at a time, with the rules that the fused optimizers use."""

import functools
from typing import Any

import numpy as np

from minitensor.core.rounding import Array, ignore_float_errors, round_to, widen
from minitensor.core.tensor import describe
from minitensor.device import resolve
from minitensor.optimizer.groups import Closure, Group, Params, evaluate
from minitensor.optimizer.methods import Method, Slots, check_options
from minitensor.optimizer.update import Weights

from .._missing import lacks
from .._tensor import Tensor
from ._differentiable import recorded_step
from .optimizer import Optimizer


class UnfusedMethod(Method, Optimizer):
    """A built-in rule, applied to each parameter that has a gradient."""

    def _start(self, params: Params, options: Group, *unchecked: str) -> None:
        if options.get("fused") and options.get("differentiable"):
            raise RuntimeError("`fused` does not support `differentiable`")
        if options.get("fused") and options.get("foreach"):
            raise RuntimeError("`fused` and `foreach` cannot be `True` together.")
        super().__init__(params, check_options(options, *unchecked))
        if options.get("fused"):
            self._step_supports_amp_scaling = True

    def step(self, closure: Closure = None) -> Any:
        """Update the parameters. A closure is called first, to find the gradients; return its result."""
        loss = evaluate(closure)
        for group in self.param_groups:
            slots = self._state_slots(group)
            for parameter in group["params"]:
                if parameter._grad is not None:
                    self._step_parameter(parameter, group, slots)
        return loss

    def _step_parameter(self, parameter: Any, group: Group, slots: Slots) -> None:
        grad = parameter._grad._array
        if grad.shape != parameter._array.shape:
            found = f"{describe(parameter._grad)} cannot be the gradient of {describe(parameter)}"
            raise RuntimeError(f"step: {found}")
        if getattr(self, "found_inf", False):  # a scaler's verdict, for a fused step
            if self._counts_steps:  # a momentum buffer, though, must start from the first good gradient
                self._count(*self._ready_state(parameter, group, slots))
            return
        state, steps = self._ready_state(parameter, group, slots)
        kept = [state[slot.name]._array if slot else None for slot in slots]
        if (scale := getattr(self, "grad_scale", None)) is not None:
            grad = _divided(parameter._grad, float(scale))
        grad = np.asarray(-grad) if group.get("maximize") else grad
        options, numbers = self._advance_numbers(group, steps + 1, state)
        it = Weights(parameter._device, parameter._array, grad, kept)
        if group.get("differentiable"):
            it = it._replace(instead=self._recorded(parameter, group, slots))
        self._apply_rule(options, steps + 1, it)
        state.update({name: _scalar(value) for name, value in numbers.items()})
        parameter._memory.version += 1
        if self._counts_steps:
            self._count(state, steps + 1)

    def _recorded(self, parameter: Any, group: Group, slots: Slots) -> Any:
        state = self.state.get(parameter, {})
        numbers = [*group.values(), *group.get("betas", ()), *(state[name] for name in self._numbers)]
        if any(isinstance(each, Tensor) and each.requires_grad for each in numbers):
            raise lacks(
                "the derivative of a step by an option such as lr, or by a single number of its state"
            )
        kept, sign = [slot and state[slot.name] for slot in slots], -1 if group.get("maximize") else 1
        return functools.partial(recorded_step, parameter, parameter._grad, kept, sign)

    def _count(self, state: dict[str, Any], steps: int) -> None:
        state["step"] = _scalar(steps)


def _scalar(value: float) -> Tensor:
    return Tensor._wrap(np.array(value, np.float32), resolve("cpu"))


@ignore_float_errors
def _divided(grad: Tensor, scale: float) -> Array:
    """Unscale a gradient in place, and return the quotient as it was before its rounding to a half."""
    quotient = np.asarray(widen(grad._array) / scale)
    grad._array[...] = round_to(quotient, grad._format)
    grad._memory.version += 1
    return quotient
