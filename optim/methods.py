"""From torch-style options to an update rule, and to the state that it needs.

Each class here is half of an optimizer. The other half picks the arrays: one parameter at a time in
`torch.optim`, and flat buffers in the fused optimizers. `t` is the number of the step, from 1.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minitensor._errors import UpstreamWarning, listed, warn
from minitensor.core.formats import float16
from minitensor.core.observers import notify
from minitensor.core.rounding import Array, ignore_float_errors, round_to, widen
from minitensor.core.summation import total
from minitensor.core.tensor import describe
from minitensor.ops.arguments import number
from minitensor.ops.typing import Tensor

from .groups import Group, GroupedOptimizer, State, required
from .lr import LRScheduler
from .rules import Averaging, Deltas, Descent, Moments, Peaks, RootMeanSquare, Signs
from .update import Weights, adam_direction, lamb_step, step


class Slot(NamedTuple):
    """One kind of state, such as Adam's first moment."""

    name: str
    start: float = 0.0


Slots = list[Slot | None]  # in the order of the rule's arguments, with None for one that is not kept

_SQUARES = "max_exp_avg_sq", "exp_avg_sq", "square_avg", "sum", "exp_inf"  # states that a step divides by
_NOT_NEGATIVE = {"lr": "learning rate", "eps": "epsilon value", "e": "epsilon value"} | {
    name: f"{name} value"
    for name in (
        "momentum",
        "alpha",
        "weight_decay",
        "lr_decay",
        "momentum_decay",
        "initial_accumulator_value",
    )
}

# Options that torch fills in when it loads, and those that tell one kind of optimizer from another.
_MAY_BE_ABSENT = {
    "amsgrad", "capturable", "centered", "decoupled_weight_decay", "differentiable", "foreach", "fused",
    "maximize", "nesterov",
}  # fmt: skip
_TELLING = {"alpha", "b1", "betas", "dampening", "etas", "lambd", "lr_decay", "rho"}
_BY_OPTION = {"max_exp_avg_sq", "momentum_buffer", "grad_avg"}  # state that a script can turn on midway


def check_options(options: Group, *unchecked: str) -> Group:
    """Return a constructor's options, if each is in its range."""
    for name, label in _NOT_NEGATIVE.items():
        value = options.get(name, required)
        if name not in unchecked and value is not required and not isinstance(value, LRScheduler):
            _require(_number(name, value) >= 0, label, value, "0 or more")
    betas = options.get("betas", (0, 0))
    _require(hasattr(betas, "__len__") and len(betas) == 2, "betas", betas, "a pair, such as (0.9, 0.999)")
    for index, beta in enumerate(betas):
        _require(
            0 <= _number("each of betas", beta) < 1, f"beta parameter at index {index}", beta, "in [0, 1)"
        )
    for name in options.keys() & {"b1", "b2"}:
        _require(0 <= options[name] < 1, f"{name} parameter", options[name], "in [0, 1)")
    _require(0 <= options.get("rho", 0) <= 1, "rho value", options.get("rho"), "in [0, 1]")
    shrink, grow = options.get("etas", (0.5, 2))
    _require(0 < shrink < 1 < grow, "eta values", f"{shrink}, {grow}", "one in (0, 1) and one above 1")
    if "schedule" in options:
        schedule, warmup = options["schedule"], options["warmup"]
        _require(schedule in _AFTER_WARMUP, "schedule parameter", schedule, " or ".join(_AFTER_WARMUP))
        _require(0 <= warmup < 1 or warmup == -1, "warmup", warmup, "in [0, 1) or -1")
    if (
        options.get("nesterov")
        and "momentum" in options
        and (options["momentum"] <= 0 or options["dampening"])
    ):
        raise ValueError("Nesterov momentum requires a momentum and zero dampening")
    return options


def _number(name: str, value: Any) -> float:
    try:
        return number(value)
    except TypeError:
        advice = "; convert text with float()" if isinstance(value, str) else ""  # YAML reads 1e-3 as text
        raise TypeError(f"the optimizer's {name} must be a number, got {describe(value)}{advice}") from None


def _require(holds: bool, label: str, value: Any, wanted: str) -> None:
    if not holds:
        raise ValueError(f"Invalid {label}: {value}; it must be {wanted}")


