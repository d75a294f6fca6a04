"""The dispatcher. Every op runs through `run_op`, in the forward pass and in the backward pass."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minitensor import kernels
from minitensor.device import is_deterministic

from .dialect import facts_of, with_facts
from .mode import Mode, current_mode
from .observers import Call, listeners, notify, observers
from .plan import Plan, plan_for
from .recording import make_view, record
from .rounding import ERROR_STATE, IGNORE_ERRORS, Array, clamp_to, round_nearest, saturate_and_flag, widen
from .summation import varying
from .tensor import Operand, Tensor, describe

if TYPE_CHECKING:
    from .op import Op


def run_op(op: "Op", /, *inputs: Operand, **attrs: Any) -> Any:
    """Run an op on tensors, Python numbers or None. Return a tensor or, if the op has several, a list."""
    mode = current_mode()
    try:
        plan, arrays = plan_for(op, inputs, mode.policy)  # 1. Plan
        while plan.casts:
            inputs = cast_inputs(inputs, plan)  # 2. Cast
            plan, arrays = plan_for(op, inputs, None)
        overflows = plan.device.overflows
        numpy_errors = ERROR_STATE.set(IGNORE_ERRORS)  # inf and NaN are results here, not accidents
        try:
            results = compute(op, plan, arrays, attrs, mode)  # 3. Compute
            if not op.moves:
                round_once(op, plan, results, attrs)  # 4. Round
                if plan.device.checks_results and not mode.derivative_of:
                    results = [saturate_and_flag(array, plan.device) for array in results]  # 5. Flag
        finally:
            ERROR_STATE.reset(numpy_errors)
        outputs = [*map(plan.wrap, results)]
    except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError) as error:
        raise _naming_the_op(error, op, inputs) from None

    if op.moves and np.may_share_memory(results[0], arrays[plan.tensors[0]]):
        make_view(outputs[0], inputs[plan.tensors[0]], tracked=mode.grad_enabled)
    if mode.grad_enabled:
        record(op, inputs, attrs, outputs, mode.save)  # 6. Record
    if observers:
        notify("on_op", Call(op, inputs, attrs, outputs, plan.device.overflows != overflows))  # 7. Report
    return outputs if op.returns_several else outputs[0]


def cast_inputs(inputs: Sequence[Operand], plan: Plan) -> tuple[Operand, ...]:
    """Each cast is an op of its own, which is rounded and recorded like any other."""
    converted = [*inputs]
    for position, cast in plan.casts:
        converted[position] = cast(inputs[position])
    return tuple(converted)


def compute(op: "Op", plan: Plan, arrays: list[Any], attrs: dict[str, Any], mode: Mode) -> list[Array]:
    """The op's results, from its rule on widened inputs, or from a kernel, which also rounds them."""
    if plan.narrowed_to:
        for i in plan.tensors:
            if arrays[i].dtype.kind == "f":
                arrays[i] = saturate_and_flag(round_nearest(arrays[i], plan.narrowed_to), plan.device)
    varies = (mode.derivative_of or op.name) in plan.varying_ops and not is_deterministic()
    result = None
    if None in op.kernels and kernels.should_use_kernel(kernel := op.kernels[None], arrays[0], varies):
        result = (varying(kernel) if varies else kernel)(*arrays, **attrs)
    if result is None:
        for position in plan.widened:
            arrays[position] = widen(arrays[position])
        settings = {"unit": mode.unit} if mode.unit and op.takes_unit else plan.settings
        result = (varying(op.rule) if varies else op.rule)(*arrays, **attrs, **settings)
    results = [*map(np.asarray, result if op.returns_several else (result,))]
    for alter in listeners("alter") if observers and not op.moves else ():  # an injected fault, if any
        results[: len(op.outputs)] = alter(op, results[: len(op.outputs)])
    return results


def round_once(op: "Op", plan: Plan, results: list[Array], attrs: dict[str, Any]) -> None:
    """Round each output to the attribute `dtype` or, if it is a float, to the format of the first input."""
    for i in op.output_positions:
        if plan.narrowed_to:  # the matrix unit stores its result in its own format too
            results[i] = widen(saturate_and_flag(results[i], plan.device))
        target = attrs.get("dtype") or (plan.format if results[i].dtype.kind == "f" else None)
        if target and results[i].dtype is not target.storage:
            wide = clamp_to(results[i], target) if target in plan.clamped else results[i]
            results[i] = round_nearest(wide, target)


def _naming_the_op(error: Exception, op: "Op", inputs: Sequence[Operand]) -> Exception:
    """The same error, beginning with the op and its inputs, as their dialect would raise it."""
    kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    shown = ", ".join(describe(x) for x in inputs[:6] if x is not None)
    named = kind(f"{op.label}({shown}): {str(error).strip()}")
    with_facts(named, facts_of(error)._replace(op=op.label))
    return next((x._dialect.reword(named) for x in inputs if isinstance(x, Tensor)), named)
