"""The release of torch that the stand-in follows."""

import operator
import re
from typing import Any


class _Version(str):
    """As in torch, it compares by its numbers with a string or a tuple, so "2.13" is later than "2.9"."""

    def _beside(self, other: Any) -> tuple[list[int], list[int]]:
        ours, theirs = (re.findall(r"\d+", str(each).partition("+")[0])[:3] for each in (self, other))
        return [*map(int, ours)], [*map(int, theirs), 0, 0][:3]

    def __lt__(self, other: Any) -> bool:
        return operator.lt(*self._beside(other))

    def __gt__(self, other: Any) -> bool:
        return operator.gt(*self._beside(other))

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other


__version__ = _Version("2.13.0+minitensor")
cuda = hip = None  # it was built against no toolkit