class Method(GroupedOptimizer):
    """An optimizer with one of the built-in rules."""

    _counts_steps = True  # whether each parameter's state has a "step"
    _numbers: tuple[str, ...] = ()  # what else it has that is a single number
    _elementwise = True  # if not, the rule must see each parameter on its own, in its own shape

    def _state_slots(self, group: Group) -> Slots:
        raise NotImplementedError

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        raise NotImplementedError

    def _advance_numbers(self, group: Group, t: int, state: State) -> tuple[Group, dict[str, float]]:
        """For a rule whose state has single numbers: what it is to read as options, and their new values."""
        return group, {}

    def _ready_state(self, parameter: Tensor, group: Group, slots: Slots) -> tuple[State, int]:
        """The parameter's state, with anything missing made, and the number of steps that it has seen."""
        if not self._counts_steps and not any(slots):
            return {}, 0
        state, fresh = self.state[parameter], False
        if self._counts_steps:
            state.setdefault("step", 0)
        for name in self._numbers:
            state.setdefault(name, 1.0)
        for slot in filter(None, slots):
            if state.get(slot.name) is None:
                start = round_to(np.full(parameter._array.shape, float(slot.start)), parameter._format)
                state[slot.name], fresh = parameter._like(start), True
            elif not _alike(state[slot.name], parameter):
                raise RuntimeError(
                    f"step: a parameter is {describe(parameter)} on {parameter._device}, but not so its "
                    f"{slot.name}. After moving or casting a model, call "
                    "optimizer.load_state_dict(optimizer.state_dict()); after resizing, make a new optimizer."
                )
        if fresh and (message := self._lost_eps(parameter, group)):
            warn(message, UpstreamWarning)
        return state, int(number(state["step"])) if self._counts_steps else int(not fresh)

    def _lost_eps(self, parameter: Tensor, group: Group) -> str | None:
        """What to say if upstream, which steps in the parameter's dtype unless `fused`, has an eps of 0."""
        if parameter._format is not float16 or not 0 < group.get("eps", 0) < 2**-25 or group.get("fused"):
            return None
        return (
            f"{type(self).__name__}: eps={group['eps']} is 0 in float16. Here a step is computed in "
            "float32, but upstream a small gradient gives inf or NaN. Use float32, or a larger eps."
        )

    def _report_averted(self) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                if message := self._lost_eps(parameter, group):
                    state = self.state.get(parameter, {})
                    squares = next((state[name] for name in _SQUARES if name in state), None)
                    if squares is not None and not squares._array.all():
                        notify("on_averted", f"{type(self).__name__.lower()}_", parameter, message)

    def _check_loaded_group(self, saved: Group) -> None:
        missing = [name for name in self.defaults if name not in saved and name not in _MAY_BE_ABSENT]
        if missing and (
            foreign := [name for name in saved if name in _TELLING and name not in self.defaults]
        ):
            raise ValueError(
                f"load_state_dict: {type(self).__name__} needs the option {missing[0]!r}, but the saved "
                f"group has {foreign[0]!r} instead; was it saved by another kind of optimizer?"
            )
        if missing:
            warn(
                f"load_state_dict: a saved group has no {listed(missing)}. {type(self).__name__} keeps its "
                "own here, but upstream its next step can fail.",
                UpstreamWarning,
            )

    def _check_loaded_state(self, parameter: Tensor, state: State, group: Group) -> None:
        names = [slot.name for slot in self._state_slots(group) if slot]
        needed = [name for name in names if name not in _BY_OPTION] + ["step"] * self._counts_steps
        needed += self._numbers
        if state and (missing := [name for name in needed if state.get(name) is None]):
            raise ValueError(
                f"load_state_dict: {type(self).__name__} needs {missing[0]}, but the state has "
                f"{', '.join(state)}; was it saved by another kind of optimizer?"
            )
        if state and (missing := [name for name in names if name not in state]):
            warn(f"load_state_dict: a parameter's state has no {listed(missing)}, which starts afresh")
        for name in names:
            if state.get(name) is not None and not _alike(state[name], parameter):
                raise ValueError(
                    f"load_state_dict: {name} is {describe(state[name]):.80}, but its parameter is "
                    f"{describe(parameter)}; give the optimizer the parameters in the order of the saved one"
                )


def _alike(value: Any, parameter: Tensor) -> bool:
    return (
        isinstance(value, Tensor)
        and value._device is parameter._device
        and value._array.dtype == parameter._array.dtype
        and value._array.shape == parameter._array.shape
    )


def _with_l2(group: Group, it: Weights) -> Weights:
    return it._replace(l2=number(group["weight_decay"]))


class SGD(Method):
    _counts_steps = False

    def _state_slots(self, group: Group) -> Slots:
        return [Slot("momentum_buffer")] if group["momentum"] else []

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        gain = 1 - group["dampening"] if t > 1 and group["momentum"] else 1.0  # the first goes in whole
        rule = Descent(number(group["lr"]), group["momentum"], gain, nesterov=group["nesterov"])
        step(rule, _with_l2(group, it))


