"""The one door that every op passes through, in the forward pass and in the backward pass."""

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minitensor import kernels
from minitensor.device._determinism import is_deterministic, order_stream
from minitensor.device._registry import Device

from .dtypes import DType, as_dtype, bfloat16, float16, float32
from .graph import Node, Saved, attach, edge_to
from .mode import Mode, current_mode
from .observers import Call, notify, observers
from .primitive import EVERY_OP, Op
from .rounding import Array, quietly, round_to, settle, widen
from .summation import starting_point
from .tensor import Operand, Tensor, describe

_KERNEL_DTYPES = frozenset(dtype._numpy for dtype in (float16, bfloat16, float32))


class Primitive(Op):
    """An op that can be called on tensors."""

    def __call__(self, *inputs: Operand, **attrs: Any) -> Any:
        """Cast, compute, round, record. Inputs are tensors, Python numbers or None."""
        mode = current_mode()
        try:
            first, device, uniform = _survey(inputs)

            # 1. The cast policy picks the input dtypes, then type promotion settles what is left.
            if mode.policy is not None and self.autocast:
                targets = mode.policy.input_dtypes(self.name, inputs, device)
                if targets:
                    inputs = _cast_inputs(inputs, targets)
                    first, _, uniform = _survey(inputs)
            if not uniform and (targets := self.promote(inputs)):
                inputs = _cast_inputs(inputs, targets)
                first, _, _ = _survey(inputs)

            # 2. The rule computes, in float32 if the inputs are halves. 3. The result is rounded once.
            arrays = [x._array if isinstance(x, Tensor) else x for x in inputs]
            overflows = device.overflows
            if self.moves:
                results = [np.asarray(self.rule(*arrays, **attrs))]
            else:
                results = self._compute(arrays, attrs, first.dtype, device, mode)
            outputs = [first._dialect._wrap(result, device) for result in results]
        except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError) as error:
            raise _explain(error, self, inputs) from None

        if self.moves and np.may_share_memory(results[0], first._array):
            make_view(outputs[0], first, tracked=mode.grad_enabled)

        # 4. The graph remembers how to send a gradient back.
        if mode.grad_enabled:
            edges = [edge_to(x) for x in inputs]
            if any(edges) and outputs[0].dtype._is_float:
                _record(self, edges, (*outputs, *inputs), attrs.copy(), mode.save or Saved)

        # 5. Whoever is watching sees the call.
        if observers:
            notify("on_op", Call(self, inputs, attrs, outputs, device.overflows != overflows))
        return outputs if self.extras else outputs[0]

    @quietly
    def _compute(
        self, arrays: list[Any], attrs: dict[str, Any], dtype: DType, device: Device, mode: Mode
    ) -> list[Array]:
        profile = device.profile
        narrowed = self.matrix and dtype is float32 and profile.matmul_dtype != "float32"
        if narrowed:  # the chip's matrix unit has no float32 path
            unit = as_dtype(profile.matmul_dtype)
            arrays = [a if a is None else settle(round_to(a, unit), device) for a in arrays]

        varies = varies_in_order(mode.fused or self.name, device)
        kernel, result = self.kernels.get(None), None
        if kernel is not None and suits_a_kernel(kernel, arrays[0], varies):
            result = in_order(varies, kernel, arrays, attrs)
        if result is None:
            arrays = arrays if self.matrix else [widen(a) if isinstance(a, np.ndarray) else a for a in arrays]
            result = in_order(varies, self.rule, arrays, attrs)
        results = [np.asarray(each) for each in result] if self.extras else [np.asarray(result)]

        for observer in observers:  # an injected fault, if any
            results[0] = observer.alter(self, results[0])

        exact = widen(settle(results[0], device)) if narrowed else results[0]
        target = attrs.get("dtype") or (dtype if exact.dtype.kind == "f" else None)
        results[0] = exact if target is None or exact.dtype is target._numpy else round_to(exact, target)
        return [settle(each, device) for each in results] if device.watches and not mode.fused else results

    def named(self, name: str, **changes: Any) -> "Primitive":
        """The same rule and derivatives under another of Paddle's op names."""
        twin = copy.copy(self)
        vars(twin).update(name=name, **changes)
        EVERY_OP.append(twin)
        return twin


def primitive(name: str, **options: Any) -> Callable[[Callable[..., Any]], Primitive]:
    """Turn an array rule into an op. The options are those of `Op`."""
    return lambda rule: Primitive(name, rule, **options)


def varies_in_order(op: str, device: Device) -> bool:
    return op in device.profile.varying_ops and not is_deterministic()


