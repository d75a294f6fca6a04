"""torch's collectives: its names and arguments, over the engine's. Each has finished when it returns."""

import enum
from collections.abc import Sequence
from typing import Any

from minitensor import _world
from minitensor._common.distributed import collectives
from minitensor._common.distributed.arguments import check_list, rank_of, sendable

from .._tensor import Tensor
from ._group import ProcessGroup, require_group

__all__ = [
    "ReduceOp", "Work", "all_gather", "all_gather_into_tensor", "all_gather_object", "all_reduce", "barrier",
    "broadcast", "broadcast_object_list", "gather", "gather_object", "reduce", "reduce_op",
]  # fmt: skip

Group = ProcessGroup | None


class ReduceOp(enum.Enum):
    """How `all_reduce` and `reduce` combine the ranks' elements."""

    SUM, AVG, PRODUCT, MIN, MAX = "SUM", "AVG", "PROD", "MIN", "MAX"


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]
reduce_op = ReduceOp  # its name in older scripts


class Work:
    """What a collective returns under `async_op`."""

    def wait(self, timeout: Any = None) -> bool:
        """Return True at once."""
        return True

    is_completed = wait


def _check_tensor(argument: str, value: Any) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(
            f"{argument} must be a Tensor, got {type(value).__name__}; make one with torch.tensor"
        )


def _begin(where: str, group: Group, tensor: Tensor) -> None:
    _check_tensor(f"{where}: tensor", tensor)
    require_group(group, tensor)


def _done(async_op: bool) -> Work | None:
    return Work() if async_op else None


def _op_name(where: str, op: Any) -> str:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{where}: op must be ReduceOp.SUM, AVG, PRODUCT, MIN or MAX, got {op!r}")
    return op.value


def _either(where: str, name: str, rank: int | None, group_rank: int | None) -> int:
    """A rank has the same number in every group."""
    if rank is not None and group_rank is not None:
        raise ValueError(f"{where}: give {name} or group_{name}, not both")
    return rank_of(f"{where}: {name}", group_rank if rank is None else rank)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Replace `tensor`, on every rank, by the ranks' tensors combined."""
    _begin("all_reduce", group, tensor)
    collectives.all_reduce(tensor, _op_name("all_reduce", op))
    return _done(async_op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """As `all_reduce`, but `tensor` changes only on rank `dst`."""
    _begin("reduce", group, tensor)
    collectives.reduce(tensor, _either("reduce", "dst", dst, group_dst), _op_name("reduce", op))
    return _done(async_op)


def all_gather(
    tensor_list: list[Any], tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Write each rank's `tensor` into its place in `tensor_list`. They must all have one shape and dtype."""
    _begin("all_gather", group, tensor)
    check_list("all_gather: tensor_list", tensor_list)
    if len(tensor_list) != _world.size():
        raise RuntimeError(
            f"all_gather: tensor_list must hold a tensor for each of {_world.size()} ranks, "
            f"got {len(tensor_list)}"
        )
    # Scripts gather a 0-d loss into tensors of shape [1].
    sized = all(isinstance(each, Tensor) and each.numel() == 1 for each in (tensor, *tensor_list))
    collectives.all_gather(tensor_list, tensor.detach().view_as(tensor_list[0]) if sized else tensor)
    return _done(async_op)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill `output_tensor` with the ranks' tensors, one after another."""
    _begin("all_gather_into_tensor", group, input_tensor)
    _check_tensor("all_gather_into_tensor: output_tensor", output_tensor)
    collectives.all_gather(output_tensor, input_tensor)
    return _done(async_op)


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Give `tensor`, on every rank, the values that it has on rank `src`."""
    _begin("broadcast", group, tensor)
    collectives.broadcast(tensor, _either("broadcast", "src", src, group_src))
    return _done(async_op)


def barrier(
    group: Group = None, async_op: bool = False, device_ids: Sequence[int] | None = None, timeout: Any = None
) -> Work | None:
    """Wait until every rank is here. `device_ids` and `timeout` have no effect."""
    require_group(group)
    collectives.barrier()
    return _done(async_op)


def all_gather_object(object_list: list[Any], obj: Any, group: Group = None) -> None:
    """Put each rank's `obj` into its place in `object_list`."""
    require_group(group)
    check_list("all_gather_object: object_list", object_list)
    if len(object_list) < _world.size():
        raise IndexError(
            f"all_gather_object: object_list must have a place for each of {_world.size()} ranks"
        )
    object_list[: _world.size()] = _world.gathered(
        sendable("all_gather_object: obj", obj), "all_gather_object()"
    )


def _is_destination(where: str, into: Any, dst: int | None, group_dst: int | None) -> bool:
    destination = 0 if dst is group_dst is None else _either(where, "dst", dst, group_dst)
    if (here := _world.rank() == destination) != bool(into):
        raise ValueError(
            f"{where}: rank {destination}, and no other, must give the list that gets the result"
        )
    _world.gathered(None, f"{where}() to rank {destination}")
    return here


def gather(
    tensor: Tensor,
    gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """As `all_gather`, but only rank `dst`, or 0, gives a list."""
    _begin("gather", group, tensor)
    if not _is_destination("gather", gather_list, dst, group_dst):
        gather_list = [tensor.detach().clone() for _ in range(_world.size())]
    return all_gather(gather_list or [], tensor, group, async_op)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """As `all_gather_object`, but only rank `dst`, or 0, gives a list."""
    require_group(group)
    _is_destination("gather_object", object_gather_list, dst, group_dst)
    all_gather_object(object_gather_list or [None] * _world.size(), obj, group)


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Replace the items by what they are on rank `src`, or 0. `device` has no effect."""
    require_group(group)
    source = 0 if src is group_src is None else _either("broadcast_object_list", "src", src, group_src)
    check_list("broadcast_object_list: object_list", object_list)
    data = sendable("broadcast_object_list: object_list", object_list) if _world.rank() == source else []
    object_list[:] = _world.gathered(data, f"broadcast_object_list() from rank {source}")[source]
