"""Which op of one run is which op of another, in time linear in their length.

Steps repeat, so a general diff is slow on them, and is as happy to pair an op with its twin in another step.
"""

import itertools
from collections.abc import Iterator, Sequence

Key = tuple[str, int]  # an op's name and the size of its result
_LOOK_AHEAD = 16


def pairs(first: Sequence[Key], second: Sequence[Key]) -> Iterator[tuple[int, int]]:
    """The places of the ops that both ran. With as many backward passes in each, none pairs across steps."""
    steps = _steps(first), _steps(second)
    if len(steps[0]) != len(steps[1]):
        steps = [range(len(first))], [range(len(second))]
    runs = _Runs(first, second)
    *whole, rest = zip(*steps, strict=True)
    for ours, theirs in whole:  # from the end, since only one may begin with an update or an evaluation
        yield from reversed([*runs.pairs(ours[::-1], theirs[::-1])])
    yield from runs.pairs(*rest)


def _steps(run: Sequence[Key]) -> list[range]:
    """The run, cut after each backward pass."""
    backward = [name.endswith("_grad") for name, _ in run] + [False]
    ends = [i + 1 for i in range(len(run)) if backward[i] and not backward[i + 1]]
    return [range(start, end) for start, end in itertools.pairwise([0, *ends, len(run)])]


class _Runs:
    def __init__(self, first: Sequence[Key], second: Sequence[Key]) -> None:
        self._first, self._second = first, second

    def pairs(self, ours: range, theirs: range) -> Iterator[tuple[int, int]]:
        while ours and theirs:
            if self._first[ours[0]] != self._second[theirs[0]]:
                if (skips := self._rejoin(ours, theirs)) is None:
                    return
                yield from self.pairs(ours[: skips[0]], theirs[: skips[1]])  # shorter likenesses on the way
                ours, theirs = ours[skips[0] :], theirs[skips[1] :]
            yield ours[0], theirs[0]
            ours, theirs = ours[1:], theirs[1:]

    def _rejoin(self, ours: range, theirs: range) -> tuple[int, int] | None:
        """How many ops each must skip to agree again: few, and so as to agree for long."""
        seen: tuple[dict[Key, int], ...] = {}, {}
        found: list[tuple[int, int]] = []
        for skip in range(max(len(ours), len(theirs))):
            if found and skip > max(found[0]) + _LOOK_AHEAD:
                break
            if skip < len(ours):
                seen[0].setdefault(key := self._first[ours[skip]], skip)
                found += [(skip, seen[1][key])] if key in seen[1] else []
            if skip < len(theirs):
                seen[1].setdefault(key := self._second[theirs[skip]], skip)
                found += [(seen[0][key], skip)] if key in seen[0] else []
        return max(found, key=lambda s: self._agreement(ours[s[0] :], theirs[s[1] :]) - sum(s), default=None)

    def _agreement(self, ours: range, theirs: range) -> int:
        alike = (self._first[i] == self._second[j] for i, j in zip(ours[:_LOOK_AHEAD], theirs, strict=False))
        return sum(itertools.takewhile(bool, alike))
