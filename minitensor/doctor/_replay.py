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


def unrounded(chain: Sequence[Step]) -> dict[int, Array]:
    """What these steps, given latest first, would have made without rounding, by the ids of their results."""
    exact: dict[int, Array] = {}
    for step in reversed(chain):
        exact[id(step.arrays[-1])] = step.exact(exact)
    return exact


def culprit(chain: Sequence[Step], is_cured: Callable[[dict[int, Array]], Any]) -> Step | None:
    """The latest step from which on it would be enough not to round."""
    suspects = (i for i, step in enumerate(chain) if step.rounds())
    return next((chain[i] for i in suspects if is_cured(unrounded(chain[: i + 1]))), None)


class Recent(Observer):
    """Open it after the checks that ask it, so that they do not find the op at hand in it."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._steps: deque[Step] = deque(maxlen=_KEPT)
        self._constants: dict[int, tuple[weakref.ref[Array], Array, Site]] = {}  # by the rounded one's id

    def step_of(self, call: Call) -> Step:
        out: Any = call.outputs[0]
        arrays = [x._array if isinstance(x, Tensor) else x for x in (*call.inputs, out)]
        attrs = call.attrs | {"unit": out._device.matrix_unit} if call.op.takes_unit else call.attrs
        return Step(call.op, arrays, attrs, out._node.site if out._node else self._tracker.here(call.op.name))

    def on_op(self, call: Call) -> None:
        if current_mode().node is None and call.outputs[0]._format.is_float and call.op.name != "set_value":
            self._steps.append(self.step_of(call))

    def on_constant(self, exact: Array, rounded: Array) -> None:
        if rounded.size <= 4096:  # a buffer may be used long after it was converted
            key, constants = id(rounded), self._constants
            known = weakref.ref(rounded, lambda _: constants.pop(key, None))
            constants[key] = known, np.array(widen(exact), np.float32), self._tracker.here("cast")

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        target = tensor._array
        self._constants.pop(id(target), None)
        if not self._steps or values is not self._steps[-1].arrays[-1] or target.size > _SMALL:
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
        for key, array in wanted.items():
            if key in self._constants:
                _, exact, site = self._constants[key]
                if np.array_equal(round_to(exact, FORMAT_OF[array.dtype]), array):  # or else it was trained
                    chain.append(Step(None, [exact, array], {}, site._replace(step=self._tracker.step)))
        return chain
