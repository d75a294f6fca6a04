"""One step over one group, through the private methods of Paddle's that subclasses override."""

import numbers
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning
from minitensor._tensor import Tensor
from minitensor.core.formats import FORMAT_OF
from minitensor.core.mode import switch
from minitensor.core.observers import notify, observers
from minitensor.ops.arguments import number
from minitensor.regularizer import L1Decay, L2Decay

from ._accumulators import Accumulators
from .update import Weights

Pairs = list[tuple[Tensor, Tensor]]

# Paddle's step goes through these too. Ours does not, so it refuses an optimizer that overrides one.
_NEVER_CALLED = frozenset(
    {
        "_create_global_learning_rate", "_create_optimization_pass", "_create_regularization_of_grad",
        "_gen_master_weight_var_name", "_global_learning_rate", "append_regularization_ops",
    }
)  # fmt: skip
_HOOKS = _NEVER_CALLED | {
    "_add_moments_pows", "_append_optimize_op", "_apply_optimize", "_create_accumulators", "_create_param_lr",
    "_set_auxiliary_var", "_update_param_group", "step",
}  # fmt: skip

_without_graph_or_casts = switch(grad_enabled=False, policy=None)


class Stepping(Accumulators):
    """Clips, adds weight decay, makes the state, and updates each parameter, unless a scaler objects."""

    regularization: Any
    _grad_clip: Any

    def __init__(self, name: str | None) -> None:
        super().__init__(name)
        self._auxiliary_vars: dict[str, Any] = {}
        ours = next(each for each in type(self).__mro__ if each.__module__.startswith("minitensor."))
        self.type = ours.__name__.lower()  # the op that Paddle runs
        self._overridden = {n for n in _HOOKS if getattr(type(self), n, None) is not getattr(ours, n, None)}

    def get_lr(self) -> float:
        raise NotImplementedError

    def _update(self, parameter: Tensor, weights: Weights, rate: float) -> None:
        """Run the rule on one parameter."""
        raise NotImplementedError(f"{self._kind} has no update rule; use SGD, Momentum, Adam, AdamW or Lamb")

    # ---- A scaler's verdict

    def _set_auxiliary_var(self, key: str, val: Any) -> None:
        """Steps change no weight while "found_inf" is true. A scaler sets "spent" once its step is over."""
        self._auxiliary_vars[key] = val
        if key == "found_inf":
            self._auxiliary_vars["spent"] = False

    def _get_auxiliary_var(self, key: str) -> Any:
        return self._auxiliary_vars.get(key)

    def _must_skip(self) -> bool:
        if not self._auxiliary_vars.get("found_inf"):
            return False
        if spent := self._auxiliary_vars.get("spent"):
            message = "this step is taken, but Paddle would skip it, since the scaler skipped the one before"
            self._warn_once("spent", message, UpstreamWarning)
        return not spent

    def _heeds_found_inf(self) -> bool:
        """False for a subclass that does all its work in `step`, and so may apply gradients of inf."""
        return self.type != "optimizer" or bool(
            self._overridden & {"_append_optimize_op", "_set_auxiliary_var"}
        )

    # ---- The step

    def _apply_optimize(
        self, loss: Any, startup_program: Any, params_grads: Any, param_group_idx: int = 0
    ) -> list[Any]:
        """Step on (parameter, gradient) pairs, or on a group that has them as its "params"."""
        hooks = self._overridden | (_HOOKS & self.__dict__.keys())
        if refused := hooks & _NEVER_CALLED:
            raise NotImplementedError(
                f"{self._kind}: minitensor would never call its {min(refused)}. Override step, "
                "_append_optimize_op, _create_accumulators or _create_param_lr instead."
            )
        group = None if type(params_grads) is list or not isinstance(params_grads, dict) else {**params_grads}
        pairs, clip = (
            (group.get("params", []), group["grad_clip"]) if group else (params_grads, self._grad_clip)
        )
        skip = self._must_skip()
        if observers and not (skip or param_group_idx):
            notify("on_step", self)
        if clip is not None and pairs and not skip:
            with _without_graph_or_casts:
                pairs = clip(pairs)
        pairs = [pair for pair in pairs if pair[1] is not None and pair[0]._requires_grad]
        if hooks:  # the built-in rules work on arrays, and need no mode
            with _without_graph_or_casts:
                self._update_all(pairs, group, skip, hooks)
        else:
            self._update_all(pairs, group, skip, hooks)
        return []

    def _update_all(self, pairs: Pairs, group: dict[str, Any] | None, skip: bool, hooks: set[str]) -> None:
        parameters = [parameter for parameter, _ in pairs]
        self._own_rate = "_create_param_lr" in hooks
        self._create_accumulators(None, group | {"params": parameters} if group else parameters)
        for parameter, grad in () if skip else pairs:
            if self.regularization is not None or parameter.__dict__.get("regularizer") is not None:
                grad = self._with_decay(parameter, grad, in_rule="_append_optimize_op" not in hooks)
            self._append_optimize_op(
                None, group | {"params": (parameter, grad)} if group else (parameter, grad)
            )
            if hooks and (state := self._states.get(parameter)):  # an override may have done all the work
                state.loaded = {}
                if state.master is not None:
                    state.current_master()
            if observers:
                notify("on_update", self, parameter)
        self._finish_update(None, group | {"params": pairs} if group else pairs)

    def _append_optimize_op(self, block: Any, param_and_grad: Any) -> None:
        """Update one parameter. `block` is None: there is no static graph."""
        grouped = type(param_and_grad) is not tuple and isinstance(param_and_grad, dict)
        parameter, grad = self._update_param_group(param_and_grad) if grouped else param_and_grad
        state, weight, copy = self._states[parameter], parameter._array, None
        if state.master is not None:
            weight, copy = state.current_master()._array, weight
        if grad._array.shape != weight.shape:
            raise ValueError(
                f"step: {parameter.name} has shape {list(weight.shape)}, but its gradient {list(grad.shape)}"
            )
        arrays = [state.slots[name]._array for name in self._slot_names]
        decay, state.decay, state.loaded = state.decay, (0.0, 0.0), {}
        rate = number(self._create_param_lr((parameter, grad))) if self._own_rate else self._rate(parameter)
        self._update(parameter, Weights(parameter._device, weight, grad._array, arrays, copy, *decay), rate)
        parameter._memory.version += 1
        if copy is not None:
            state.mark_current()

    def _finish_update(self, block: Any, parameters_and_grads: Any) -> None:
        """After each group's step, even a skipped one."""

    # ---- Each parameter's rate and decay

    _own_rate = False

    def _rate(self, parameter: Tensor) -> float:
        own = (parameter.__dict__.get("optimize_attr") or {}).get("learning_rate", 1.0)
        if type(own) is not float and isinstance(own, Tensor):  # as in Paddle, it is the rate, not a factor
            return float(own)
        return self.get_lr() * own

    def _create_param_lr(self, param_and_grad: tuple[Tensor, Any]) -> Tensor:
        parameter = param_and_grad[0]
        return parameter._like(np.array(self._rate(parameter), FORMAT_OF[parameter._array.dtype].compute))

    def _regularizer(self, parameter: Tensor) -> Any:
        own = parameter.__dict__.get("regularizer")
        return self.regularization if own is None else own

    def _with_decay(self, parameter: Tensor, grad: Tensor, in_rule: bool) -> Tensor:
        """The gradient with weight decay added. `in_rule` leaves L1 and L2 to the rule's single pass."""
        if (decay := self._regularizer(parameter)) is None:
            return grad
        if grad._array.dtype != parameter._array.dtype and decay is not self.regularization:
            self._warn_once(
                "regularizer",
                f"the weight decay of {parameter.name} or of its group applies here, but Paddle loses it, or "
                "fails, when the gradient has another dtype, as with master_grad",
                UpstreamWarning,
            )
        decay = decay if callable(decay) else self._as_regularizer(decay)
        if in_rule and type(decay) in (L1Decay, L2Decay):
            size = number(decay._coeff)
            self._states[parameter].decay = (size, 0.0) if type(decay) is L1Decay else (0.0, size)
            return grad
        with _without_graph_or_casts:
            wide = grad._format is not parameter._format and self._has_master(parameter)
            weight = self._create_master_weight(parameter) if wide else parameter
            term = decay(weight.astype(grad.dtype), grad, None)
            if not isinstance(term, Tensor) or term.shape != grad.shape:
                raise TypeError(
                    f"{self._kind}: {type(decay).__name__} must return a Tensor of shape {list(grad.shape)} "
                    f"to add to the gradient of {parameter.name}, got {term!r:.80}"
                )
            return grad + term.astype(grad.dtype)

    def _as_regularizer(self, decay: Any, *paddle_takes: Any) -> Any:
        """A number stands for `L2Decay`."""
        if decay is None or callable(decay):
            return decay
        self._warn_of_decay_type(decay, *paddle_takes)
        regularizer = L2Decay()
        regularizer._coeff = decay
        return regularizer

    def _warn_of_decay_type(self, decay: Any, *paddle_takes: Any) -> None:
        if isinstance(decay, numbers.Real | Tensor) and not isinstance(decay, paddle_takes):
            way_out = "a Python float" if paddle_takes else "L2Decay"
            message = f"Paddle fails on a weight decay of type {type(decay).__name__} here; use {way_out}"
            self._warn_once("decay", message, UpstreamWarning)
