"""An op whose forward and backward passes are the user's own functions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minitensor.core.backward import checked_gradient
from minitensor.core.basics import clone
from minitensor.core.graph import Node, Output, Saved, attach, edge_to, freed_error
from minitensor.core.mode import current_mode, no_grad, switch
from minitensor.ops.typing import Tensor


class PyLayerContext:
    """What `forward` leaves for `backward`. Set any attribute on it, but save tensors with the method."""

    def __init__(self) -> None:
        self._layer = "PyLayer"
        self._tensors: Sequence[Any] = ()
        self._outputs_saved: dict[int, int] = {}  # position among the saved -> position among the outputs
        self._constants: Sequence[Tensor] = ()
        self._materialize = True

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep tensors for `saved_tensor`, which refuses them if they change in between."""
        self._tensors = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return tuple(each.restore(self._layer) if isinstance(each, Saved) else each for each in self._tensors)

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Let these outputs take no gradient."""
        self._constants = args

    def mark_not_inplace(self, *args: Tensor) -> None:
        """No effect: an output is always a new tensor here, even if `forward` returns its input."""

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None rather than zeros for an output that was not used."""
        self._materialize = value


class PyLayer:
    """Subclass this with static methods `forward(ctx, *args)` and `backward(ctx, *grads)`, and call `apply`.

    `backward` gets a gradient for each tensor that `forward` returned, and returns one, or None, for each
    tensor that it took. It runs under the `auto_cast` that `forward` ran under.
    """

    _context = PyLayerContext

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Nothing is recorded in here."""
        raise NotImplementedError("a PyLayer must define the static method forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the inputs' gradients from the outputs'."""
        raise NotImplementedError("a PyLayer must define the static method backward(ctx, ...)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record `backward` as its derivative."""
        context = cls._context()
        context._layer = cls.__name__
        inputs = _tensors_in([*args, *kwargs.values()])
        edges = [edge_to(x) for x in inputs] if current_mode().grad_enabled else []
        with no_grad():
            result = cls.forward(context, *args, **kwargs)
        outputs = _tensors_in([result])
        if not (any(edges) and outputs):
            return result
        return _replaced(result, iter(_Call(cls, context, edges, outputs).connect(outputs)))


def _tensors_in(values: Sequence[Any]) -> list[Tensor]:
    return [each for each in _flattened(values) if isinstance(each, Tensor)]


def _replaced(value: Any, tensors: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_replaced(each, tensors) for each in value)
    return next(tensors) if isinstance(value, Tensor) else value


class _Call(Node):
    def __init__(
        self, layer: type[PyLayer], context: PyLayerContext, edges: list[Any], outputs: list[Tensor]
    ) -> None:
        super().__init__(outputs[0])
        self.layer, self.edges, self.policy = layer, edges, current_mode().policy
        self.context: PyLayerContext | None = context
        self.blanks = [(x._plain, x._array.shape, x._array.dtype, x._device) for x in outputs]

    def connect(self, outputs: list[Tensor]) -> list[Tensor]:
        """New tensors for the outputs, which send their gradients here."""
        context = self.context
        assert context is not None
        results = [x._detached() for x in outputs]
        for position, (x, result) in enumerate(zip(outputs, results, strict=True)):
            if x._format.is_float and not any(x is each for each in context._constants):
                attach(result, Output(result, self, position))
            # An output is saved without its node, which would be a cycle, and gets one again in backward.
            context._outputs_saved |= {
                i: position
                for i, each in enumerate(context._tensors)
                if each is x and edge_to(x) is None and result._node
            }
        context._tensors = [Saved(each) if isinstance(each, Tensor) else each for each in context._tensors]
        context._constants = ()
        return results

    def backward(self, grad: dict[int, Tensor], wanted: Sequence[bool]) -> Sequence[Any]:
        name, context = self.layer.__name__, self.context
        if context is None:
            raise freed_error(name)
        grads = [
            clone(grad[i])
            if i in grad
            else dialect._wrap(np.zeros(shape, dtype), device)
            if context._materialize
            else None
            for i, (dialect, shape, dtype, device) in enumerate(self.blanks)
        ]
        for i, position in context._outputs_saved.items():
            context._tensors[i].node = Output(context._tensors[i].restore(name), self, position)
        try:
            with switch(policy=self.policy):
                result = self.layer.backward(context, *grads)
        finally:
            for i in context._outputs_saved:
                context._tensors[i].node = None
        results = _flattened(result)
        if len(results) != len(self.edges):
            raise ValueError(
                f"{name}.backward returned {len(results)} gradients, but forward took {len(self.edges)} "
                "tensors; return one for each, with None for those that need none"
            )
        return [
            None
            if edge is None or each is None
            else checked_gradient(each, edge, f"{name}.backward: input {i}")
            for i, (edge, each) in enumerate(zip(self.edges, results, strict=True))
        ]

    def release(self) -> None:
        self.context = None


def _flattened(value: Any) -> list[Any]:
    """The items of nested lists and tuples."""
    return [item for each in value for item in _flattened(each)] if type(value) in (list, tuple) else [value]
