"""What the doctor found, as data and as text."""

import bisect
import dataclasses
import itertools
import json
import linecache
import os
import re
import textwrap
from collections.abc import Callable, Hashable
from typing import Any

from minitensor._common.files.atomic import PathLike, write_atomically
from minitensor.core.observers import Observer

from ._history import History
from ._messages import counted
from ._page import render
from ._summary import Summary
from .tracker import Site, Tracker

_SHOWN = 8


@dataclasses.dataclass
class Finding:
    """One cause of trouble, where it first occurred.

    Attributes:
        kind: Such as "forward_overflow". docs/doctor.md lists them.
        severity: "info", "warning" or "error".
        op: Paddle's name for the op. In the backward pass it is the op whose gradient was computed.
        layer: Its name in the outermost layer's `named_sublayers`; "" for that layer, None outside any.
        phase: "forward", "backward" or "optimizer".
        step: The iteration, from 0, skipped ones included.
        count: In how many steps it occurred.
    """

    kind: str
    severity: str
    op: str
    layer: str | None
    phase: str
    step: int
    file: str
    line: int
    message: str
    count: int = 1
    _model = ""  # the class of the outermost layer

    def _where(self) -> str:
        layer = f" in layer {self.layer}" if self.layer else ""
        again = f" and {self.count - 1} more" if self.count > 1 else ""
        return f"{self.op or 'the run'}{layer}, {self.phase}, step {self.step}{again}"

    def _source_line(self) -> str:
        return f"{self.file.removeprefix(os.getcwd() + os.sep)}:{self.line}"

    def __str__(self) -> str:
        body = textwrap.fill(self.message, 100, initial_indent="  ", subsequent_indent="  ")
        source = textwrap.indent(linecache.getline(self.file, self.line).strip()[:200], "\n    ")
        return f"{self.severity}: {self.kind}: {self._where()}\n  {self._source_line()}{source}\n{body}"


def _without_numbers(finding: Finding) -> str:
    return re.sub(r"[-+]?\d[\d.,e+-]*", "", f"{finding.severity} {finding.op} {finding.message}")


Words = str | Callable[[], tuple[str, str]]  # or what gives the severity and the message, as things stand


class Report:
    """What `diagnose` gives. `print(report)` says what was tested, and what was found."""

    def __init__(self, history: History, summary: Summary) -> None:
        self._findings: list[Finding] = []
        self._history, self._summary = history, summary
        self._clock = itertools.count()
        self._times: list[int] = []
        self._merged: dict[Hashable, tuple[Finding, int]] = {}
        self._open: dict[Hashable, Callable[[], tuple[str, str]]] = {}
        self._imprecise = -1

    @property
    def findings(self) -> list[Finding]:
        """In order of first occurrence, with repeats merged. Their words keep up with the run."""
        for key, words in self._open.items():
            finding = self._merged[key][0]
            finding.severity, finding.message = words()
        return self._findings

    def _close(self) -> None:
        """Settle the words, and let go of what they are made from."""
        _ = self.findings
        self._open.clear()

    def _add(
        self,
        kind: str,
        severity: str,
        site: Site,
        words: Words,
        *,
        once: bool = False,
        by_line: bool = False,
        time: int | None = None,
        reword: bool = False,
    ) -> Finding:
        """Note a finding, or count a repeat: at the same site, on the same line or, with `once`, anywhere."""
        key = kind, severity, None if once else site[4:6] if by_line else site._replace(step=0)
        if callable(words) and (reword or key not in self._merged):
            self._open[key] = words
        if key in self._merged:
            finding, latest = self._merged[key]
            finding.count += site.step > latest
        else:
            finding = Finding(kind, severity, *site[:6], words()[1] if callable(words) else words)
            finding._model = site.model
            time = next(self._clock) if time is None else time  # a cause may be confirmed late
            position = bisect.bisect(self._times, time)
            self._times.insert(position, time)
            self._findings.insert(position, finding)
        self._merged[key] = finding, site.step
        return finding

    def _add_loss_of_precision(self, site: Site, message: str) -> Finding | None:
        if self._imprecise == site.step:  # what parts later in the step may only follow from the first
            return None
        self._imprecise = site.step
        return self._add("precision_loss", "warning", site, message, by_line=True)

    @property
    def errors(self) -> list[Finding]:
        """The findings whose severity is "error"."""
        return [finding for finding in self.findings if finding.severity == "error"]

    def _headline(self) -> str:
        history = self._history
        if not history.steps() and not self.findings:
            return "no op ran, so nothing was checked"
        skipped = f", {count} skipped" if (count := self._summary.to_dict()["skipped"]) else ""
        found = f"{counted(len(self.findings), 'finding')} in {counted(history.steps(), 'step')}{skipped}"
        return f"the run failed, after {found}" if self._summary.ended_by else found

    def _worst_first(self) -> list[Finding]:
        return sorted(self.findings, key=lambda finding: ("error", "warning", "info").index(finding.severity))

    def __repr__(self) -> str:
        return f"<Report: {self._headline()}>"

    def __str__(self) -> str:
        tested = (textwrap.fill(line, 100, subsequent_indent="  ") for line in self._summary.lines())
        lines = ["\n".join([f"AMP doctor: {self._headline()}.", *tested])]
        alike: dict[Hashable, list[Finding]] = {}  # one line of source may serve many layers
        for each in self._worst_first():
            alike.setdefault((each.kind, each.file, each.line, _without_numbers(each)), []).append(each)
        for first, *others in list(alike.values())[:_SHOWN]:
            layers = ", ".join(each.layer or "the model itself" for each in others)
            also = textwrap.shorten(f"Likewise in {counted(len(others), 'more place')}: {layers}.", 98)
            lines.append(f"{first}\n  {also}" if others else str(first))
        if hidden := sum(map(len, list(alike.values())[_SHOWN:])):
            lines.append(f"{hidden} more are in report.findings and the HTML page.")
        return "\n\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """The findings, and what was tested, as plain data."""
        findings = [dataclasses.asdict(finding) for finding in self.findings]
        return {"findings": findings, **self._summary.to_dict()}

    def save_json(self, path: PathLike) -> None:
        """Write `to_dict()`."""
        with write_atomically(path) as file:
            file.write(json.dumps(self.to_dict(), indent=2).encode())

    def save_html(self, path: PathLike) -> None:
        """Write one self-contained page: the findings, loss and scale over time, and each layer's range."""
        with write_atomically(path) as file:
            page = render(self._headline(), self._summary.lines(), self._worst_first(), self._history)
            file.write(page.encode(errors="replace"))


class Check(Observer):
    """One kind of trouble to look for."""

    def __init__(self, tracker: Tracker, report: Report) -> None:
        self._tracker, self._report = tracker, report
