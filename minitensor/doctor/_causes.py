"""The first cause of an inf or a NaN, and the facts from which its finding is worded."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from minitensor.core.formats import FORMAT_OF, Format, float32
from minitensor.core.rounding import Array, all_finite, round_to, widen
from minitensor.device import Profile

from ._replay import Step, culprit, unrounded
from .tracker import Fate, Site

_MASK = -8192  # masks are at least this far below zero


class Vanished(NamedTuple):
    """A rounding that led a later op to a singular point."""

    site: Site
    exact: float
    rounded: float
    dtype: Format
    constant: float | None  # the epsilon or bound, if the script wrote one


@dataclass
class Cause:
    site: Site
    time: int
    value: float  # the true one; not finite if no float could hold it
    dtype: Format
    profile: Profile
    fate: Fate = field(default_factory=Fate)
    saturates: bool = False
    matrix: bool = False
    trains: bool = True  # as opposed to evaluating
    inherited: bool = False  # an input was not finite already, for no reason that we saw
    injected: bool = False
    of_gradient: bool = False  # the user computed it from a scaled gradient
    masks: int = 0  # how many of its inputs are masks
    skips: bool = False  # it raised the flag after the scaler had cleared it, and so cost the step
    erased: tuple[str, int] | None = None  # the line that cleared the flag before anything had checked it
    erased_by_scaler: bool = False
    only_read: bool = False  # it was seen to reach a value that the script read, but not the loss
    confirmed: bool = False  # one in a table may come to matter many steps later
    explain: Any = None  # what looks for `vanished`, which is too slow to do for each masked NaN
    vanished: Vanished | None = None

    def explained(self) -> Vanished | None:
        if self.explain is not None:
            self.explain, self.vanished = None, None if math.isfinite(self.value) else self.explain()
        return self.vanished


def worst(exact: Array, dtype: Format) -> float | None:
    """The largest finite value that `dtype` cannot hold."""
    lost = exact[np.isfinite(exact) & ~np.isfinite(widen(round_to(exact, dtype)))]
    return float(lost[np.abs(lost).argmax()]) if lost.size else None


def holds_minimum(array: Array, dtype: Format) -> bool:
    """Whether it holds `finfo.min` of its own dtype or of `dtype`, as a mask does on purpose."""
    own = FORMAT_OF[array.dtype]
    return own.is_float and any((widen(array) == each.min).any() for each in (own, dtype))


def is_mask(array: Array) -> bool:
    """Whether it holds nothing but zeros and large negative numbers."""
    values = widen(array)
    return array.dtype.kind not in "biu" and bool(values.any() and ((values == 0) | (values < _MASK)).all())


def vanished_in(chain: list[Step], is_cured: Callable[[dict[int, Array]], Any]) -> Vanished | None:
    """What was lost in the step to blame. Autocast's cast of a product's input counts as the product."""
    if (step := culprit(chain, is_cured)) is None:
        return None
    for user in chain if step.site.op == "cast" else ():
        takes_it = any(x is step.arrays[-1] for x in user.arrays[:-1])
        lowered = takes_it and user.op and user.op.matrix and user.site[4:6] == step.site[4:6]
        if lowered and abs((found := _lost_in(user, unrounded(chain))).rounded) == 1:
            return found
    return _lost_in(step, {})


def _lost_in(step: Step, given: dict[int, Array]) -> Vanished:
    """At best a value that became 0 or 1, and otherwise the most changed."""
    exact, dtype = step.exact(given).astype(np.float64).ravel(), FORMAT_OF[step.arrays[-1].dtype]
    rounded = widen(step.arrays[-1]).ravel()
    change = np.nan_to_num(np.abs(exact - rounded) / np.maximum(np.abs(exact), 1e-300), posinf=0)
    at = (change + (change > 0) * np.isin(np.abs(rounded), (0, 1))).argmax()
    numbers = [x for x in (*step.arrays[:-1], *step.attrs.values()) if np.size(x) == 1 and step.op is None]
    numbers += [x for x in (*step.arrays[:-1], *step.attrs.values()) if isinstance(x, float)]
    values = sorted((float(np.asarray(x).item()) for x in numbers), key=lambda x: abs(x - exact[at]))
    near = (x for x in values if math.isclose(x, exact[at], rel_tol=1e-6) or 0 < abs(x) < dtype.eps)
    return Vanished(step.site, float(exact[at]), float(rounded[at]), dtype, next(near, None))


def lost_beside_one(chain: list[Step]) -> Vanished | None:
    """A number such as 1 - 1e-9, which is 1 in float32 too, if float64 would keep the latest step finite."""
    for step in chain:
        for x in (*step.arrays, *step.attrs.values()):
            if isinstance(x, float) and 0 < abs(abs(x) - 1) < float32.eps / 2 and abs(np.float32(x)) == 1:
                arrays = (each for it in chain for each in it.arrays if isinstance(each, np.ndarray))
                wide = {
                    id(each): widen(each).astype(np.float64)
                    for each in arrays
                    if each.dtype.kind not in "biu"
                }
                if all_finite(unrounded(chain, wide)[id(chain[0].arrays[-1])]):
                    return Vanished(step.site, x, round(x), FORMAT_OF[step.arrays[-1].dtype], x)
    return None
