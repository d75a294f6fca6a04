"""What the dispatcher decides before an op runs. It depends on no tensor's values, so it is decided once."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from minitensor.device import Device

from .dialect import FLOAT8_OPS, engine_error
from .formats import Format, as_format, float32
from .mode import CastPolicy
from .promotion import any_floats
from .rounding import Array
from .tensor import TENSOR_CLASSES, Operand, Tensor

if TYPE_CHECKING:
    from .op import Op

_MOST_INPUTS = 8  # a list that grows from call to call must not fill the cache
_plans_without_policy: dict[Any, "Plan"] = {}


class Plan(NamedTuple):
    """How one op runs on inputs of certain formats and devices, under one cast policy."""

    casts: Sequence[tuple[int, Callable[..., Tensor]]]  # positions, each with the call that casts that input
    device: Device
    format: Format  # of the first tensor, and so of the result
    wrap: Callable[[Array], Tensor]  # makes a result a tensor of that one's dialect
    tensors: Sequence[int]  # the positions of the inputs that are tensors
    widened: Sequence[int]  # and of those that the rule gets in their compute format
    narrowed_to: Format | None  # what the matrix unit makes of float32, if it has no such path
    settings: dict[str, Any]  # what the rule asks of the device
    varying_ops: Collection[str]
    clamped: Collection[Format]  # see `Dialect.clamped`


def plan_for(op: "Op", inputs: Sequence[Operand], policy: CastPolicy | None) -> tuple[Plan, list[Any]]:
    """The plan for a call, and its inputs with arrays in place of tensors."""
    signature: list[Any] = [op]
    arrays: list[Any] = [*inputs]
    for i, x in enumerate(arrays):
        if type(x) in TENSOR_CLASSES:
            arrays[i] = array = x._array
            signature += type(x), array.dtype, not array.ndim, x._device
        else:
            signature += (type(x),)
    plans, key = _plans_without_policy if policy is None else policy.plans, tuple(signature)
    if key in plans:
        return plans[key], arrays
    plan = _make_plan(op, inputs, policy)
    if len(inputs) <= _MOST_INPUTS:
        plans[key] = plan
    return plan, arrays


def _make_plan(op: "Op", inputs: Sequence[Operand], policy: CastPolicy | None) -> Plan:
    from .basics import implicit_cast  # an op, so it stands on the dispatcher

    tensors = {i: x for i, x in enumerate(inputs) if isinstance(x, Tensor)}
    if not tensors:
        raise engine_error(TypeError, "expected a Tensor; ", "make one with {to_tensor}")
    first = next(iter(tensors.values()))
    device = first._common_device([*tensors.values()])

    def casts_to(formats: Sequence[Format | None]) -> list[tuple[int, Any]]:
        return [
            (i, functools.partial(implicit_cast, dtype=target))
            for i, target in enumerate(formats)
            if target and i in tensors and tensors[i]._format is not target
        ]

    # The cast policy picks the inputs' formats, and then type promotion settles what is left.
    casts = casts_to(policy.input_formats(op.name, inputs, device) if policy and op.autocast else ())
    if not casts:
        _check_float8(op, [*tensors.values()])
    if not casts and not (
        first._format.is_float and all(x._format is first._format for x in tensors.values())
    ):
        casts = casts_to(op.promote(inputs))

    unit = device.unit_for(first._format.name, op.switch)
    narrows = op.matrix and first._format is float32 and unit.float32_as != "float32"
    return Plan(
        casts,
        device,
        first._format,
        functools.partial(first._plain._wrap, device=device),
        [*tensors],
        [i for i, x in tensors.items() if x._format.is_narrow and not (op.moves or op.takes_unit)],
        as_format(unit.float32_as) if narrows else None,
        {"unit": unit} if op.takes_unit else {},
        () if op.moves else device.profile.varying_ops,
        first._dialect.clamped,
    )


def _check_float8(op: "Op", tensors: Sequence[Tensor]) -> None:
    """Few ops take float8, and none promotes it."""
    found = next((x._format for x in tensors if x._format.is_float8), None)
    dialect, floats = tensors[0]._dialect, {x._format for x in tensors if x._format.is_float}
    if found and op.name not in (*FLOAT8_OPS, *dialect.float8_ops):
        problem = f"{op.label} is not implemented for {found}; "
    elif found and len(floats) > 1 and op.promote is not any_floats:
        problem = f"{op.label}: promotion for float8 is not supported, got {sorted(map(str, floats))}; "
    else:
        return
    raise dialect.reword(engine_error(NotImplementedError, problem, "convert with {to_float}"))