class _TwoMoments(Method):
    def _state_slots(self, group: Group) -> Slots:
        return [Slot("exp_avg"), Slot("exp_avg_sq"), Slot("max_exp_avg_sq") if group.get("amsgrad") else None]


def _moments(rate: float, betas: Any, epsilon: float) -> Moments:
    beta1, beta2 = map(number, betas)
    return Moments(rate, beta1, 1 - beta1, beta2, 1 - beta2, epsilon)


def _unbiased(rule: Moments, t: int) -> Moments:
    return rule._replace(rate=rule.rate / (1 - rule.beta1**t), correction=1 / math.sqrt(1 - rule.beta2**t))


def _decayed(group: Group, rule: Moments, it: Weights, decoupled: bool = False) -> tuple[Moments, Weights]:
    """Weight decay, as a part of the gradient or, if it is decoupled, apart from it."""
    if not (decoupled or group.get("decoupled_weight_decay")):
        return rule, _with_l2(group, it)
    return rule._replace(keep=1 - number(group["lr"]) * number(group["weight_decay"])), it


class Adam(_TwoMoments):
    _always_decoupled = False

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        rule = _moments(number(group["lr"]), group["betas"], group["eps"])
        rule = _unbiased(rule, t) if group.get("bias_correction", True) else rule
        rule = rule._replace(amsgrad=group.get("amsgrad", False))
        step(*_decayed(group, rule, it, self._always_decoupled))


class AdamW(Adam):
    _always_decoupled = True


class NAdam(_TwoMoments):
    _numbers = ("mu_product",)

    def _momentum(self, group: Group, t: int) -> float:
        return number(group["betas"][0]) * (1 - 0.96 ** (t * group["momentum_decay"]) / 2)

    def _advance_numbers(self, group: Group, t: int, state: State) -> tuple[Group, dict[str, float]]:
        numbers = {"mu_product": number(state["mu_product"]) * self._momentum(group, t)}
        return group | numbers, numbers

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        now, then, product = self._momentum(group, t), self._momentum(group, t + 1), group["mu_product"]
        rule = _moments(number(group["lr"]), group["betas"], group["eps"])
        rule = rule._replace(mean_share=then / (1 - product * then), grad_share=(1 - now) / (1 - product))
        step(*_decayed(group, rule._replace(correction=_unbiased(rule, t).correction), it))


class RAdam(_TwoMoments):
    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        rule = _unbiased(_moments(number(group["lr"]), group["betas"], group["eps"]), t)
        most = 2 / rule.gain2 - 1  # the length of the plain average that the second moment comes to be like
        length = most - 2 * t * rule.beta2**t / (1 - rule.beta2**t)
        if length > 5:
            trust = math.sqrt((length - 4) * (length - 2) * most / ((most - 4) * (most - 2) * length))
            rule = rule._replace(rate=rule.rate * trust / rule.correction, correction=1.0)
        else:  # too few gradients to know their spread, so divide by 1
            rule = rule._replace(correction=0.0, epsilon=1.0)
        step(*_decayed(group, rule, it))


class Adamax(Method):
    def _state_slots(self, group: Group) -> Slots:
        return [Slot("exp_avg"), Slot("exp_inf")]

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        beta1, beta2 = map(number, group["betas"])
        rule = Peaks(number(group["lr"]) / (1 - beta1**t), beta1, 1 - beta1, beta2, group["eps"])
        step(rule, _with_l2(group, it))


_AFTER_WARMUP: dict[str, Callable[[float, float], float]] = {  # from the share of training that is done
    "warmup_cosine": lambda done, warmup: (1 + math.cos(math.pi * done)) / 2,
    "warmup_constant": lambda done, warmup: 1.0,
    "warmup_linear": lambda done, warmup: max((done - 1) / (warmup - 1), 0.0),
    "warmup_poly": lambda done, warmup: math.sqrt(max(1 - done, 0.0)),
}


def bert_factor(schedule: str, done: float, warmup: float = 0.002) -> float:
    """The share of its learning rate that BertAdam uses, once this share of training is done."""
    return done / warmup if done < warmup else _AFTER_WARMUP[schedule](done, warmup)


def bert_step(rate: float, betas: Any, epsilon: float, decay: float, it: Weights) -> None:
    """AdamW's step, without the correction of bias."""
    step(_moments(rate, betas, epsilon)._replace(keep=1 - rate * decay), it)


class BertAdam(_TwoMoments):
    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        rate = number(group["lr"])
        if group["t_total"] != -1:
            rate *= bert_factor(group["schedule"], (t - 1) / group["t_total"], group["warmup"])
        bert_step(rate, (group["b1"], group["b2"]), group["e"], group["weight_decay"], it)


