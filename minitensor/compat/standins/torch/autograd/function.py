"""An op whose forward and backward passes are the user's own functions, on Paddle's `PyLayer`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from minitensor.autograd import PyLayer, PyLayerContext
from minitensor.core.basics import sum_to
from minitensor.core.mode import no_grad, switch
from minitensor.core.mutation import adopt_history

from .._tensor import Tensor
from ..amp._policy import in_force


class FunctionCtx(PyLayerContext):
    """What `forward` leaves for `backward`. Set any attribute on it, but save tensors with the method."""

    needs_input_grad: tuple[bool, ...]
    _dirty: tuple[Tensor, ...] = ()
    _shapes: list[Any]  # of each argument that is a tensor, and None for the others
    _outputs: list[bool]  # which of the results are tensors

    saved_tensors = property(PyLayerContext.saved_tensor)

    def mark_dirty(self, *args: Tensor) -> None:
        """Say that `forward` changes these inputs in place and returns them."""
        self._dirty = args


class Function:
    """Subclass this with static methods `forward(ctx, *args)` and `backward(ctx, *grads)`, and call `apply`.

    `backward` gets a gradient for each result and returns one, or None, for each argument, tensor or not.
    It runs with autocast off. If there is a `setup_context(ctx, inputs, output)`, `forward` gets no `ctx`.
    """

    setup_context: Any = None
    _layer: type[PyLayer]

    def __init_subclass__(cls) -> None:
        passes = {"forward": functools.partial(_forward, cls), "backward": functools.partial(_backward, cls)}
        cls._layer = type(cls.__name__, (PyLayer,), {"_context": FunctionCtx, **passes})

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Nothing is recorded in here."""
        raise NotImplementedError("You must implement the forward function for custom autograd.Function.")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Compute the inputs' gradients from the outputs'."""
        raise NotImplementedError("You must implement the backward function for custom autograd.Function.")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record `backward` as its derivative."""
        if kwargs or cls.setup_context:
            placeholder = () if cls.setup_context else (None,)
            bound = inspect.signature(cls.forward).bind(*placeholder, *args, **kwargs)
            bound.apply_defaults()
            args = bound.args[len(placeholder) :]
        call = _Call(args)
        # Unlike Paddle, torch does not look for tensors inside lists, so only the bare ones go through.
        tensors = iter(cls._layer.apply(call, *(each for each in args if isinstance(each, Tensor))))
        results = [
            call.settled(each, next(tensors)) if isinstance(each, Tensor) else each for each in call.results
        ]
        return tuple(results) if call.several else results[0]


class _Call:
    """The arguments and results of one `apply`, out of the sight of `PyLayer`."""

    results: tuple[Any, ...]
    several: bool
    dirty: tuple[Tensor, ...]

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.args = args

    def settled(self, returned: Tensor, recorded: Tensor) -> Tensor:
        """The result that the user gets. An input that was changed in place takes on its history."""
        if recorded is not returned and any(returned is each for each in self.dirty):
            adopt_history(returned, recorded)
            return returned
        return recorded


def _forward(function: type[Function], ctx: FunctionCtx, call: _Call, *tensors: Tensor) -> list[Tensor]:
    ctx.needs_input_grad = tuple(isinstance(each, Tensor) and each.requires_grad for each in call.args)
    if function.setup_context:
        function.setup_context(ctx, call.args, result := function.forward(*call.args))
    else:
        result = function.forward(ctx, *call.args)
    call.several, call.dirty, ctx._dirty = isinstance(result, tuple), ctx._dirty, ()
    call.results = result if call.several else (result,)
    ctx._shapes = [each.shape if isinstance(each, Tensor) else None for each in call.args]
    ctx._outputs = [isinstance(each, Tensor) for each in call.results]
    return [each for each in call.results if isinstance(each, Tensor)]


def _backward(function: type[Function], ctx: FunctionCtx, *grads: Any) -> list[Any]:
    given = iter(grads)
    with switch(policy=in_force().beneath):  # autocast is off, but APEX's O1 still holds
        result = function.backward(ctx, *(next(given) if is_tensor else None for is_tensor in ctx._outputs))
        results, count = list(result) if isinstance(result, tuple) else [result], len(ctx._shapes)
        if len(results) < count or any(each is not None for each in results[count:]):
            raise RuntimeError(
                f"function {function.__name__}Backward returned an incorrect number of gradients "
                f"(expected {count}, got {len(results)})"
            )
        pairs = zip(results, ctx._shapes, ctx.needs_input_grad, strict=False)
        return [
            _fitted(function, grad, shape) if needed else None
            for grad, shape, needed in pairs
            if shape is not None
        ]


def _fitted(function: type[Function], grad: Any, shape: tuple[int, ...]) -> Any:
    """As in torch, a gradient may have any shape that its input broadcasts to."""
    if not isinstance(grad, Tensor) or grad.shape == shape:
        return grad
    if grad.ndim < len(shape) or any(
        n not in (1, m) for n, m in zip(shape[::-1], grad.shape[::-1], strict=False)
    ):
        raise RuntimeError(
            f"Function {function.__name__}Backward returned an invalid gradient - got {list(grad.shape)} "
            f"but expected shape compatible with {list(shape)}"
        )
    return sum_to(grad, shape=tuple(shape))


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Run a `backward` without recording it, so that it has no derivative of its own."""
    return no_grad()(fn)
