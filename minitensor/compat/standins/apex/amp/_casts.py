"""O1's casts. Upstream patches torch's functions for good; here they are the process's cast policy."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch._casting import cast_arguments, uncast
from torch.amp._lists import Rule
from torch.amp._policy import Autocast, in_force, map_tensors, set_beneath

from minitensor.core.basics import as_type
from minitensor.core.formats import Format, float16, float32
from minitensor.core.mode import Mode, Plans, switch
from minitensor.device import Device

from ._lists import CUDA_RULES, RULES

Function = Callable[..., Any]

_IN_PLACE = {f"{op.rpartition('.')[2]}_" for op in CUDA_RULES}
_queued: list[tuple[Any, str, Rule]] = []  # registrations that wait for O1 to begin
_replaced: dict[tuple[int, str], tuple[Any, Function]] = {}  # by those that took effect, with its owner


@dataclass(frozen=True)
class Casts:
    """The policy, which is also the handle that `init` returns."""

    verbose: bool = False
    allow_banned: bool = False
    user_cast_preferred: bool = False
    plans: Plans = field(default_factory=Plans, init=False, repr=False, compare=False)

    def input_formats(self, op: str, inputs: Sequence[Any], device: Device) -> Sequence[Format | None]:
        """The dtype to cast each input to, or None to leave it."""
        op = op.partition(":")[0]  # whichever variant it is
        rule = (CUDA_RULES if device.profile.kind == "gpu" else RULES).get(op.removesuffix("_"))
        if rule is None or device.profile.kind == "cpu":
            return ()
        return self.targets(rule, op.rpartition(".")[2], inputs)

    def targets(self, rule: Rule, name: str, inputs: Sequence[Any]) -> Sequence[Format | None]:
        """What one rule makes of the inputs of the function `name`."""
        target = self._target(rule, name, inputs)
        targets = [target if _castable(x) and x._format is not target else None for x in inputs]
        for x, dtype in zip(inputs, targets, strict=True) if self.verbose else ():
            if dtype is not None:
                print(f"{'Half->Float' if x._format is float16 else 'Float->Half'} ({name})")
        return targets

    def _target(self, rule: Rule, name: str, inputs: Sequence[Any]) -> Format | None:
        dtypes = {x._format for x in inputs if x._format.is_float}
        if rule is Rule.BANNED and float16 in dtypes and not self.allow_banned:
            raise NotImplementedError(
                "amp does not work out-of-the-box with `F.binary_cross_entropy` or `torch.nn.BCELoss` on "
                "float16. Drop the sigmoid, and use binary_cross_entropy_with_logits or BCEWithLogitsLoss."
            )
        if name in _IN_PLACE:
            if rule is Rule.FLOAT32 and inputs[0]._format is float16:
                raise NotImplementedError(f"Cannot call in-place function {name} with fp16 arguments.")
            return inputs[0]._format if rule is not Rule.FLOAT32 and _castable(inputs[0]) else None
        if rule is not Rule.PROMOTE:
            return float16 if rule is Rule.LOWER else float32
        if len(dtypes) > 1 and dtypes != {float16, float32} and name not in ("cat", "stack"):
            found = " and ".join(sorted(f"torch.{each}" for each in dtypes))
            raise NotImplementedError(f"{name}: O1 promotes only float16 with float32, got {found}")
        return float32 if dtypes == {float16, float32} else None

    def is_active(self) -> bool:
        """Whether these casts are being made."""
        return _active() is self

    def _deactivate(self) -> None:
        """End the casts, and give back the functions that registrations replaced."""
        set_beneath(None)
        while _replaced:
            (_, name), (owner, function) = _replaced.popitem()
            setattr(owner, name, function)


def _castable(x: Any) -> bool:
    return x._format.is_float and not x.is_cpu


def _active() -> Casts | None:
    policy = in_force().beneath
    return policy if isinstance(policy, Casts) else None


def init(
    enabled: bool = True,
    loss_scale: float | str = "dynamic",
    enable_caching: bool = True,
    verbose: bool = False,
    allow_banned: bool = False,
    user_cast_preferred: bool | None = None,
) -> Casts:
    """Begin O1's casts alone, on every thread, until the result's `_deactivate()`.

    `allow_banned` runs binary_cross_entropy in float32. `loss_scale` and `enable_caching` have no effect.
    """
    casts = Casts(verbose, allow_banned, bool(user_cast_preferred))
    set_beneath(casts if enabled else None)
    while enabled and _queued:
        owner, name, rule = _queued.pop(0)
        _, function = _replaced.setdefault((id(owner), name), (owner, getattr(owner, name)))
        setattr(owner, name, _wrapped(rule, function, _listed_as(owner, name)))
    return casts


def forget_everything() -> None:
    """End the casts, and drop every registration."""
    _queued.clear()
    Casts()._deactivate()


def set_aside() -> Callable[[], None]:
    """Keep the registrations so far out of the reach of `forget_everything`. Return what brings them back."""
    queued, replaced = list(_queued), dict(_replaced)
    _replaced.clear()

    def bring_back() -> None:
        _queued[:] = queued
        _replaced.update(replaced)

    return bring_back


class disable_casts(switch):
    """Make none of O1's casts inside this `with` block or decorated function, on this thread."""

    def __init__(self) -> None:
        super().__init__()

    def _over(self, outer: Mode, changes: dict[str, Any]) -> Mode:
        policy = replace(outer.policy, beneath=None) if isinstance(outer.policy, Autocast) else None
        return super()._over(outer, {"policy": policy})


