"""The base of Paddle's optimizers: parameter groups, the learning rate and checkpoints."""

import copy
import numbers
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Tensor
from minitensor.core.mutation import clear_grad
from minitensor.core.observers import notify
from minitensor.ops.annotations import CheckedInit
from minitensor.ops.arguments import check_tensor, number
from minitensor.regularizer import WeightDecayRegularizer

from ._checkpoints import read_states
from ._state import MASTER
from ._stepping import Pairs, Stepping
from .lr import LambdaDecay, LRScheduler
from .lr._scheduler import load_schedule

Group = dict[str, Any]
Parameters = Iterable[Tensor] | Iterable[Group] | None
Decay = float | Tensor | WeightDecayRegularizer | None

_RANGES = dict.fromkeys(["beta1", "beta2"], 1.0) | dict.fromkeys(["epsilon", "rho", "momentum"], float("inf"))


def _attribute(option: str) -> str:
    """Where Paddle's optimizers keep an option, and so where trainers read and write it."""
    return option if option == "initial_accumulator_value" else f"_{option}"


class Optimizer(Stepping, CheckedInit):
    """Updates parameters from their gradients: first `grad_clip`, then `weight_decay`, then the rule.

    In each optimizer's equations, `p` is a parameter, `g` its gradient and `lr` the learning rate. State
    such as a running mean starts at 0. The optimizers share these arguments:

    Args:
        learning_rate: A float, or a schedule from `optimizer.lr`.
        parameters: Tensors, or groups: dicts with "params" and any options that differ for them.
            As in Paddle, a group's "learning_rate" multiplies the optimizer's.
        weight_decay: A float adds `weight_decay * p` to the gradient, as `L2Decay` does; or give an
            `L1Decay`. A parameter's own regularizer wins. As in Paddle, a group overwrites that with its
            own "weight_decay", in which None stands for the optimizer's.
        grad_clip: One of `nn.ClipGradBy...`, applied to each group on its own.
        multi_precision: Keep a float32 copy of each half parameter, its master, in which updates too small
            for a half add up. `amp.decorate` turns this on, even for an optimizer without the argument.
        name: Goes into the keys of `state_dict()`.

    >>> a, b = nn.Parameter(paddle.ones([1])), nn.Parameter(paddle.ones([1]))
    >>> optimizer = paddle.optimizer.SGD(0.5, [{"params": [a]}, {"params": [b], "learning_rate": 0.5}])
    >>> (a + b).backward()
    >>> optimizer.step()
    >>> a.item(), b.item()  # 1 - 0.5, and 1 - 0.5 * 0.5
    (0.5, 0.75)
    """

    _default_dict: Group = {}  # noqa: RUF012 (each subclass sets its own: the options that a group may change)
    _reads_main_grad = True

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        notify("on_optimizer")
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
        self._rate_in_use: Any = None
        options = self._checked({"weight_decay": weight_decay, "grad_clip": grad_clip} | self._default_dict)
        if grad_clip is not None and not hasattr(grad_clip, "_dygraph_clip"):
            warn("Paddle takes as grad_clip only an nn.ClipGradBy... or a subclass of one", UpstreamWarning)
        self.regularization = self._as_regularizer(weight_decay, int, float)
        self._update_param_group({"params": None})
        self._group_defaults = {"weight_decay": self.regularization, "grad_clip": grad_clip}
        if "weight_decay" in self._default_dict:  # AdamW's groups have every option filled in
            self._group_defaults = options

        self._parameter_list: list[Any] = list(parameters)
        if not self._parameter_list:
            raise ValueError(f"{self._kind}: parameters is empty; pass those of a model that has some")
        self._grouped = isinstance(self._parameter_list[0], dict)
        self._param_groups: list[Any] = [] if self._grouped else self._parameter_list
        self._seen_by_groups: dict[str, Any] = {}
        for group in self._parameter_list if self._grouped else ():
            self._add_param_group(group)
        self._check_parameters(self._parameters())

    def _checked(self, options: Group) -> Group:
        for key, limit in _RANGES.items():
            if key in options and not 0 <= number(options[key]) < limit:
                raise ValueError(f"{self._kind}: {key} must be in [0, {limit:g}), got {options[key]!r}")
        if options.get("rho", 0) > 1:  # the mean of squares would turn negative
            raise ValueError(f"{self._kind}: rho must be at most 1, got {options['rho']!r}")
        decay = options["weight_decay"]
        if not (isinstance(decay, numbers.Real | Tensor | None) or callable(decay)):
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
        if len(set(parameters)) < len(parameters):
            message = "a parameter is listed twice. It is updated once here, but twice in Paddle."
            self._warn_once("twice", message, UpstreamWarning)

    # ---- Groups

    def _add_param_group(self, param_group: Group) -> None:
        if not self._grouped:
            raise TypeError(f"{self._kind}: to add a group, give the first parameters as a group too")
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise AssertionError(f"{self._kind}: every parameter group must be a dict that has 'params'")
        params = param_group["params"]
        if isinstance(params, set):
            raise TypeError(f"{self._kind}: a group's params must have an order; pass a list, not a set")
        params = [params] if isinstance(params, Tensor) else list(params)
        self._check_parameters(params)
        first_is_odd = not self._param_groups and (not params or isinstance(param_group["params"], Iterator))
        if first_is_odd or not all(hasattr(each, "optimize_attr") for each in params):
            message = "Paddle needs Parameters in groups, and a list of one or more in the first"
            self._warn_once("params", message, UpstreamWarning)
        if not set(params).isdisjoint(self._parameters()):
            raise ValueError(f"{self._kind}: some parameters appear in more than one parameter group")
        if not isinstance(share := param_group.get("learning_rate", 1.0), numbers.Real | Tensor):
            raise TypeError(
                f"{self._kind}: a group's learning_rate multiplies the optimizer's, so it must be a number, "
                f"got {share!r}"
            )
        known = dict.fromkeys(["params", "learning_rate", *self._group_defaults, *self._default_dict])
        if not self._overridden and (unknown := [key for key in param_group if key not in (*known, "name")]):
            warn(f"{self._kind}: a group's {unknown[0]!r} has no effect; its options are {', '.join(known)}")
        group = self._group_defaults | param_group | {"params": params}
        self._checked(self._default_dict | group)
        self._param_groups.append(group)
        for parameter in params:
            vars(parameter).setdefault("optimize_attr", {})["learning_rate"] = share
            if "weight_decay" not in self._default_dict:
                parameter.regularizer = self._as_regularizer(group["weight_decay"], float)
        self._seen_by_groups = self._unread_by_groups() | self._seen_by_groups

    def _update_param_group(self, parameters: Group) -> Any:
        """Make a group's options the optimizer's, and return its "params"."""
        for option, default in self._default_dict.items():
            setattr(self, _attribute(option), parameters.get(option, default))
        return parameters["params"]

    def _unread_by_groups(self) -> dict[str, Any]:
        """What Paddle does not read again once the groups are made, so that a write to it is lost."""
        values = {
            name: getattr(self, name, None) for name in map(_attribute, ["grad_clip", *self._default_dict])
        }
        for index, group in enumerate(self._param_groups):
            for key in {"learning_rate", "lr", "weight_decay"} - self._default_dict.keys():
                values[f"_param_groups[{index}][{key!r}]"] = group.get(key)
        return values

    def _warn_of_lost_writes(self) -> None:
        for name, value in () if self._overridden else self._unread_by_groups().items():
            before = self._seen_by_groups.get(name, value)
            if value is not before and not (isinstance(value, float) and value == before):
                self._warn_once(
                    name,
                    f"as in Paddle, writing to {name} has no effect with groups. Write an option to each "
                    'group, a rate to a parameter\'s optimize_attr["learning_rate"], and weight decay to its '
                    "regularizer.",
                )

    def _parameters(self) -> list[Tensor]:
        if self._grouped:
            return [parameter for group in self._param_groups for parameter in group["params"]]
        return self._parameter_list

    # ---- Stepping

    def step(self) -> None:
        """Update every trainable parameter that has a gradient."""
        if self._grouped:
            self._step_groups(self._param_groups)
        else:
            listed = self._param_groups if self._reads_main_grad else self._parameter_list
            self._check_rate()
            self._apply_optimize(None, None, self._gradients(listed, self._reads_main_grad))

    def _step_groups(self, groups: list[Group]) -> None:
        self._check_rate()
        self._warn_of_lost_writes()
        for index, group in enumerate(groups):
            self._apply_optimize(None, None, group | {"params": self._gradients(group["params"])}, index)
        self._seen_by_groups = self._unread_by_groups()

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Collection[Tensor] | None = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], Pairs]:
        """`step`, for `parameters` instead if given. Return `[]` and the (parameter, gradient) pairs.

        As in Paddle's dynamic graph, it does not run backward, and the other arguments have no effect.
        """
        check_tensor("minimize: loss", loss)
        wanted = list(parameters or ()) or self._parameters()
        self._check_parameters(wanted)
        pairs = self._gradients(wanted)
        if self._grouped:
            message = "in Paddle, minimize fails on parameter groups, or ignores their options; use step"
            self._warn_once("minimize", message, UpstreamWarning)
            chosen, own = set(wanted), set(self._parameters())
            groups = [g | {"params": [p for p in g["params"] if p in chosen]} for g in self._param_groups]
            self._step_groups(
                [*groups, self._group_defaults | {"params": [p for p in wanted if p not in own]}]
            )
        else:
            self._check_rate()
            self._apply_optimize(loss, startup_program, pairs)
        return [], pairs

    def _gradients(self, parameters: list[Any], main_grad: bool = False) -> Pairs:
        """Mixed-precision trainers keep a float32 gradient in `main_grad`, which only some steps read."""
        grads = {p: p._grad for p in parameters if p._requires_grad}  # a shared weight is updated once
        for parameter in grads:
            if "main_grad" in parameter.__dict__ and parameter.main_grad is not None:
                if main_grad:
                    check_tensor("main_grad", parameter.main_grad)
                    grads[parameter] = parameter.main_grad
                else:
                    message = (
                        "as in Paddle, main_grad is not read by Adam, AdamW, groups or minimize; set grad"
                    )
                    self._warn_once("main_grad", message)
        return [pair for pair in grads.items() if pair[1] is not None]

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

    def _check_rate(self) -> None:
        before, self._rate_in_use = self._rate_in_use, self._learning_rate
        if before not in (None, self._learning_rate) and type(self._learning_rate) is float:
            message = "Paddle's steps ignore a float written to _learning_rate after the first; use set_lr"
            self._warn_once("rate", message, UpstreamWarning)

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
        self._learning_rate = self._rate_in_use = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Follow a schedule from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: expected an LRScheduler, got {scheduler!r}")
        self._learning_rate = scheduler

    # ---- Checkpoints

    def state_dict(self) -> dict[str, Any]:
        """The state under Paddle's names, the masters and the schedule. The tensors are not copies."""
        checkpoint: dict[str, Any] = {}
        states = [state for state in self._states.values() if state.slots or state.master is not None]
        if len({state.parameter.name for state in states}) < len(states):
            raise ValueError(
                "state_dict: two parameters have the same name, so one's state would be lost; "
                "build all of an optimizer's layers inside one unique_name.guard()"
            )
        masters = {}
        for state in states:
            if self._multi_precision and not self._has_master(state.parameter):
                state = copy.copy(state)
                state.master = None  # a checkpoint may have brought one for a layer that stays float32 here
            elif self._multi_precision or state.master is not None:
                masters[state.parameter.name] = state.named(MASTER)
            checkpoint |= {state.key(slot): state.named(slot) for slot in state.slots}
        if masters:
            checkpoint["master_weights"] = masters
        if isinstance(self._learning_rate, LRScheduler):
            checkpoint["LR_Scheduler"] = self._learning_rate.state_dict()
        return checkpoint

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of what `state_dict` returned. If anything does not fit, nothing changes."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"set_state_dict: expected a dict, got {type(state_dict).__name__}")
        schedule, saved = self._learning_rate, state_dict.get("LR_Scheduler")
        if saved is None and isinstance(schedule, LRScheduler) and not isinstance(schedule, LambdaDecay):
            raise AssertionError(
                "set_state_dict: the checkpoint has no LR_Scheduler; load it with a float learning rate, "
                "then call set_lr_scheduler"
            )
        own_slots = self.type == "optimizer" or self._overridden & {
            "_create_accumulators",
            "_add_moments_pows",
        }
        slots = None if own_slots else self._slot_names
        states = read_states(state_dict, self._states, self._parameters(), self._new_state, slots)
        for parameter, old in self._states.items():  # slots that a step has used have their names already
            for slot in old.slots.keys() - {slot for slot, key in old.loaded.items() if key}:
                self._compare_keys(states[parameter].loaded[slot], old.key(slot))
                states[parameter].loaded[slot] = ""
        load_schedule(schedule if isinstance(schedule, LRScheduler) else None, saved)
        self._states.update(states)

    load_state_dict = set_state_dict
