"""Trading time for memory: forget a function's activations, and compute them again for backward.

The graph is recorded as usual, and only its saved values are dropped. So backward adds the same terms
in the same order, and no gradient changes by a bit.
"""

from collections.abc import Callable
from typing import Any

from minitensor.core.graph import Saved
from minitensor.core.mode import current_mode, switch
from minitensor.core.random import get_state, set_state
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor


class _Region:
    """One call, with all that is needed to repeat it."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any, same_random: bool) -> None:
        self._function, self._kwargs = function, kwargs
        self._args = [Saved(each) if isinstance(each, Tensor) else each for each in args]
        self._policy, self._random = current_mode().policy, get_state() if same_random else None
        self._layouts: list[Any] = []
        self._arrays: dict[int, Array] = {}

    def forget(self, tensor: Tensor) -> Saved:
        self._layouts.append((tensor._array.shape, tensor._format))
        return _Forgotten(tensor, self, len(self._layouts) - 1)

    def take(self, position: int) -> Array:
        if position not in self._arrays:
            self._repeat()
        return self._arrays.pop(position)

    def _repeat(self) -> None:
        tensors: list[Tensor] = []
        args = [each.restore("recompute") if isinstance(each, Saved) else each for each in self._args]
        now = get_state()
        set_state(self._random or now)
        try:
            with switch(grad_enabled=True, policy=self._policy, save=tensors.append):
                self._function(*args, **self._kwargs)
        finally:
            if self._random:
                set_state(now)
        if [(each._array.shape, each._format) for each in tensors] != self._layouts:
            raise RuntimeError("recompute: the function ran other ops the second time; it must repeat itself")
        self._arrays = {position: each._array for position, each in enumerate(tensors)}


class _Forgotten(Saved):
    def __init__(self, tensor: Tensor, region: _Region, position: int) -> None:
        super().__init__(tensor)
        self.region, self.position = region, position
        del self.array

    def restore(self, op: str) -> Any:
        self.array = self.region.take(self.position)
        try:
            return super().restore(op)
        finally:
            del self.array


def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, keeping only the arguments for backward, which calls it again.

    The second call runs under the same `auto_cast` and, unless `preserve_rng_state=False`, draws the same
    random numbers. As in Paddle, its side effects, such as BatchNorm's running statistics, happen twice.
    `use_reentrant` and `offload_indices` have no effect.
    """
    same_random = kwargs.pop("preserve_rng_state", True)
    kwargs = {key: value for key, value in kwargs.items() if key not in ("use_reentrant", "offload_indices")}
    with switch(save=_Region(function, args, kwargs, same_random).forget):
        return function(*args, **kwargs)
