"""A small thread pool. Kernels release the GIL, so Python threads run them in parallel.

numba's own pools are not used: OpenMP kills a forked child, and workqueue is not thread-safe.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numba

COUNT: int = numba.config.NUMBA_NUM_THREADS
_ELEMENTS_PER_THREAD = 1 << 17  # with fewer, waking a thread costs more than it saves

_jobs: SimpleQueue[tuple[Callable[..., Any], tuple[Any, ...], SimpleQueue[Any]]] = SimpleQueue()
_workers: list[threading.Thread] = []


def _forget_workers() -> None:
    global _jobs
    _jobs = SimpleQueue()
    _workers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)  # threads do not survive a fork


def _serve(function: Callable[..., Any], args: tuple[Any, ...], results: SimpleQueue[Any]) -> None:
    try:
        results.put(function(*args))
    except BaseException as error:
        results.put(error)


def _work() -> None:
    while True:
        _serve(*_jobs.get())


def run(function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> bool:
    """Make each call on a thread of its own, this one included. Return whether any returned true."""
    if len(calls) == 1:
        return bool(function(*calls[0]))
    while len(_workers) < len(calls) - 1:
        _workers.append(worker := threading.Thread(target=_work, name="minitensor", daemon=True))
        worker.start()
    results: SimpleQueue[Any] = SimpleQueue()
    for args in calls[1:]:
        _jobs.put((function, args, results))
    _serve(function, calls[0], results)
    answers = [results.get() for _ in calls]
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return any(answers)


def run_sliced(function: Callable[..., Any], arrays: tuple[Any, ...], *rest: Any) -> bool:
    """Run an elementwise kernel over flat arrays of one length (or None), a slice for each thread."""
    size = len(arrays[0])
    parts = min(COUNT, size // _ELEMENTS_PER_THREAD)
    if parts < 2:
        return bool(function(*arrays, *rest))
    cuts = [slice(size * part // parts, size * (part + 1) // parts) for part in range(parts)]
    return run(function, [(*(a if a is None else a[cut] for a in arrays), *rest) for cut in cuts])