class Lamb(_TwoMoments):
    _elementwise = False
    adam: bool

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        def adapted(weight_norm: float, step_norm: float) -> float:
            trust = min(weight_norm, 10) / step_norm if weight_norm and step_norm and not self.adam else 1.0
            return number(group["lr"]) * trust

        lamb_step(_moments(1.0, group["betas"], group["eps"]), it, group["weight_decay"], adapted)


class AdamP(_TwoMoments):
    _elementwise = False

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        rule = _unbiased(_moments(1.0, group["betas"], group["eps"]), t)
        if group["nesterov"]:
            rule = rule._replace(mean_share=rule.beta1, grad_share=rule.gain1)
        direction = adam_direction(rule, it, 0.0)
        projected = _project(direction, it, group["delta"], group["eps"])
        decay = group["weight_decay"] * (group["wd_ratio"] if projected else 1.0)
        step(Descent(number(group["lr"]), decay=decay), Weights(it.device, it.weight, direction))


@ignore_float_errors
def _project(direction: Array, it: Weights, delta: float, epsilon: float) -> bool:
    """If the weight's scale seems not to matter, take the part along it off `direction`, and say so.

    A weight that feeds a normalization is like that: its gradient is at right angles to it, in each row
    or as a whole. Steps along it would only make it grow, which slows all later learning.
    """

    def dot(a: Array, b: Array) -> Array:
        return total(a * b, (1,), keepdims=True)

    for rows in (len(direction), 1) if direction.ndim > 1 and direction.size else ():
        w, g, u = (widen(a).astype(np.float64).reshape(rows, -1) for a in (it.weight, it.grad, direction))
        unit = w / (np.sqrt(dot(w, w)) + epsilon)
        cosines = np.abs(dot(g, unit)) / (np.sqrt(dot(g, g)) + epsilon)
        if cosines.max() < delta / math.sqrt(w.shape[1]):
            direction[...] = (u - unit * dot(unit, u)).reshape(direction.shape)
            return True
    return False


class RMSprop(Method):
    _first_square = 0.0

    def _state_slots(self, group: Group) -> Slots:
        return [
            Slot("square_avg", self._first_square),
            Slot("momentum_buffer") if group["momentum"] > 0 else None,
            Slot("grad_avg") if group["centered"] else None,
        ]

    def _averages(self, group: Group) -> RootMeanSquare:
        return RootMeanSquare(group["alpha"], 1 - group["alpha"], group["momentum"], group["centered"])

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        rule = self._averages(group)._replace(outer_epsilon=group["eps"], outer_rate=number(group["lr"]))
        step(rule, _with_l2(group, it))


class RMSpropTF(RMSprop):
    _first_square = 1.0

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        rate = number(group["lr"])
        inner, outer = (rate, 1.0) if group["lr_in_momentum"] else (1.0, rate)
        rule = self._averages(group)._replace(inner_epsilon=group["eps"], inner_rate=inner, outer_rate=outer)
        if group["decoupled_decay"]:
            step(rule._replace(keep=1 - group["weight_decay"]), it)
        else:
            step(rule, _with_l2(group, it))


class Adagrad(Method):
    def _state_slots(self, group: Group) -> Slots:
        return [Slot("sum", group["initial_accumulator_value"])]

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        rate = number(group["lr"]) / (1 + (t - 1) * group["lr_decay"])
        step(RootMeanSquare(1.0, 1.0, outer_epsilon=group["eps"], inner_rate=rate), _with_l2(group, it))


class Adadelta(Method):
    def _state_slots(self, group: Group) -> Slots:
        return [Slot("square_avg"), Slot("acc_delta")]

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        step(Deltas(number(group["lr"]), group["rho"], 1 - group["rho"], group["eps"]), _with_l2(group, it))


class ASGD(Method):
    _numbers = "eta", "mu"

    def _state_slots(self, group: Group) -> Slots:
        return [Slot("ax")]

    def _advance_numbers(self, group: Group, t: int, state: State) -> tuple[Group, dict[str, float]]:
        rate = number(group["lr"])
        now = {"eta": number(state["eta"]) if t > 1 else rate, "mu": number(state["mu"])}
        eta = rate / (1 + group["lambd"] * rate * t) ** group["alpha"]
        return group | now, {"eta": eta, "mu": 1 / max(1, t - group["t0"])}

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        rate, share = group["eta"], group["mu"]
        step(Averaging(rate, 1 - group["lambd"] * rate, share, 1 - share), _with_l2(group, it))


class Rprop(Method):
    def _state_slots(self, group: Group) -> Slots:
        return [Slot("prev"), Slot("step_size", number(group["lr"]))]

    def _apply_rule(self, group: Group, t: int, it: Weights) -> None:
        step(Signs(*group["etas"], *group["step_sizes"]), it)
