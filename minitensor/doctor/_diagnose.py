"""Opening all the checks around a block of the user's code."""

import contextlib
from collections.abc import Iterator

from minitensor import _world
from minitensor.device import DeviceLike, resolve

from ._accumulation import Accumulations
from ._carried_scale import CarriedScales
from ._collisions import Collisions
from ._history import History
from ._overflow import Overflows
from ._protocol import NewScalers, ScaledPenalty, ScalerUse, Schedules, StaleCasts
from ._range import Ranges
from ._ranks import Ranks
from ._replay import Recent
from ._report import Report
from ._shadow import Shadow
from ._short_formats import Float8Ranges, ShortFloats
from ._summary import Summary
from ._underflow import LostUpdates, Underflows
from .coverage import Coverage
from .tracker import Tracker


@contextlib.contextmanager
def diagnose(*, shadow: bool = False, ranks: bool = True, device: DeviceLike = None) -> Iterator[Report]:
    """Find out why a mixed-precision run goes wrong, by watching every op inside a `with` block.

    It gives a report, whose `findings` fill as the block runs. `print(report)` says what was tested, where
    each problem began and what to do about it. Watching changes no result.

    Args:
        shadow: Also run the forward pass in float32, to find results that are far off though finite.
        ranks: Under MPI, compare the ranks' loss scales and weights at the end. Every rank must then be in
            such a block, so pass False to diagnose only some.
        device: The chip that the block is meant to test. Work that runs elsewhere is then an error. This does
            not choose the device: `device.simulate` does.

    exp(12) is about 163,000, and float16 ends at 65504:

    >>> with paddle.amp.diagnose() as report, paddle.amp.auto_cast(level="O2"):
    ...     _ = paddle.exp(paddle.full([1], 12, "float16"))
    >>> [(finding.kind, finding.op) for finding in report.findings]
    [('forward_overflow', 'exp')]
    """
    chip = None if device is None else resolve(device).profile
    tracker, coverage = Tracker(), Coverage()
    history, ranges, recent = History(tracker), Ranges(tracker), Recent(tracker)
    summary = Summary(tracker, history, coverage, ranges)
    report = Report(history, summary)
    penalty = ScaledPenalty(tracker, report)
    # In this order, since each may ask those before it about the event at hand.
    checks = [tracker, coverage, history, summary, ScalerUse(tracker, report)]
    checks += [Overflows(tracker, report, history, ranges, recent, penalty), penalty, ranges]
    checks += [Underflows(tracker, report, ranges), Collisions(tracker, report, recent)]
    checks += [Accumulations(tracker, report, recent)]
    alone = LostUpdates, CarriedScales, NewScalers, Schedules, StaleCasts, Float8Ranges, ShortFloats
    checks += [check(tracker, report) for check in alone]
    checks += [Shadow(tracker, report, recent)] if shadow else []
    others = Ranks(tracker, report) if ranks and _world.size() > 1 else None
    with contextlib.ExitStack() as stack:
        stack.callback(report._close)
        for check in filter(None, [*checks, recent, others]):
            stack.enter_context(check)
        try:
            yield report
        except (Exception, KeyboardInterrupt) as error:
            summary.ended_by = type(error).__name__
            raise
        finally:
            tracker.finish()
            history.mark_skip()
            summary.conclude(report, chip)
    if others is not None:
        others.compare()
