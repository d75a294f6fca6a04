"""Hooks on a module's backward pass. Its inputs and outputs go through gates, which see their gradients."""

from collections.abc import Callable, Sequence
from typing import Any

from minitensor.autograd import PyLayer
from minitensor.core.mode import is_grad_enabled

from ..._tensor import Tensor

Gradients = tuple[Tensor | None, ...]


class _Gate(PyLayer):
    """The identity, whose backward pass is a function of all its gradients together."""

    @staticmethod
    def forward(ctx: Any, *tensors: Any, **kwargs: Any) -> Any:
        ctx.function = kwargs["function"]
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return ctx.function(grads)


def _gated(values: Sequence[Any], function: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """`function` gets a gradient for each value, which is None for those that have none."""
    places = [i for i, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]

    def backward(grads: Gradients) -> list[Tensor | None]:
        found = dict(zip(places, grads, strict=True))
        results = function(tuple(found.get(i) for i in range(len(values))))
        return [results[i] for i in places]

    gated = dict(zip(places, _Gate.apply(*(values[i] for i in places), function=backward), strict=True))
    return tuple(gated.get(i, value) for i, value in enumerate(values))


def call_with_backward_hooks(
    module: Any, call: Callable[..., Any], inputs: Sequence[Any], kwargs: Any
) -> Any:
    if not is_grad_enabled():
        return call(*inputs, **kwargs)
    nothing = (None,) * len(inputs)
    reaches_inputs = any(isinstance(each, Tensor) and each.requires_grad for each in inputs)
    grad_output: Gradients = ()

    def at_inputs(grads: Gradients) -> Gradients:
        for hook in list(module._backward_hooks.values()):
            grads = hook(module, grads, grad_output) or grads
        return grads

    def at_outputs(grads: Gradients) -> Gradients:
        nonlocal grad_output
        for hook in list(module._backward_pre_hooks.values()):
            grads = hook(module, grads) or grads
        grad_output = grads
        if not reaches_inputs:
            at_inputs(nothing)
        return grads

    outputs = call(*_gated(inputs, at_inputs), **kwargs)
    return _gated(outputs, at_outputs) if type(outputs) is tuple else _gated([outputs], at_outputs)[0]
