"""torch's cast policy: the settings of the `autocast` blocks that are open, and their casts of weights."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from minitensor._errors import warn
from minitensor.amp.policy import CASTABLE
from minitensor.core.basics import as_type
from minitensor.core.formats import Format, bfloat16, float16, float32
from minitensor.core.graph import is_leaf
from minitensor.core.mode import (
    CastPolicy,
    Mode,
    Plans,
    current_mode,
    enable_grad,
    process_policy,
    set_process_policy,
)
from minitensor.core.observers import notify
from minitensor.device import Device
from minitensor.ops.typing import Tensor

from .._dtypes import DType, dtype_of
from .._missing import torch_refuses
from ._lists import Rule, rules_of


class Setting(NamedTuple):
    enabled: bool
    dtype: DType


class _Copy(NamedTuple):
    half: Tensor
    weight: Tensor  # held, so that its id stays its own
    version: int


@dataclass(frozen=True)
class Autocast:
    """One setting for each kind of device. `beneath` decides whatever they do not: it is APEX's O1."""

    settings: Mapping[str, Setting] = field(default_factory=dict)
    cache_enabled: bool = True
    cache: dict[tuple[int, Format], _Copy] = field(default_factory=dict)  # one for all nested blocks
    beneath: CastPolicy | None = None
    in_block: bool = False  # if not, it is the process's policy, which a setter has made
    plans: Plans = field(default_factory=Plans, init=False, repr=False, compare=False)

    def setting(self, kind: str) -> Setting:
        return self.settings.get(kind) or Setting(False, dtype_of(bfloat16 if kind == "cpu" else float16))

    def input_formats(self, op: str, inputs: Sequence[Any], device: Device) -> Sequence[Format | None]:
        """The dtype to cast each input to, or None to leave it."""
        kind = device.profile.kind
        enabled, lower = self.setting(kind)
        name = op.replace(":", ".").rpartition(".")[2]
        rule = rules_of(kind).get(name) if enabled and op.startswith("torch.") else None
        if rule is None:
            return self.beneath.input_formats(op, inputs, device) if self.beneath else ()
        if rule is Rule.BANNED:
            raise RuntimeError(
                "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast. Drop "
                "the sigmoid, and use binary_cross_entropy_with_logits or BCEWithLogitsLoss."
            )
        formats = [x._format for x in inputs if eligible(x, kind)]
        target = {Rule.LOWER: lower._format, Rule.FLOAT16: float16}.get(rule, float32)
        if rule is Rule.PROMOTE:  # a bias follows the other three, and has no say
            target = _widest(name, lower._format, formats[:3] if name == "bilinear" else formats)
        if rule is Rule.FLOAT32_ONLY and any(each.is_narrow for each in formats):
            torch_refuses(
                "Low precision dtypes are not supported by this norm, even under autocast; use float()"
            )
        return [target if eligible(x, kind) else None for x in inputs]

    def cast(self, x: Tensor, dtype: Format) -> Tensor:
        """`x` in `dtype`. As in torch, a weight is cast once, and that copy serves the whole block."""
        weight = x._format is float32 and x._requires_grad and is_leaf(x)
        if not (weight and dtype.is_narrow and self.cache_enabled):
            return as_type(x, dtype)
        kept = self.cache.get((id(x), dtype))
        if kept is None:
            kept = self.cache[id(x), dtype] = _Copy(_lasting_cast(x, dtype), x, x._memory.version)
            return kept.half
        notify("on_cached_cast", x, kept.half)
        if kept.version != x._memory.version:
            warn(
                "a weight has changed inside an autocast block, which, as in torch, goes on using its old "
                "half copy. Step the optimizer outside the block, or pass cache_enabled=False."
            )
        return kept.half


def _widest(name: str, lower: Format, formats: Sequence[Format]) -> Format:
    """torch starts from autocast's dtype, and cannot combine that with the other half type."""
    first = next((each for each in formats if each is not lower), lower)
    if first.is_narrow and first is not lower and lower.is_narrow:
        torch_refuses(f"{name}: unexpected {first} input under autocast to {lower}")
    return first if lower.is_narrow and len(set(formats)) < 2 else float32


@enable_grad()
def _lasting_cast(weight: Tensor, dtype: Format) -> Tensor:
    half: Any = as_type(weight, dtype)
    half._node.release = lambda: None  # several graphs share it, so no one backward pass may free it
    return half


def in_force(mode: Mode | None = None) -> Autocast:
    """The open blocks' policy, or what the first block would start from."""
    policy = (mode or current_mode()).policy
    return policy if isinstance(policy, Autocast) else Autocast(beneath=policy)


def set_beneath(policy: CastPolicy | None) -> None:
    """Set what decides, on every thread, whatever autocast does not."""
    now = process_policy()
    set_process_policy(replace(now, beneath=policy) if isinstance(now, Autocast) else policy)


def eligible(x: Tensor, kind: str) -> bool:
    """Whether autocast for this kind of device may cast `x`."""
    return x._format in CASTABLE and x._device.profile.kind == kind


def map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    """`value`, with `function` applied to each tensor in it, however deep in lists, tuples and dicts."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        mapped = copy.copy(value)
        for key, item in value.items():
            mapped[key] = map_tensors(function, item)
        return mapped
    if isinstance(value, list | tuple):
        items = [map_tensors(function, item) for item in value]
        return getattr(value, "_make", type(value))(items)  # a named tuple has `_make`
    return value
