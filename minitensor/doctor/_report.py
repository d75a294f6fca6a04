"""What the doctor found, as data and as text."""

import bisect
import dataclasses
import itertools
import json
import textwrap
from collections.abc import Hashable
from typing import Any

from minitensor._common.files.atomic import PathLike, write_atomically

from ._history import History
from ._page import render
from .tracker import Site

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

    def _where(self) -> str:
        layer = f" in layer {self.layer}" if self.layer else ""
        again = f" and {self.count - 1} more" if self.count > 1 else ""
        return f"{self.op}{layer}, {self.phase}, step {self.step}{again}"

    def __str__(self) -> str:
        body = textwrap.fill(self.message, 100, initial_indent="  ", subsequent_indent="  ")
        return f"{self.severity}: {self.kind}: {self._where()}\n  {self.file}:{self.line}\n{body}"


class Report:
    """What `diagnose` gives. `findings` is in order of first occurrence, and `print(report)` sums it up."""

    def __init__(self, history: History) -> None:
        self.findings: list[Finding] = []
        self._history = history
        self._clock = itertools.count()
        self._times: list[int] = []
        self._merged: dict[Hashable, tuple[Finding, int]] = {}

    def _add(
        self,
        kind: str,
        severity: str,
        site: Site,
        message: str,
        *,
        once: bool = False,
        time: int | None = None,
    ) -> Finding:
        """Note a finding, or count a repeat: at the same site or, with `once`, anywhere."""
        key = (kind, severity) if once else (kind, severity, site._replace(step=0))
        if key in self._merged:
            finding, latest = self._merged[key]
            finding.count += site.step > latest
        else:
            finding = Finding(kind, severity, *site[:6], message)
            time = next(self._clock) if time is None else time  # a cause may be confirmed late
            position = bisect.bisect(self._times, time)
            self._times.insert(position, time)
            self.findings.insert(position, finding)
        self._merged[key] = finding, site.step
        return finding

    @property
    def errors(self) -> list[Finding]:
        """The findings whose severity is "error"."""
        return [finding for finding in self.findings if finding.severity == "error"]

    def _headline(self) -> str:
        def counted(count: int, noun: str) -> str:
            return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"

        history = self._history
        if not history.steps() and not self.findings:
            return "no op ran, so nothing was checked"
        skipped = f", {history.skipped} skipped" if history.skipped else ""
        return f"{counted(len(self.findings), 'finding')} in {counted(history.steps(), 'step')}{skipped}"

    def __repr__(self) -> str:
        return f"<Report: {self._headline()}>"

    def __str__(self) -> str:
        worst = sorted(self.findings, key=lambda finding: finding.severity != "error")[:_SHOWN]
        lines = [f"AMP doctor: {self._headline()}.", *(str(each) for each in self.findings if each in worst)]
        if len(self.findings) > _SHOWN:
            lines.append(f"{len(self.findings) - _SHOWN} more are in report.findings and the HTML page.")
        return "\n\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """The findings, and the counts of steps and skipped steps, as plain data."""
        findings = [dataclasses.asdict(finding) for finding in self.findings]
        return {"findings": findings, "steps": self._history.steps(), "skipped": self._history.skipped}

    def save_json(self, path: PathLike) -> None:
        """Write `to_dict()`."""
        with write_atomically(path) as file:
            file.write(json.dumps(self.to_dict(), indent=2).encode())

    def save_html(self, path: PathLike) -> None:
        """Write one self-contained page: the findings, loss and scale over time, and each layer's range."""
        with write_atomically(path) as file:
            file.write(render(self._headline(), self.findings, self._history).encode(errors="replace"))
