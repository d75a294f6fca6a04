"""Paddle's collectives: its names and arguments, over `collectives.py`."""

from typing import Any

from minitensor import _world
from minitensor._common.distributed import collectives
from minitensor._common.distributed.arguments import check_list, rank_of, sendable
from minitensor._tensor import Tensor
from minitensor.ops.arguments import check_tensor

from ._group import Group, check_group, is_member, require_group

__all__ = [
    "ReduceOp", "all_gather", "all_gather_object", "all_reduce", "barrier", "broadcast",
    "broadcast_object_list", "reduce", "wait",
]  # fmt: skip


class ReduceOp:
    """How `all_reduce` and `reduce` combine the ranks' elements."""

    SUM, MAX, MIN, PROD, AVG = range(5)


class Task:
    """A collective, which has always finished by the time that it returns."""

    def wait(self) -> bool:
        """Return True at once."""
        return True

    is_completed = wait


def _op_name(where: str, op: Any) -> str:
    for name, value in vars(ReduceOp).items():
        if name.isupper() and value == op:
            return name
    raise ValueError(f"{where}: op must be ReduceOp.SUM, MAX, MIN, PROD or AVG, got {op!r}")


def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Replace `tensor`, on every rank, by the ranks' tensors combined. `sync_op` has no effect."""
    check_tensor("all_reduce: tensor", tensor)
    name = _op_name("all_reduce", op)
    if is_member("all_reduce", group):
        collectives.all_reduce(tensor, name)
    return Task()


def reduce(
    tensor: Tensor, dst: int, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """As `all_reduce`, but `tensor` changes only on rank `dst`. `sync_op` has no effect."""
    check_tensor("reduce: tensor", tensor)
    destination, name = rank_of("reduce: dst", dst), _op_name("reduce", op)
    if is_member("reduce", group):
        collectives.reduce(tensor, destination, name)
    return Task()


def all_gather(
    tensor_list: list[Tensor] | Tensor, tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Fill `tensor_list` with each rank's `tensor`, in rank order. `sync_op` has no effect.

    It is an empty list, a list of one tensor for each rank, or one tensor with room for them all.
    """
    check_tensor("all_gather: tensor", tensor)
    if not isinstance(tensor_list, Tensor):
        check_list("all_gather: tensor_list", tensor_list)
    require_group("all_gather", group)
    collectives.all_gather(tensor_list, tensor)
    return Task()


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Give `tensor`, on every rank, the values that it has on rank `src`. `sync_op` has no effect."""
    check_tensor("broadcast: tensor", tensor)
    source = rank_of("broadcast: src", src)
    if is_member("broadcast", group):
        collectives.broadcast(tensor, source)
    return Task()


def barrier(group: Group | None = None) -> None:
    """Wait until every rank is here."""
    if is_member("barrier", group):
        collectives.barrier()


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """No effect: every collective has finished when it returns."""
    check_tensor("wait: tensor", tensor)
    check_group("wait", group)


def all_gather_object(object_list: list[Any], obj: Any, group: Group | None = None) -> None:
    """Append each rank's `obj` to `object_list`."""
    check_list("all_gather_object: object_list", object_list)
    data = sendable("all_gather_object: obj", obj)
    require_group("all_gather_object", group)
    object_list.extend(_world.gathered(data, "all_gather_object()"))


def broadcast_object_list(object_list: list[Any], src: int, group: Group | None = None) -> None:
    """Replace the items of `object_list` by those that it holds on rank `src`."""
    check_list("broadcast_object_list: object_list", object_list)
    source = rank_of("broadcast_object_list: src", src)
    data = sendable("broadcast_object_list: object_list", object_list) if _world.rank() == source else []
    if is_member("broadcast_object_list", group):
        object_list[:] = _world.gathered(data, f"broadcast_object_list() from rank {source}")[source]
