"""A prescription for a whole script: searching through trials of it, and wording the answer."""

import functools
import json
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ._messages import counted
from ._report import Finding
from .search import OPS_CODE, search
from .trial import Change

# Takes the arguments of `trial`. Returns its outcome, with the "failure" that ended the script, if any.
Run = Callable[[dict[str, Any]], dict[str, Any]]


class _Result(NamedTuple):
    outcome: dict[str, Any]
    trouble: list[Finding]  # what the search is to cure
    suspects: list[Change]
    misfit: bool


def _findings(outcome: dict[str, Any]) -> list[Finding]:
    return [Finding(**finding) for finding, _ in outcome["findings"]]


def _request(changes: Sequence[Change], way: str, facts: dict[str, str]) -> dict[str, Any]:
    layers: dict[str, list[str]] = {}
    for _, model, layer in sorted(each for each in changes if each[0] == "layer"):
        layers.setdefault(model, []).append(layer)
    return {
        "ops": sorted(name for kind, name, _ in changes if kind == "op"),
        "arguments": {name: value for kind, name, value in changes if kind == "argument"},
        "recipes": {model: way.format(layers=names, **facts) for model, names in layers.items()},
    }


def prescribe_script(run: Run) -> tuple[str, bool]:
    """The text to print, and whether the script is healthy with it."""
    remembered = functools.cache(lambda request: run(json.loads(request)))
    first = remembered(json.dumps(_request((), "", {})))
    found = _findings(first)
    if first["failure"] and not any(suspects for _, suspects in first["findings"]):
        return "\n\n".join([*map(str, found), "The script failed:", first["failure"]]), False
    if not first["steps"] and not found:
        return "No op ran, so nothing was checked. Name the script that trains, and not a launcher.", False
    if not found:
        return _commented("This run is healthy, and needs no change.", *first["tested"]), True

    def attempt(way: str, severities: Sequence[str], changes: Sequence[Change]) -> _Result:
        outcome = remembered(json.dumps(_request(changes, way, first["facts"])))
        # A cure must not bring an error of its own, even one that nothing here could mend.
        pairs = [
            (Finding(**finding), suspects)
            for finding, suspects in outcome["findings"]
            if finding["severity"] in severities
            and (suspects or all(finding["kind"] != old["kind"] or its for old, its in first["findings"]))
        ]
        other = "layer" if way is OPS_CODE else "op"
        suspects = [tuple(each) for each in pairs[0][1] if each[0] != other] if pairs else []
        return _Result(outcome, [pair[0] for pair in pairs], suspects, bool(outcome["failure"] and not pairs))

    for severities in ("error", "warning"), ("error",):  # a warning that stays must not hold up the rest
        cures = []
        for way in OPS_CODE, *first["recipes"]:
            try_ = functools.partial(attempt, way, severities)
            if (cure := search(try_, try_(()), lambda result: result.suspects)) and cure[0]:
                cures.append((_request(cure[0], way, first["facts"]), cure[1].outcome))
        if cures:
            request, after = max(cures, key=lambda cure: cure[1]["half"])
            return _worded(request, found, after), not after["findings"]
    heading = "No change that prescribe can make to this script cures it. The doctor says:"
    return "\n\n".join([heading, *map(str, found)]), False


def _worded(request: dict[str, Any], before: list[Finding], after: dict[str, Any]) -> str:
    left = _findings(after)
    cured = next((each for each in before if each.kind not in [it.kind for it in left]), before[0])
    parts = [
        _commented(
            f"Cures the {cured.kind} of {cured._where()}. Confirmed by rerunning "
            f"{counted(after['steps'], 'step')}, with {after['half']:.0%} of the forward work in half."
        ),
        *after["edits"],
    ]
    if request["ops"]:
        parts.append(f"# At {', '.join(after['autocasts'])}:\n{OPS_CODE.format(ops=request['ops'])}")
    for model, code in request["recipes"].items():
        # With a loss module or a second network, the script's own `model` may be another.
        guard = f"assert type(model).__name__ == {model!r}, 'put your {model} in place of model'\n"
        parts.append(
            f"# Before the first forward pass, where `model` is your {model}:\n"
            f"{guard * (after['models'] > 1)}{code}"
        )
    if left:
        parts += ["# The rest needs a change that only you can make:"]
        parts += [textwrap.indent(str(each), "# ") for each in left]
    return "\n\n".join(parts)


def _commented(*lines: str) -> str:
    return "\n".join(textwrap.fill(line, 100, initial_indent="# ", subsequent_indent="# ") for line in lines)
