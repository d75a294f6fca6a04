"""Listing the dtype that each op ran in, and why."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from minitensor.core.basics import cast, implicit_cast
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.core.tensor import Tensor

from ..policy import CASTABLE, Policy


class Row(NamedTuple):
    op: str
    layer: str | None
    inputs: tuple[str, ...]
    dtype: str
    reason: str


class _Tracer(Observer):
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._thread = threading.current_thread()
        self._layers: list[tuple[Any, str]] = []  # those being called, outermost first, with their names
        self._names: dict[int, str] = {}
        self._before_cast: dict[Tensor, Tensor] = {}

    def on_enter(self, layer: Any) -> None:
        if threading.current_thread() is not self._thread:
            return
        model = self._layers[0][0] if self._layers else layer
        caller, name = self._layers[-1] if self._layers else (layer, "")
        if not self._layers or (
            id(layer) not in self._names and any(each is layer for _, each in caller.named_modules())
        ):
            self._names = {id(each): path for path, each in model.named_modules()}
        # A layer that is no sublayer of the outermost one counts as part of its caller.
        self._layers.append((layer, self._names.get(id(layer), name)))

    def on_exit(self, layer: Any, result: Any) -> None:
        if threading.current_thread() is self._thread:
            del self._layers[-1:]

    def on_op(self, call: Call) -> None:
        if threading.current_thread() is not self._thread or current_mode().node is not None:
            return
        tensors = [x for x in call.inputs if isinstance(x, Tensor)]
        given = [self._before_cast.get(x, x) for x in tensors]
        if call.op is implicit_cast:
            self._before_cast[call.outputs[0]] = given[0]
            return
        self._before_cast.clear()
        floats = [] if call.op is cast else [x for x in tensors if x._format.is_float]
        leader = (floats or call.outputs)[0]
        inputs = tuple(x._format.name for x in given)
        layer = self._layers[-1][1] if self._layers else None
        self.rows.append(Row(call.op.name, layer, inputs, leader._format.name, _reason(call, leader)))


def _reason(call: Call, leader: Tensor) -> str:
    policy = current_mode().policy
    if not isinstance(policy, Policy):
        return "auto_cast is off"
    if not call.op.autocast:
        return "auto_cast leaves this op alone"
    if leader._format not in CASTABLE or not any(
        getattr(x, "_format", None) in CASTABLE for x in call.inputs
    ):
        return "auto_cast leaves these dtypes alone"
    return policy.choose(call.op.name, call.inputs, leader._device)[1]  # its casts never change its answer


@contextlib.contextmanager
def trace_dtypes() -> Iterator[list[Row]]:
    """Give a list that gains a row for each forward op that this thread runs inside a `with` block.

    A row is a named tuple:

    - `op`: The op's name, as the white and black lists spell it.
    - `layer`: Its name in the outermost layer's `named_sublayers`; "" for that layer, None outside any.
    - `inputs`: The dtypes of its tensors before they were cast for it. Those casts get no rows.
    - `dtype`: The dtype that it ran in.
    - `reason`: The rule of `auto_cast` that chose it, in words.

    >>> x = paddle.ones([2, 2])
    >>> with paddle.amp.debugging.trace_dtypes() as rows, paddle.amp.auto_cast():
    ...     _ = (x @ x).sum()
    >>> [(row.op, row.dtype, row.reason) for row in rows]
    [('matmul_v2', 'float16', 'white list'), ('reduce_sum', 'float32', 'black list')]
    """
    with _Tracer() as tracer:
        yield tracer.rows
