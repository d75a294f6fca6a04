"""The one door that every op passes through, in the forward pass and in the backward pass."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minitensor import kernels
from minitensor.device._determinism import is_deterministic
from minitensor.device._registry import Device

from .dtypes import DType, as_dtype, float32
from .graph import Saved, edge_to
from .mode import Mode, current_mode
from .observers import Call, notify, observers
from .primitive import EVERY_OP, Op
from .recording import make_view, record
from .rounding import Array, nearest, quietly, round_to, settle, widen
from .summation import varying
from .tensor import Operand, Tensor, describe


class Primitive(Op):
    """An op that can be called on tensors."""

    def __call__(self, *inputs: Operand, **attrs: Any) -> Any:
        """Cast, compute, round, record. Inputs are tensors, Python numbers or None."""
        mode = current_mode()
        try:
            first, device, uniform, arrays = _survey(inputs)

            # 1. The cast policy picks the input dtypes, then type promotion settles what is left.
            if mode.policy is not None and self.autocast:
                targets = mode.policy.input_dtypes(self.name, inputs, device)
                if targets:
                    inputs = _cast_inputs(inputs, targets)
                    first, _, uniform, arrays = _survey(inputs)
            if not uniform and (targets := self.promote(inputs)):
                inputs = _cast_inputs(inputs, targets)
                first, _, _, arrays = _survey(inputs)

            overflows = device.overflows
            if self.moves:
                outputs = [first._dialect._wrap(np.asarray(self.rule(*arrays, **attrs)), device)]
            else:
                outputs = self._compute(first, arrays, attrs, device, mode)
        except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError) as error:
            raise _explain(error, self, inputs) from None

        if self.moves and np.may_share_memory(outputs[0]._array, first._array):
            make_view(outputs[0], first, tracked=mode.grad_enabled)

        # 4. The graph remembers how to send a gradient back.
        if mode.grad_enabled and any(edges := list(map(edge_to, inputs))) and outputs[0].dtype._is_float:
            record(self, edges, (*outputs, *inputs), attrs.copy(), mode.save or Saved)

        # 5. Whoever is watching sees the call.
        if observers:
            notify("on_op", Call(self, inputs, attrs, outputs, device.overflows != overflows))
        return outputs if self.extras else outputs[0]

    @quietly
    def _compute(
        self, first: Tensor, arrays: list[Any], attrs: dict[str, Any], device: Device, mode: Mode
    ) -> list[Tensor]:
        dtype, profile = first.dtype, device.profile
        narrowed = self.matrix and dtype is float32 and profile.matmul_dtype != "float32"
        if narrowed:  # the chip's matrix unit has no float32 path
            unit = as_dtype(profile.matmul_dtype)
            arrays = [a if a is None else settle(round_to(a, unit), device) for a in arrays]

        # 2. The rule computes, in float32 if the inputs are halves. A kernel does this step and the next.
        varies = (mode.fused or self.name) in profile.varying_ops and not is_deterministic()
        kernel, result = self.kernels.get(None), None
        if kernel is not None and kernels.suits(kernel, arrays[0], varies):
            result = (varying(kernel) if varies else kernel)(*arrays, **attrs)
        if result is None:
            for i, array in enumerate(() if self.matrix else arrays):
                if isinstance(array, np.ndarray) and array.itemsize == 2:
                    arrays[i] = widen(array)
            result = (varying(self.rule) if varies else self.rule)(*arrays, **attrs)
        result, *extras = result if self.extras else (result,)
        result = np.asarray(result)
        for observer in observers:  # an injected fault, if any
            result = observer.alter(self, result)

        # 3. The result is rounded once, and the device responds to any inf or NaN.
        if narrowed:
            result = widen(settle(result, device))
        target = attrs.get("dtype") or (dtype if result.dtype.kind == "f" else None)
        if target is not None and result.dtype is not target._numpy:
            result = nearest(result, target)
        outputs = []
        for array in result, *map(np.asarray, extras):
            seen = settle(array, device) if device.watches and not mode.fused else array
            outputs.append(first._dialect._wrap(seen, device))
        return outputs

    def named(self, name: str, **changes: Any) -> "Primitive":
        """The same rule and derivatives under another of Paddle's op names."""
        twin = copy.copy(self)
        vars(twin).update(name=name, **changes)
        EVERY_OP.append(twin)
        return twin


def primitive(name: str, **options: Any) -> Callable[[Callable[..., Any]], Primitive]:
    """Turn an array rule into an op. The options are those of `Op`."""
    return lambda rule: Primitive(name, rule, **options)


def _survey(inputs: Sequence[Operand]) -> tuple[Tensor, Device, bool, list[Any]]:
    """The first tensor, the device to run on, whether the tensors are floats of one dtype, and the arrays."""
    first = None
    arrays: list[Any] = [*inputs]
    for i, x in enumerate(inputs):
        if not isinstance(x, Tensor):
            continue
        arrays[i] = x._array
        if first is None:
            first, device, uniform = x, x._device, x._array.dtype.kind in "fV"  # bfloat16's kind is V
            continue
        if x._array.dtype is not first._array.dtype:
            uniform = False
        if x._device is not device:
            first._check_devices(inputs)
            device = _common_device(device, x._device)
    if first is None:
        raise TypeError("expected a Tensor; make one with paddle.to_tensor")
    return first, device, uniform, arrays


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


@primitive("cast", autocast=False)
def cast(x: Array, *, dtype: DType) -> Array:
    """There is nothing to compute: the door widens `x`, and rounds the result to `dtype`."""
    return x


@cast.derivative("x", one_step=True)
def pass_through(grad: Tensor) -> Tensor:
    """The backward loop undoes broadcasting, casts and moves gradients, so many ops need do nothing."""
    return grad
