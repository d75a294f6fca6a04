"""The base of Paddle's optimizers: parameter groups, clipping, weight decay, masters and checkpoints."""

import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Tensor
from minitensor.core.formats import Format, float32
from minitensor.core.mode import switch
from minitensor.core.mutation import clear_grad
from minitensor.core.observers import notify, observers
from minitensor.core.rounding import Array
from minitensor.ops.annotations import CheckedInit
from minitensor.ops.arguments import number
from minitensor.regularizer import L1Decay, L2Decay, WeightDecayRegularizer

from ._state import Slot, State, read_states
from .lr import LRScheduler
from .update import Weights

Group = dict[str, Any]
Parameters = Iterable[Tensor] | Iterable[Group] | None
Decay = float | Tensor | WeightDecayRegularizer | None
Pairs = list[tuple[Tensor, Tensor]]

_RANGES = dict.fromkeys(["beta1", "beta2"], 1.0) | dict.fromkeys(["epsilon", "rho", "momentum"], float("inf"))


class Optimizer(CheckedInit):
    """Updates parameters from their gradients: first `grad_clip`, then `weight_decay`, then the rule.

    In each optimizer's equations, `p` is a parameter, `g` its gradient and `lr` the learning rate. State
    such as a running mean starts at 0. The optimizers share these arguments:

    Args:
        learning_rate: A float, or a schedule from `optimizer.lr`.
        parameters: Tensors, or groups: dicts with "params" and any options that differ for them.
            As in Paddle, a group's "learning_rate" multiplies the optimizer's.
        weight_decay: A float adds `weight_decay * p` to the gradient, as `L2Decay` does; or give an
            `L1Decay`. A parameter's own regularizer wins, unless the parameters are given in groups.
        grad_clip: One of `nn.ClipGradBy...`, applied to each group on its own.
        multi_precision: Keep a float32 copy of each half parameter, its master, in which updates too small
            for a half add up. `amp.decorate` turns this on, even for an optimizer without the argument.

    >>> a, b = nn.Parameter(paddle.ones([1])), nn.Parameter(paddle.ones([1]))
    >>> optimizer = paddle.optimizer.SGD(0.5, [{"params": [a]}, {"params": [b], "learning_rate": 0.5}])
    >>> (a + b).backward()
    >>> optimizer.step()
    >>> a.item(), b.item()  # 1 - 0.5, and 1 - 0.5 * 0.5
    (0.5, 0.75)
    """

    _multi_precision = False  # whether half parameters get a float32 master
    _options: Group = {}  # noqa: RUF012 (each subclass sets its own: what a group may change)

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        self._kind = type(self).__name__
        if parameters is None:
            raise AttributeError(
                f"{self._kind}: parameters should not be None; write parameters=model.parameters(), "
                "since the first argument is learning_rate"
            )
        if isinstance(parameters, Tensor | dict) or not isinstance(parameters, Iterable):
            raise TypeError(
                f"{self._kind}: parameters must be a list of Tensors or of dicts, such as "
                f"model.parameters(), got {type(parameters).__name__}"
            )
        if not isinstance(learning_rate, float | LRScheduler):
            if not isinstance(learning_rate, numbers.Real):
                raise TypeError(
                    f"{self._kind}: learning_rate must be a float or an LRScheduler, got {learning_rate!r}"
                )
            warn(f"Paddle takes only a Python float as learning_rate, not {learning_rate!r}", UpstreamWarning)
            learning_rate = float(learning_rate)
        self._learning_rate, self._grad_clip = learning_rate, grad_clip
        self._options = self._checked({"weight_decay": weight_decay, "grad_clip": grad_clip} | self._options)
        self._states: dict[Tensor, State] = {}
        self._warned = False

        self._parameter_list: list[Any] = list(parameters)
        if not self._parameter_list:
            raise ValueError(f"{self._kind}: parameters is empty; pass those of a model that has some")
        self._grouped = isinstance(self._parameter_list[0], dict)
        self._param_groups: list[Any] = [] if self._grouped else self._parameter_list
        for group in self._parameter_list if self._grouped else ():
            self._add_param_group(group)
        self._check_parameters(self._parameters())

    def _checked(self, options: Group) -> Group:
        for key, limit in _RANGES.items():
            if key in options and not 0 <= number(options[key]) < limit:
                raise ValueError(f"{self._kind}: {key} must be in [0, {limit:g}), got {options[key]!r}")
        if options.get("rho", 0) > 1:  # the mean of squares would turn negative
            raise ValueError(f"{self._kind}: rho must be at most 1, got {options['rho']!r}")
        if not isinstance(decay := options["weight_decay"], numbers.Real | Tensor | L1Decay | L2Decay | None):
            raise TypeError(f"{self._kind}: weight_decay must be a float, L1Decay or L2Decay, got {decay!r}")
        if (clip := options["grad_clip"]) is not None and not callable(clip):
            raise TypeError(
                f"{self._kind}: grad_clip must be like nn.ClipGradByGlobalNorm(1.0), got {clip!r}"
            )
        return options

    def _check_parameters(self, parameters: list[Any]) -> None:
        for each in parameters:
            if not isinstance(each, Tensor):
                raise TypeError(f"{self._kind}: every parameter must be a Tensor, got {type(each).__name__}")

    def _add_param_group(self, param_group: Group) -> None:
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise AssertionError(f"{self._kind}: every parameter group must be a dict that has 'params'")
        params = param_group["params"]
        if isinstance(params, set):
            raise TypeError(f"{self._kind}: a group's params must have an order; pass a list, not a set")
        params = [params] if isinstance(params, Tensor) else list(params)
        self._check_parameters(params)
        if not set(params).isdisjoint(self._parameters()):
            raise ValueError(f"{self._kind}: some parameters appear in more than one parameter group")
        if not isinstance(share := param_group.get("learning_rate", 1.0), numbers.Real | Tensor):
            raise TypeError(
                f"{self._kind}: a group's learning_rate multiplies the optimizer's, so it must be a number, "
                f"got {share!r}"
            )
        known = ["params", "learning_rate", *self._options]
        if unknown := [key for key in param_group if key not in (*known, "name")]:
            warn(f"{self._kind}: a group's {unknown[0]!r} has no effect; its options are {', '.join(known)}")
        self._param_groups.append(self._checked(self._options | param_group | {"params": params}))
        for parameter in params:
            parameter.optimize_attr = {"learning_rate": share}

    def _groups(self) -> list[Group]:
        if self._grouped:
            return self._param_groups
        return [self._options | {"params": self._param_groups, "grad_clip": self._grad_clip}]

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self._groups() for parameter in group["params"]]

    # ---- What a subclass supplies

    def _slots(self, group: Group) -> list[Slot]:
        """The state that the rule needs."""
        return []

    def _slot_dtype(self, weight: Format, slot: Slot) -> Format:
        return weight

    def _update(self, parameter: Tensor, weights: Weights, group: Group, rate: float) -> None:
        raise NotImplementedError(f"{self._kind} has no update rule; use SGD, Momentum, Adam, AdamW or Lamb")

    def _regularizer(self, parameter: Tensor, group: Group) -> Any:
        own = None if self._grouped else getattr(parameter, "regularizer", None)  # a group replaces it
        return group["weight_decay"] if own is None else own

    # ---- Stepping

    def step(self) -> None:
        """Update every trainable parameter that has a gradient."""
        self._apply(self._gradients())

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Collection[Tensor] | None = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], Pairs]:
        """`step`, for `parameters` alone if given. Return `[]` and the (parameter, gradient) pairs.

        As in Paddle's dynamic graph, it does not run backward, and the other arguments have no effect.
        """
        if not isinstance(loss, Tensor):
            raise TypeError(f"minimize: loss must be a Tensor, got {type(loss).__name__}")
        gradients = self._gradients(set(parameters) if parameters else None)
        self._apply(gradients)
        return [], [pair for _, pairs in gradients for pair in pairs]

    def _gradients(self, only: Collection[Tensor] | None = None) -> list[tuple[Group, Pairs]]:
        def pairs(params: list[Any]) -> Pairs:  # a weight that two layers share is updated once
            wanted = [p for p in dict.fromkeys(params) if p._requires_grad and (only is None or p in only)]
            return [(p, p._grad) for p in wanted if p._grad is not None]

        return [(group, pairs(group["params"])) for group in self._groups()]

    def _apply(self, gradients: list[tuple[Group, Pairs]]) -> None:
        if observers:
            notify("on_step", self)
        rate = self.get_lr()
        for group, pairs in gradients:
            if group["grad_clip"] is not None and pairs:
                with switch(grad_enabled=False, policy=None):
                    pairs = group["grad_clip"](pairs)
            slots = self._slots(group)
            for parameter, grad in pairs:
                weights = self._weights(parameter, grad._array, group, slots)
                share = getattr(parameter, "optimize_attr", {}).get("learning_rate", 1.0)
                self._update(parameter, weights, group, rate * share)
                parameter._memory.version += 1
                self._states[parameter].mark_current()
                if observers:
                    notify("on_update", self, parameter)

    def _skip(self) -> Pairs:
        """A step that the scaler refused. As in Paddle, it still makes the masters and the state."""
        skipped = []
        for group, pairs in self._gradients():
            skipped += pairs
            for parameter, grad in pairs:
                self._weights(parameter, grad._array, group, self._slots(group))
        return skipped

    def _has_master(self, parameter: Tensor) -> bool:
        return self._multi_precision and parameter._format.is_narrow

    def _weights(self, parameter: Tensor, grad: Array, group: Group, slots: list[Slot]) -> Weights:
        """The arrays that a step works on."""
        state = self._states.get(parameter) or self._states.setdefault(parameter, State(parameter))
        weight, copy, dtype = parameter._array, None, parameter._format
        if self._has_master(parameter):
            weight, copy, dtype = state.current_master(), weight, float32
        else:
            state.master = None
            if dtype.is_narrow and not self._warned:
                self._warned = True
                warn(
                    f"{self._kind}: {parameter.name} is {dtype.name} and has no float32 master, so small "
                    "updates are lost. Pass the optimizer to amp.decorate, or set multi_precision=True."
                )
        if grad.shape != weight.shape:
            raise ValueError(
                f"step: {parameter.name} has shape {list(weight.shape)}, but its gradient {list(grad.shape)}"
            )
        arrays = state.arrays(slots, dtype, self._slot_dtype)
        decay = self._regularizer(parameter, group)
        if decay is None:
            return Weights(parameter._device, weight, grad, arrays, copy)
        size = decay._coeff if isinstance(decay, WeightDecayRegularizer) else number(decay or 0.0)
        l1, l2 = (size, 0.0) if isinstance(decay, L1Decay) else (0.0, size)
        return Weights(parameter._device, weight, grad, arrays, copy, l1, l2)

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Clear the gradients, so that the next backward pass does not add to them.

        Args:
            set_to_zero: Fill them with zeros, or if False drop them. A step passes over a parameter with no
                gradient, but momentum and weight decay still move one whose gradient is zero.
        """
        for parameter in self._parameters():
            if parameter._requires_grad:
                clear_grad(parameter, set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or fill them with zeros."""
        self.clear_grad(not set_to_none)

    # ---- The learning rate

    def get_lr(self) -> float:
        """The learning rate of the next step."""
        rate = self._learning_rate
        return rate() if isinstance(rate, LRScheduler) else rate

    def set_lr(self, value: float) -> None:
        """Change a learning rate that is no schedule."""
        if not isinstance(value, numbers.Real):
            raise TypeError(f"set_lr: value must be a float, got {value!r}")
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr: the learning rate is an LRScheduler; use set_lr_scheduler")
        self._learning_rate = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Follow a schedule from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: expected an LRScheduler, got {scheduler!r}")
        self._learning_rate = scheduler

    # ---- Checkpoints

    def state_dict(self) -> dict[str, Any]:
        """The state under Paddle's names, the masters and the schedule. The tensors are not copies."""
        checkpoint: dict[str, Any] = {}
        if len({parameter.name for parameter in self._states}) < len(self._states):
            raise ValueError(
                "state_dict: two parameters have the same name, so one's state would be lost; "
                "build all of an optimizer's layers inside one unique_name.guard()"
            )
        for parameter, state in self._states.items():
            state.write(checkpoint, self._has_master(parameter))
        if isinstance(self._learning_rate, LRScheduler):
            checkpoint["LR_Scheduler"] = self._learning_rate.state_dict()
        return checkpoint

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of what `state_dict` returned. If anything does not fit, nothing changes."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"set_state_dict: expected a dict, got {type(state_dict).__name__}")
        parameters = list(dict.fromkeys(self._parameters()))
        states = read_states(state_dict, parameters, self._slots(self._options))
        if isinstance(schedule := self._learning_rate, LRScheduler):
            if "LR_Scheduler" in state_dict:
                schedule.set_state_dict(state_dict["LR_Scheduler"])
            elif type(schedule).__name__ != "LambdaDecay":
                raise AssertionError(
                    "set_state_dict: the checkpoint has no LR_Scheduler; load it with a float learning rate, "
                    "then call set_lr_scheduler"
                )
        self._states = {state.parameter: state for state in states}

    load_state_dict = set_state_dict
