"""The report as one HTML page, with its charts as inline SVG. It has no script and fetches nothing."""

import linecache
import math
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import numpy as np

from ._history import HIGHEST, LOWEST, History, Point

_STYLE = """
:root { color-scheme: light dark; --line: #8886; --error: #d33; --warning: #c70; --info: #27c; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em; }
body { overflow-wrap: anywhere; }
h1 { font-size: 1.5em; } h2 { font-size: 1.15em; margin-top: 2em; }
article { border-left: 4px solid var(--tone); background: #8881; padding: .5em 1em; margin: 1em 0; }
p { margin: .25em 0; } article b { color: var(--tone); }
.error { --tone: var(--error); } .warning { --tone: var(--warning); } .info { --tone: var(--info); }
code, td { font-size: .9em; } .note, code { opacity: .75; }
pre { white-space: pre-wrap; background: #8882; margin: 0; padding: .4em; }
svg { width: 100%; display: block; } text { font-size: 12px; fill: currentColor; }
.axis { stroke: var(--line); } .curve { fill: none; stroke: var(--info); stroke-width: 1.5; }
.skip { stroke: var(--error); opacity: .5; } .bad { fill: var(--error); } .good { fill: var(--info); }
.faint { fill: var(--warning); } .range { fill: #8882; }
table { width: 100%; table-layout: fixed; border-collapse: collapse; } th { text-align: left; }
td, th { border-bottom: 1px solid var(--line); padding: 2px 6px; } th:first-child { width: 26%; }
"""
_BINS, _BAR = HIGHEST - LOWEST + 1, 5


def _finding(finding: Any) -> str:
    source = linecache.getline(finding.file, finding.line).strip()
    return (
        f'<article class="{finding.severity}"><p><b>{finding.severity}: {finding.kind}</b> '
        f"{escape(finding._where())}</p><p>{escape(finding.message)}</p>"
        f"<p><code>{escape(finding._source_line())}</code></p>"
        f"{f'<pre>{escape(source)}</pre>' * bool(source)}</article>"
    )


def _chart(points: Sequence[Point], values: list[float], label: Callable[[float], str], title: str) -> str:
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    low, high = (min(finite), max(finite)) if min(finite) < max(finite) else (finite[0] - 1, finite[0] + 1)
    xs = [80 + 860 * point.step / max(points[-1].step, 1) for point in points]
    marks, curve = [], []
    for x, point, value in zip(xs, points, values, strict=True):
        if point.skipped:
            marks.append(f'<path class="skip" d="M{x:.1f} 10V150"/>')
        if math.isfinite(value):
            curve.append((x, 145 - 130 * (value - low) / (high - low)))
        else:
            marks.append(f'<circle class="bad" cx="{x:.1f}" cy="8" r="3"/>')
    marks += [f'<circle class="good" cx="{x:.1f}" cy="{y:.1f}" r="2"/>' for x, y in curve if len(curve) < 50]
    return (
        f'<h2>{title}</h2><svg viewBox="0 0 960 172" role="img" aria-label="{title}">'
        f'<path class="axis" fill="none" d="M80 10V150H940"/>{"".join(marks)}'
        f'<polyline class="curve" points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in curve)}"/>'
        f'<g text-anchor="end"><text x="74" y="19">{label(high)}</text>'
        f'<text x="74" y="149">{label(low)}</text><text x="940" y="166">step {max(points[-1].step, 1)}</text>'
        '</g><text x="80" y="166">step 0</text></svg>'
    )


def _x(exponent: int) -> int:
    return (exponent - LOWEST) * _BAR


def _histogram(counts: np.ndarray | None) -> str:
    bars = []
    for i in np.flatnonzero(counts) if counts is not None else ():
        assert counts is not None
        exponent, height = LOWEST + i, max(3, 24 * math.sqrt(counts[i] / counts.max()))
        tone = "good" if -14 <= exponent < 16 else "faint" if -24 <= exponent < 16 else "bad"
        bars.append(
            f'<rect class="{tone}" x="{i * _BAR}" y="{26 - height:.0f}" width="4" height="{height:.0f}"/>'
        )
    band = f'<rect class="range" x="{_x(-24)}" width="{_x(16) - _x(-24)}" height="26"/>'
    return f'<svg viewBox="0 0 {_BINS * _BAR} 26">{band}{"".join(bars)}</svg>'


def _ranges(history: History) -> str:
    ticks = [(-24, "6e-08"), (-14, "6e-05"), (0, "1"), (16, "65504")]
    labels = "".join(f'<text x="{_x(exponent)}" y="12">{label}</text>' for exponent, label in ticks)
    axis = f'<svg viewBox="0 0 {_BINS * _BAR} 16" text-anchor="middle">{labels}</svg>'
    several = len({model for model, _ in history.exponents}) > 1
    rows = [
        f"<tr><td>{escape(f'{model} {layer}' if several or not layer else layer)}</td>"
        f"<td>{_histogram(phases.get('forward'))}</td><td>{_histogram(phases.get('backward'))}</td></tr>"
        for (model, layer), phases in history.exponents.items()
    ]
    return (
        '<h2>Each layer against the range of float16</h2><p class="note">A bar for each power of two, from '
        "sampled steps. The band is float16's range: orange values have lost bits, and red ones do not "
        "fit. bfloat16 covers the whole width. Gradients are shown as "
        f"scaled.</p><table><tr><th>Layer</th><th>Activations{axis}</th><th>Gradients{axis}</th></tr>{''.join(rows)}</table>"
    )


def render(headline: str, tested: Sequence[str], findings: Sequence[Any], history: History) -> str:
    parts = [f"<h1>AMP doctor: {headline}</h1>", *(f"<p>{escape(line)}</p>" for line in tested)]
    parts += [*map(_finding, findings)]
    if points := history.points:
        parts.append(_chart(points, [point.loss for point in points], "{:.4g}".format, "Loss"))
        scales = [math.log2(point.scale) if point.scale > 0 else math.nan for point in points]
        parts.append(_chart(points, scales, lambda power: f"{2**power:.8g}", "Loss scale"))
        parts.append('<p class="note">A red line is a skipped step, and a red dot an inf or a NaN.</p>')
    if history.exponents:
        parts.append(_ranges(history))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>AMP doctor</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>{"".join(parts)}</html>'
    )
