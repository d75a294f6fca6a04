"""A small thread pool. Kernels release the GIL, so Python threads run them in parallel.

numba's own pools are not used: OpenMP kills a forked child, and workqueue is not thread-safe.

A thread that has slept is slow to wake, and often wakes on the waker's own core. So before it blocks on
a queue, a thread watches a counter for a moment. The counters are only hints: the queues carry the work.
"""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import kernel
from .lanes import emitted

COUNT: int = numba.config.NUMBA_NUM_THREADS
_ELEMENTS_PER_THREAD = 1 << 16  # with fewer, handing the work over costs more than it saves
_LOOKS = 4000  # at a counter in one round, which takes about a microsecond
_POSTED, _FINISHED = 0, 16  # the counters' places, on separate cache lines


@intrinsic
def _give_way(typing: Any) -> Any:
    """Let another thread have this core, if one wants it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        name = "SwitchToThread" if os.name == "nt" else "sched_yield"
        builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), name), []
        )

    return numba.void(), emit


@intrinsic
def _look(typing: Any, counters: Any, place: Any) -> Any:
    """`counters[place]`, read afresh each time."""
    signature = numba.int64(counters, numba.intp)
    return emitted(
        signature, lambda e, data, i: e.builder.load_atomic(e.builder.gep(data, [i]), "acquire", 8)
    )


@kernel
def _watch(counters: Any, place: Any, target: Any, rounds: Any) -> None:
    """Wait a moment for a counter to reach `target`."""
    worker = place == _POSTED
    if worker:
        counters[_FINISHED] = target - 1
    for _ in range(rounds):
        for _ in range(_LOOKS):
            if _look(counters, place) >= target:
                for _ in range(4 * _LOOKS if worker else 0):  # so that the poster has let go of the GIL
                    _look(counters, place)
                return
        if worker:
            _give_way()


class _Worker:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[tuple[int, Callable[..., Any], tuple[Any, ...]]] = SimpleQueue()
        self.results: SimpleQueue[Any] = SimpleQueue()
        self.counters, self.posted = np.zeros(32, np.int64), 0
        threading.Thread(target=self._work, name="minitensor", daemon=True).start()

    def _work(self) -> None:
        while True:
            number = self._serve()
            _watch(self.counters, _POSTED, number + 1, 1000)

    def _serve(self) -> int:
        """A method of its own, so that no array of a job outlives it."""
        number, function, args = self.jobs.get()
        self.results.put(_attempt(function, args))
        return number

    def post(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.posted += 1
        self.jobs.put((self.posted, function, args))
        self.counters[_POSTED] = self.posted

    def result(self) -> Any:
        try:
            return _attempt(*self.jobs.get_nowait()[1:])  # it has not even begun, so its core is busy
        except Empty:
            _watch(self.counters, _FINISHED, self.posted, 200)
            return self.results.get()


def _attempt(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    try:
        return function(*args)
    except Exception as error:
        return error


_idle: list[list[_Worker]] = [[]]  # the one team, unless a thread has taken it out

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _idle.__setitem__(slice(None), [[]]))  # threads do not survive


def run(function: Callable[..., Any], calls: list[tuple[Any, ...]], shared: tuple[Any, ...] = ()) -> bool:
    """Make each call on a thread of its own, this one included. Return whether any returned true.

    `shared` are the first arguments of every call.
    """
    if not calls[1:]:
        return function(*shared, *calls[0])
    calls = [(*shared, *args) for args in calls]
    try:
        team = _idle.pop()
    except IndexError:  # another thread has the team, so the cores are busy anyway
        return any([function(*args) for args in calls])  # noqa: C419 (every call must run)
    try:
        team += [_Worker() for _ in calls[len(team) + 1 :]]
        for worker, args in zip(team, calls[1:], strict=False):
            worker.post(function, args)
        answers = [_attempt(function, calls[0]), *(worker.result() for worker in team[: len(calls) - 1])]
    except BaseException:
        team = []  # after Ctrl-C, a result may still be on its way
        raise
    finally:
        _idle.append(team)
    for answer in answers:
        if isinstance(answer, Exception):
            raise answer
    return any(answers)


def run_ranges(function: Callable[..., Any], count: int, elements: int, *args: Any) -> bool:
    """Call `function(*args, first, last)` on ranges that cover `count` items with `elements` in all."""
    if (
        elements < 2 * _ELEMENTS_PER_THREAD
        or (parts := min(COUNT, count, elements // _ELEMENTS_PER_THREAD)) < 2
    ):
        return bool(function(*args, 0, count))
    return run(function, [(count * i // parts, count * (i + 1) // parts) for i in range(parts)], args)


def run_sliced(function: Callable[..., Any], arrays: list[Any], *rest: Any) -> bool:
    """Run an elementwise kernel over flat arrays of one length (or None), a slice for each thread."""
    size = arrays[0].size
    if size < 2 * _ELEMENTS_PER_THREAD or (parts := min(COUNT, size // _ELEMENTS_PER_THREAD)) < 2:
        return bool(function(*arrays, *rest))
    cuts = [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]
    return run(function, [(*(a if a is None else a[cut] for a in arrays), *rest) for cut in cuts])
