"""`grad` and `backward`: Paddle's two fronts to the backward loop."""

from collections.abc import Iterable, Sequence
from typing import Any

from minitensor.core.backward import propagate
from minitensor.core.basics import clone
from minitensor.core.graph import edge_to
from minitensor.core.mode import switch
from minitensor.ops.arguments import tensor_list
from minitensor.ops.typing import Tensor

Tensors = Tensor | Sequence[Tensor]
Gradients = Tensor | Sequence[Tensor | None] | None


def _listed(argument: str, tensors: Any) -> Sequence[Tensor]:
    return tensor_list(argument, [tensors] if isinstance(tensors, Tensor) else tensors)


def _one_for_each(where: str, grads: Gradients, outputs: Sequence[Tensor]) -> Sequence[Tensor | None]:
    if not isinstance(grads, Tensor | Iterable | None):
        raise TypeError(f"{where}: the outputs' gradients must be a Tensor or a list of them, got {grads!r}")
    listed = [grads] if isinstance(grads, Tensor) else list(grads or [None] * len(outputs))
    if len(listed) != len(outputs):
        raise ValueError(f"{where}: {len(outputs)} outputs need as many gradients, got {len(listed)}")
    return listed


def backward(tensors: Tensors, grad_tensors: Gradients = None, retain_graph: bool = False) -> None:
    """`Tensor.backward` from several tensors in one pass."""
    outputs = _listed("backward: tensors", tensors)
    propagate(outputs, _one_for_each("backward", grad_tensors, outputs), retain_graph=retain_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensors | set[Tensor] | None = None,
) -> list[Any]:
    """The gradient of the sum of `outputs` with respect to each of `inputs`. No `.grad` changes.

    Args:
        grad_outputs: The outputs' own gradients, by default ones.
        retain_graph: Keep the graph for another pass. By default, only with `create_graph`.
        create_graph: Record this pass too, so that the results can be differentiated again.
        only_inputs: Must be True, as in Paddle.
        allow_unused: Give None, not an error, for an input that the outputs do not depend on.
        no_grad_vars: Tensors to treat as constants.
    """
    if not only_inputs:
        raise ValueError("grad: only_inputs=False is not supported; use backward() to fill every .grad")
    outputs, inputs = _listed("grad: outputs", outputs), _listed("grad: inputs", inputs)
    given = list(no_grad_vars) if isinstance(no_grad_vars, set) else no_grad_vars
    constants = _listed("grad: no_grad_vars", given) if isinstance(given, Tensor) or given else ()
    nodes = [edge_to(x) for x in inputs]
    found = propagate(
        outputs,
        _one_for_each("grad", grad_outputs, outputs),
        retain_graph=create_graph if retain_graph is None else retain_graph,
        create_graph=create_graph,
        targets={node for node in nodes if node is not None},
        blocked={node for node in map(edge_to, constants) if node is not None},
    )
    for i, node in enumerate(nodes):
        if node not in found and not allow_unused:
            reason = "has stop_gradient=True" if node is None else "does not appear in the backward graph"
            raise ValueError(f"grad: input {i} {reason}; pass allow_unused=True to get None for it")
    # Copies, since one gradient may have reached several inputs.
    with switch(grad_enabled=create_graph, policy=None):
        return [clone(found[node]) if node in found else None for node in nodes]
