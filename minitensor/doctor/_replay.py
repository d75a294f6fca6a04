"""Going back over the last few ops without their rounding, to find the one where something was lost."""

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minitensor.core.formats import FORMAT_OF
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.core.op import Op
from minitensor.core.rounding import Array, ignore_float_errors, round_to, widen
from minitensor.core.tensor import Tensor

from .tracker import Site, Tracker

_KEPT = 24  # ops. Their arrays stay alive, so this bounds the memory too.
_SMALL = 1 << 16  # elements
_TABLE = 4096  # elements


class Step(NamedTuple):
    """One forward op, by its arrays: holding its tensors would change what a script may do with them."""

    op: Op | None  # None if the values were only copied, or made outside any op
    arrays: list[Any]  # the inputs, then the result
    attrs: dict[str, Any]
    site: Site

    @ignore_float_errors
    def exact(self, exact: dict[int, Array]) -> Array:
        """The result before rounding, where the inputs with these ids have other values."""
        inputs = [
            exact[id(x)] if id(x) in exact else widen(x) if isinstance(x, np.ndarray) else x
            for x in self.arrays[:-1]
        ]
        if self.op is None:
            return np.broadcast_to(inputs[0], self.arrays[-1].shape)
        result = self.op.rule(*inputs, **self.attrs)
        return np.asarray(result[0] if self.op.returns_several else result)

    def rounds(self) -> bool:
        return FORMAT_OF[self.arrays[-1].dtype].is_narrow and not (self.op and self.op.moves)


def unrounded(chain: Sequence[Step], given: dict[int, Array] | None = None) -> dict[int, Array]:
    """What these steps, given latest first, would have made without rounding, by the ids of their results."""
    exact = dict(given or {})
    for step in reversed(chain):
        exact[id(step.arrays[-1])] = step.exact(exact)
    return exact


def culprit(chain: Sequence[Step], is_cured: Callable[[dict[int, Array]], Any]) -> Step | None:
    """The latest step from which on it would be enough not to round."""
    if not chain or not is_cured(unrounded(chain)):  # rounding only some of the steps may cure it by luck
        return None
    suspects = (i for i, step in enumerate(chain) if step.rounds())
    return next((chain[i] for i in suspects if is_cured(unrounded(chain[: i + 1]))), None)


class _Table(NamedTuple):
    values: weakref.ref[Array]
    step: Step  # without its result, which it must not keep alive
    depth: int  # ops since the rounding


class Recent(Observer):
    """Open it after the checks that ask it, so that they do not find the op at hand in it.

    A table, such as a noise schedule, is used long after it was rounded. So how small constants were made
    is remembered for as long as they live.
    """

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._steps: deque[Step] = deque(maxlen=_KEPT)
        self._tables: dict[int, _Table] = {}  # by id

    def step_of(self, call: Call) -> Step:
        out: Any = call.outputs[0]
        arrays = [x._array if isinstance(x, Tensor) else x for x in (*call.inputs, out)]
        attrs = call.attrs | {"unit": out._device.matrix_unit} if call.op.takes_unit else call.attrs
        return Step(call.op, arrays, attrs, out._node.site if out._node else self._tracker.here(call.op.name))

    def on_op(self, call: Call) -> None:
        if current_mode().node is None and call.outputs[0]._format.is_float and call.op.name != "set_value":
            self._steps.append(step := self.step_of(call))
            if call.outputs[0]._node is None and not call.op.outputs[1:] and not call.op.matrix:
                self._note_table(step)

    def _note_table(self, step: Step) -> None:
        if step.arrays[-1].size > _TABLE:
            return
        *inputs, result = [x for x in step.arrays if isinstance(x, np.ndarray)]
        inputs = [x for x in inputs if x.dtype.kind not in "biu"]
        tables = [self._tables.get(id(x)) for x in inputs]
        if step.op and step.op.name == "cast" and inputs and not tables[0]:
            if step.rounds():
                self._keep(result, Step(None, [np.array(widen(inputs[0]))], {}, step.site), 0)
        elif any(tables) and all(table or x.size == 1 for table, x in zip(tables, inputs, strict=True)):
            depth = 1 + max(table.depth for table in tables if table)
            if depth < _KEPT // 2:
                self._keep(result, step._replace(arrays=step.arrays[:-1]), depth)

    def _keep(self, values: Array, step: Step, depth: int) -> None:
        key, tables = id(values), self._tables
        if key not in tables:
            tables[key] = _Table(weakref.ref(values, lambda _: tables.pop(key, None)), step, depth)

    def maker_of(self, values: Array) -> Step | None:
        """The latest step, if these values are its result."""
        return self._steps[-1] if self._steps and self._steps[-1].arrays[-1] is values else None

    def is_table(self, values: Array) -> bool:
        return id(values) in self._tables

    def on_constant(self, exact: Array, rounded: Array) -> None:
        if rounded.size <= _TABLE:
            step = Step(None, [np.array(widen(exact), np.float32)], {}, self._tracker.here("cast"))
            self._keep(rounded, step, 0)

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        target = tensor._array
        self._tables.pop(id(target), None)
        if values is None or not self.maker_of(values) or target.size > _SMALL:
            return self._steps.clear()
        old = target.copy()  # an in-place op is about to lose its input
        for step in self._steps:
            step.arrays[:] = [old if each is target else each for each in step.arrays]
        self._steps.append(Step(None, [values, target], {}, self._steps[-1].site))

    def on_step(self, optimizer: Any) -> None:
        self._steps.clear()

    def leading_to(self, inputs: Sequence[Any]) -> list[Step]:
        """The recent steps from which these arrays come, latest first. It goes back past no two products."""
        wanted = {id(x): x for x in inputs if isinstance(x, np.ndarray)}
        chain, products = [], 0
        for step in reversed(self._steps):
            if id(step.arrays[-1]) in wanted:
                products += bool(step.op and step.op.matrix)
                if products > 1:
                    break
                del wanted[id(step.arrays[-1])]
                wanted |= {id(x): x for x in step.arrays[:-1] if isinstance(x, np.ndarray)}
                chain.append(step)
        while older := [key for key in wanted if key in self._tables]:
            key = max(older, key=lambda key: self._tables[key].depth)
            array, (op, arrays, attrs, site) = wanted.pop(key), self._tables[key].step
            step = Step(op, [*arrays, array], attrs, site._replace(step=self._tracker.step))
            again = round_to(step.exact({}), FORMAT_OF[array.dtype])
            if np.array_equal(again, array):  # or else it was trained, or an input was overwritten
                wanted |= {id(x): x for x in arrays if isinstance(x, np.ndarray)}
                chain.append(step)
        return chain
