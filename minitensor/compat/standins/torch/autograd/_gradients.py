"""`backward` and `grad`: torch's two fronts to the backward loop."""

from collections.abc import Sequence
from typing import Any

from minitensor.core.backward import accumulate, propagate
from minitensor.core.basics import clone
from minitensor.core.graph import edge_to
from minitensor.core.mode import switch
from minitensor.ops.arguments import tensor_list

from .._creation import zeros_like
from .._missing import lacks
from .._tensor import Tensor


def _listed(argument: str, tensors: Any) -> Sequence[Any]:
    return tensor_list(argument, [tensors] if isinstance(tensors, Tensor) else list(tensors))


def _run(outputs: Any, grads: Any, inputs: Any, retain_graph: bool | None, create_graph: bool) -> list[Any]:
    """One backward pass. Return the gradient, or None, of each of `inputs`; with none, fill each `.grad`."""
    outputs = _listed("outputs", outputs)
    grads = [grads] if isinstance(grads, Tensor) else [None] * len(outputs) if grads is None else list(grads)
    if len(grads) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(grads)} gradients")
    for i, (output, gradient) in enumerate(zip(outputs, grads, strict=True)):
        if not output.requires_grad:
            raise RuntimeError(f"element {i} of tensors does not require grad and does not have a grad_fn")
        if gradient is None and output.numel() != 1:
            raise RuntimeError("grad can be implicitly created only for scalar outputs")
        if isinstance(gradient, Tensor) and gradient.shape != output.shape:
            raise RuntimeError(
                f"Mismatch in shape: grad_output[{i}] has a shape of {gradient.shape} "
                f"and output[{i}] has a shape of {output.shape}."
            )
    nodes = [edge_to(x) for x in inputs or ()]
    if None in nodes:
        raise RuntimeError("One of the differentiated Tensors does not require grad")
    found = propagate(
        outputs,
        grads,
        retain_graph=create_graph if retain_graph is None else retain_graph,
        create_graph=create_graph,
        targets=None if inputs is None else {node for node in nodes if node is not None},
    )
    return [found.get(node) for node in nodes if node is not None]


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
) -> None:
    """`Tensor.backward` from several tensors in one pass."""
    inputs = None if inputs is None else list(dict.fromkeys(_listed("inputs", inputs)))
    gradients = _run(tensors, grad_tensors, inputs, retain_graph, create_graph)
    with switch(grad_enabled=create_graph, policy=None):
        for x, gradient in zip(inputs or (), gradients, strict=True):
            if gradient is not None and not x.retains_grad:
                accumulate(x, gradient)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` with respect to each of `inputs`. No `.grad` changes.

    An input that the outputs do not depend on is an error, unless `allow_unused` asks for None or
    `materialize_grads` for zeros. As in torch, `only_inputs` has no effect.
    """
    if is_grads_batched:
        raise lacks("torch.autograd.grad(is_grads_batched=True)")
    inputs = _listed("inputs", inputs)
    gradients = _run(outputs, grad_outputs, inputs, retain_graph, create_graph)
    for i, gradient in enumerate(gradients):
        if gradient is None and not (allow_unused or materialize_grads):
            raise RuntimeError(
                f"The differentiated Tensor at index {i} appears to not have been used in the graph. "
                "Set allow_unused=True if this is the desired behavior."
            )
    # Copies, since one gradient may have reached several inputs.
    with switch(grad_enabled=create_graph, policy=None):
        return tuple(
            clone(gradient) if gradient is not None else zeros_like(x) if materialize_grads else None
            for x, gradient in zip(inputs, gradients, strict=True)
        )


class _AnyTensor(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor)


class Variable(metaclass=_AnyTensor):
    """The old way to a leaf that shares a tensor's memory. Every tensor counts as one."""

    def __new__(cls, data: Tensor, requires_grad: bool = False) -> Any:
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)