# ---- The user's own functions


def _listed_as(owner: Any, name: str) -> str | None:
    """The name under which O1's lists have this function, if they do."""
    listed = f"functional.{name}" if owner is torch.nn.functional else name
    return (
        listed if owner in (torch, torch.Tensor, torch.nn.functional) and f"torch.{listed}" in RULES else None
    )


def _wrapped(rule: Rule, function: Function, listed_as: str | None = None) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (casts := _active()) is None:
            return function(*args, **kwargs)
        values = [*args, *kwargs.values()]
        with uncast:
            if listed_as and not casts.user_cast_preferred:
                values = cast_arguments(casts, listed_as, values)  # as upstream: a round trip, which may lose
            values = _cast_by(casts, rule, getattr(function, "__name__", "function"), values)
        with disable_casts() if listed_as else contextlib.nullcontext():
            return function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))

    return call


def _cast_by(casts: Casts, rule: Rule, name: str, values: list[Any]) -> list[Any]:
    tensors: list[Any] = []
    map_tensors(tensors.append, values)
    targets = iter(casts.targets(rule, name, tensors))
    return map_tensors(lambda x: as_type(x, next(targets) or x._format), values) if tensors else values


def half_function(fn: Function) -> Function:
    """Under O1, cast the function's tensor arguments to float16."""
    return _wrapped(Rule.LOWER, fn)


def float_function(fn: Function) -> Function:
    """Under O1, cast the function's tensor arguments to float32."""
    return _wrapped(Rule.FLOAT32, fn)


def promote_function(fn: Function) -> Function:
    """Under O1, cast the function's tensor arguments to float32 if only some are float16."""
    return _wrapped(Rule.PROMOTE, fn)


def _register(module: Any, name: str, rule: Rule) -> None:
    if not hasattr(module, name):
        raise ValueError(f"No function named {name} in module {getattr(module, '__name__', module)}.")
    _queued.append((module, name, rule))


def register_half_function(module: Any, name: str) -> None:
    """Have the next `initialize` at O1 make `module.name` a `half_function`."""
    _register(module, name, Rule.LOWER)


def register_float_function(module: Any, name: str) -> None:
    """Have the next `initialize` at O1 make `module.name` a `float_function`."""
    _register(module, name, Rule.FLOAT32)


def register_promote_function(module: Any, name: str) -> None:
    """Have the next `initialize` at O1 make `module.name` a `promote_function`."""
    _register(module, name, Rule.PROMOTE)
