"""Counting how often each op ran in each dtype."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer, observers
from minitensor.core.tensor import Tensor

_COLUMNS = {"float16": 0, "bfloat16": 1, "float32": 2}


def update_name(optimizer: Any) -> str:
    """Paddle's name for the op of an optimizer's update, such as "sgd_"."""
    return f"{getattr(optimizer, 'type', type(optimizer).__name__.lower())}_"


class _Counter(Observer):
    def __init__(self) -> None:
        self.calls: dict[str, list[int]] = defaultdict(lambda: [0] * 4)

    def _count(self, op: str, tensor: Tensor) -> None:
        self.calls[op][_COLUMNS.get(tensor._format.name, 3)] += 1

    def on_op(self, call: Call) -> None:
        if current_mode().node is None:
            tensors = [x for x in call.inputs if isinstance(x, Tensor)]
            self._count(call.op.name, next((x for x in tensors if x._format.is_float), tensors[0]))

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        self._count(update_name(optimizer), parameter)


_counter = _Counter()


def is_counting() -> bool:
    return _counter in observers


def set_counting(counting: bool) -> None:
    """Start or stop, without clearing or printing the counts."""
    if counting != is_counting():
        (observers.append if counting else observers.remove)(_counter)


def enable_operator_stats_collection() -> None:
    """Start counting forward ops and optimizer updates, by the dtype of their inputs."""
    if not is_counting():
        _counter.calls.clear()
        set_counting(True)


def disable_operator_stats_collection() -> None:
    """Stop counting, and print the table."""
    if not is_counting():
        return
    set_counting(False)
    titles = (f"{title:-^17}" for title in (" FP16 Calls ", " BF16 Calls ", " FP32 Calls", " Other Calls "))
    print(f"<{' op list ':-^120}>\n<{' Op Name ':-^40} | {' | '.join(titles)}>")
    for op, counts in sorted(_counter.calls.items()):
        print(f"  {op:<40}" + "".join(f"|  {count:<17}" for count in counts))
    print(f"<{f' op count: {len(_counter.calls)} ':-^120}>\n")


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[None]:
    """Count the ops inside a `with` block, and print the table at its end."""
    enable_operator_stats_collection()
    try:
        yield
    finally:
        disable_operator_stats_collection()


def get_low_precision_op_list() -> dict[str, str]:
    """The latest counts: for each op, "float16,bfloat16,float32,other"."""
    return {op: ",".join(map(str, counts)) for op, counts in sorted(_counter.calls.items())}