def in_order(varies: bool, function: Callable[..., Any], arrays: list[Any], attrs: dict[str, Any]) -> Any:
    """Call a rule or a kernel, whose sums start at a random term if their order `varies`."""
    if not varies:
        return function(*arrays, **attrs)
    token = starting_point.set(order_stream.random())
    try:
        return function(*arrays, **attrs)
    finally:
        starting_point.reset(token)


def suits_a_kernel(kernel: Callable[..., Any], first: Any, varies: bool) -> bool:
    """Kernels compute in float32. One that varies its order in its own way must not depend on past use."""
    if not isinstance(first, np.ndarray):
        return kernels.is_worthwhile(kernel, 0)
    fits = first.size and first.dtype in _KERNEL_DTYPES
    return bool(fits) and (
        kernels.ENABLED if varies else kernels.is_worthwhile((kernel, first.dtype), 50 * first.size)
    )


def _survey(inputs: Sequence[Operand]) -> tuple[Tensor, Device, bool]:
    """The first tensor, the device to run on, and whether all the tensors are floats of one dtype."""
    first = None
    for x in inputs:
        if not isinstance(x, Tensor):
            continue
        if first is None:
            first, device, uniform = x, x._device, x.dtype._is_float
            continue
        if x._array.dtype is not first._array.dtype:
            uniform = False
        if x._device is not device:
            first._check_devices(inputs)
            device = _common_device(device, x._device)
    if first is None:
        raise TypeError("expected a Tensor; make one with paddle.to_tensor")
    return first, device, uniform


def _common_device(a: Device, b: Device) -> Device:
    """Paddle copies a CPU input to the accelerator, but never between accelerators."""
    if a.place.is_cpu_place():
        return b
    if b.place.is_cpu_place():
        return a
    raise RuntimeError(
        f"Expected all tensors to be on the same device, but found {a} and {b}; "
        "move one with .to(other.place)"
    )


def _cast_inputs(inputs: Sequence[Operand], targets: Sequence[DType | None]) -> tuple[Operand, ...]:
    converted = list(inputs)
    for i, (x, dtype) in enumerate(zip(inputs, targets, strict=False)):
        if dtype is not None and isinstance(x, Tensor) and x.dtype is not dtype:
            converted[i] = cast(x, dtype=dtype)
    return tuple(converted)


def _explain(error: Exception, op: Op, inputs: Sequence[Operand]) -> Exception:
    """The same kind of error, naming the op and its inputs."""
    kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    shown = ", ".join(describe(x) for x in inputs[:6] if x is not None)
    explained = kind(f"{op.label}({shown}): {str(error).strip()}")
    return next((x._reworded(explained) for x in inputs if isinstance(x, Tensor)), explained)


def make_view(view: Tensor, source: Tensor, tracked: bool) -> None:
    """Note that two tensors share memory, so that a write through either is noticed."""
    view._memory = source._memory
    if tracked:
        view._view = source._view or (weakref.ref(source), source._memory.rewrites)


class OpNode(Node):
    """A recorded call. `core/backward.py` runs its derivatives."""

    op: Op
    saved: dict[str, Any] | None  # the derivatives' arguments, by name

    def release(self) -> None:
        self.saved = None


def _record(
    op: Op, edges: list[Node | None], values: Sequence[Any], saved: dict[str, Any], save: Any
) -> None:
    """Give the output, `values[0]`, a node that keeps just what the needed derivatives ask for."""
    for position, edge in enumerate(edges):
        if edge is None:
            continue
        derivative = op.derivative_at(position)
        if derivative is None:
            edges[position] = None
            continue
        for name, index, shape_only in derivative.saves:
            if name not in saved:
                saved[name] = _keep(values[index], shape_only, save)
    if any(edges):
        node = OpNode(values[0])
        node.op, node.edges, node.saved = op, edges, saved
        attach(values[0], node)


class SavedList(list[Any]):
    """The variadic inputs of a call, each of them saved."""


def _keep(value: Any, shape_only: bool, save: Callable[[Tensor], Saved]) -> Any:
    if isinstance(value, Tensor):
        return value._array.shape if shape_only else save(value)
    return SavedList(_keep(item, shape_only, save) for item in value) if isinstance(value, tuple) else value


@primitive("cast", autocast=False)
def cast(x: Array, *, dtype: DType) -> Array:
    """There is nothing to compute: the door widens `x`, and rounds the result to `dtype`."""
    return x


@cast.derivative("x", one_step=True)
def pass_through(grad: Tensor) -> Tensor:
    """The backward loop undoes broadcasting, casts and moves gradients, so many ops need do nothing."""
    return grad
