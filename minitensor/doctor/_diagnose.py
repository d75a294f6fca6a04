"""Opening all the checks around a block of the user's code."""

import contextlib
from collections.abc import Iterator

from minitensor import _world

from ._history import History
from ._overflow import Overflows
from ._protocol import EarlyClipping, Ranks
from ._report import Report
from ._shadow import Shadow
from ._underflow import LostUpdates, Underflows
from .tracker import Tracker


@contextlib.contextmanager
def diagnose(*, shadow: bool = False, ranks: bool = True) -> Iterator[Report]:
    """Watch every op inside a `with` block, and collect the causes of trouble. No bit of the run changes.

    Args:
        shadow: Also run the forward pass in float32, to find where results part with no inf anywhere.
        ranks: Under MPI, compare the ranks' scales and weights at the end. Every rank must then diagnose.

    >>> with paddle.amp.diagnose() as report, paddle.amp.auto_cast(level="O2"):
    ...     _ = paddle.exp(paddle.full([1], 12, "float16"))
    >>> [(finding.kind, finding.op) for finding in report.findings]
    [('forward_overflow', 'exp')]
    """
    tracker = Tracker()
    history = History(tracker)
    report = Report(history)
    checks = [tracker, history, Overflows(tracker, report, history)]
    checks += [check(tracker, report) for check in (Underflows, LostUpdates, EarlyClipping)]
    checks += [Shadow(tracker, report)] if shadow else []
    others = Ranks(tracker, report) if ranks and _world.size() > 1 else None
    with contextlib.ExitStack() as stack:
        for check in checks if others is None else [*checks, others]:
            stack.enter_context(check)
        yield report
    if others is not None:
        others.compare()
