"""Collectives on the engine's tensors, beneath every dialect. With one rank, they change nothing."""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from minitensor import _world
from minitensor.core.basics import as_type
from minitensor.core.mode import switch
from minitensor.core.mutation import overwrite
from minitensor.core.tensor import describe
from minitensor.ops.arguments import constant
from minitensor.ops.arithmetic import divide
from minitensor.ops.bounds import maximum, minimum
from minitensor.ops.typing import Tensor

_COMBINE: dict[str, Callable[[Any, Any], Tensor]] = {
    "SUM": operator.add,
    "AVG": operator.add,
    "PROD": operator.mul,
    "MAX": maximum,
    "MIN": minimum,
}


@switch(grad_enabled=False, policy=None, node=None)
def reduced(tensor: Tensor, op: str) -> Tensor:
    """The ranks' tensors, combined. Their shapes and dtypes must be known to agree.

    Each rank combines one slice, in rank order, and hands it to the others. So every element is computed
    once, and all ranks get the same bits. Each step is an op: it rounds, and may overflow, as on the device.
    """
    ranks, device, count = _world.size(), tensor._device, tensor._array.size
    overflows, tensor = device.overflows, tensor._like(tensor._read())
    if op == "AVG" and tensor._format.is_float:
        tensor = tensor / ranks  # first, since the sum may overflow where the mean does not
    slices = np.zeros((ranks, -(-count // ranks)), tensor._array.dtype)
    slices.reshape(-1)[:count] = tensor._array.reshape(-1)

    mine = functools.reduce(_COMBINE[op], map(tensor._like, _world.all_to_all(slices)))
    if op == "AVG" and not tensor._format.is_float:
        mine = divide(mine, constant(ranks, mine), rounding_mode="trunc")
    whole = _world.all_gather(as_type(mine, tensor._format)._array)

    # Every rank gets an element that overflowed, and a saturated one shows no sign of it.
    if _world.all_gather(np.array(device.overflows != overflows)).any() and device.checks_results:
        device.overflowed = True
    return tensor._like(whole.reshape(-1)[:count].reshape(tensor._array.shape))


def all_reduce(tensor: Tensor, op: str) -> None:
    """Replace each rank's tensor by the combination of them all."""
    if _world.joined():
        _world.gathered(None, f"all_reduce({describe(tensor)}, {op})")
        overwrite(tensor, reduced(tensor, op)._array)


def reduce(tensor: Tensor, destination: int, op: str) -> None:
    """As `all_reduce`, but only one rank's tensor changes."""
    if _world.joined():
        _world.gathered(None, f"reduce({describe(tensor)}, {op}) to rank {destination}")
        result = reduced(tensor, op)
        if _world.rank() == destination:
            overwrite(tensor, result._array)


def all_gather(into: list[Tensor] | Tensor, tensor: Tensor) -> None:
    """Put each rank's tensor into an empty list, a list of such tensors, or one that holds them all."""
    ranks, like = _world.size(), describe(tensor)
    if isinstance(into, Tensor):
        if into._format is not tensor._format or into._array.size != ranks * tensor._array.size:
            raise ValueError(f"all_gather: {describe(into)} is not the size and dtype of {ranks} x {like}")
    elif into and (found := [describe(each) for each in into]) != [like] * ranks:
        raise ValueError(
            f"all_gather: the list must be empty or hold {ranks} x {like}, got {', '.join(found)}"
        )
    _world.gathered(None, f"all_gather({like})")
    stacked = _world.all_gather(tensor._read())
    if isinstance(into, Tensor):
        overwrite(into, stacked.reshape(into._array.shape))
    elif into:
        for target, values in zip(into, stacked, strict=True):
            overwrite(target, values)
    else:
        into.extend(tensor._like(np.array(values)) for values in stacked)


def broadcast(tensor: Tensor, source: int) -> None:
    """Give each rank's tensor the values that it has on one."""
    if _world.joined():
        _world.gathered(None, f"broadcast({describe(tensor)}) from rank {source}")
        values = _world.broadcast(tensor._read(), source)
        if _world.rank() != source:
            overwrite(tensor, values)


def broadcast_state(state: Mapping[str, Tensor], what: str = "the first broadcast of a model") -> None:
    """Give a model's named tensors the values that they have on rank 0."""
    check_same_model(_world.gathered([f"{name} {describe(tensor)}" for name, tensor in state.items()], what))
    for tensor in state.values() if _world.joined() else ():
        values = _world.broadcast(tensor._array, 0)
        if values.tobytes() != tensor._array.tobytes():  # a graph may have saved a buffer that never changes
            overwrite(tensor, values)


def check_same_model(layouts: Sequence[Sequence[str]]) -> None:
    """Raise, naming the first difference, unless every rank lists the same tensors."""
    for other, layout in enumerate(layouts):
        for first, theirs in itertools.zip_longest(layouts[0], layout, fillvalue="nothing more"):
            if first != theirs:
                raise RuntimeError(
                    f"the ranks' models differ: rank 0 has {first} where rank {other} has {theirs}. "
                    "Build, cast and freeze the model in the same way on every rank."
                )


def barrier() -> None:
    """Wait until every rank is here."""
    _world.gathered(None, "barrier()")
