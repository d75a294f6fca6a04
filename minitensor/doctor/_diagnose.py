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
    """Find out why a mixed-precision run goes wrong, by watching every op inside a `with` block.

    It gives a report, whose `findings` fill as the block runs. `print(report)` says where each problem began
    and what to do about it. Watching changes no result.

    Args:
        shadow: Also run the forward pass in float32, to find results that are far off though finite.
        ranks: Under MPI, compare the ranks' loss scales and weights at the end. Every rank must then be in
            such a block, so pass False to diagnose only some.

    exp(12) is about 163,000, and float16 ends at 65504:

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
