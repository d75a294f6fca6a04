"""One run of a whole script under the doctor, as if it had been edited. Each has a process of its own."""

import contextlib
import dataclasses
import os
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minitensor._errors import users_frame, users_line
from minitensor.amp.policy import forced_black

from . import _recipes
from ._report import Finding, Report
from .search import TOO_NARROW, Stop, Survey, layers_around

# ("op", its name, None), ("layer", its model's class, its name), or ("argument", "function.argument", value)
Change = tuple[str, str, Any]

_BY_FLOAT32 = (*TOO_NARROW, "precision_loss", "scale_search", "gradient_underflow", "poisoned_buffer")
_BY_SCALE = ("scale_search", "gradient_underflow", "nothing_trained", "collapsed_scale", "schedule_on_skip")


def _users_place() -> str:
    file, line = users_line()
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{line}"


class _Trial(Survey):
    def __init__(self, report: Report, arguments: dict[str, Any], recipes: dict[str, str]) -> None:
        super().__init__()
        self._report, self._arguments, self._recipes = report, arguments, recipes
        self._roles: dict[str, str] = {}  # of the arguments that the script could change
        self.edits: dict[str, None] = {}
        self.autocasts: dict[str, None] = {}

    def treat(self, model: Any) -> None:
        if code := self._recipes.get(type(model).__name__):
            _recipes.apply(code, model, lambda *undo: None)

    def choose(self, role: str, function: Callable[..., Any], argument: str, value: Any) -> Any:
        self._roles[name := f"{function.__name__}.{argument}"] = role
        if name in self._arguments:
            value = self._arguments[name]
            edit = _recipes.edited(users_frame(), function, argument, value)
            self.edits[f"# At {_users_place()}{edit}"] = None
        return value

    def on_autocast(self, kind: str | None, off: str | None) -> None:
        if off is None:
            self.autocasts[_users_place()] = None

    def _next_step(self) -> None:
        if any(map(self.suspects, self._report.errors)):
            raise Stop  # the rest of the run would tell nothing more
        super()._next_step()

    def suspects(self, finding: Finding) -> list[Change]:
        """What may cure it, the least first."""
        kind, unscaling = finding.kind, finding.op == "check_finite_and_unscale"
        changes: list[Change] = []
        if finding.op == "grad_accumulation" or (unscaling and kind == "gradient_underflow"):
            changes += self._settings("master_grad", True)
        if kind in ("lost_update", "upstream_nan") and finding.phase == "optimizer" and not unscaling:
            changes += self._settings("master_weights", True)
        # A scale that sank from above 1 would sink from any other, only after the end of a short run.
        sank = kind == "collapsed_scale" and self._report.to_dict()["loss_scale"]["first"] >= 1
        if (kind in _BY_SCALE or unscaling) and not sank:
            changes += self._settings("scale", self._report._summary.better_scale())
        if kind in _BY_FLOAT32 and finding.phase != "optimizer":
            changes += [("op", op, None) for op in self.ops_behind(finding) if self.dialect.has_op_lists]
            changes += [("layer", finding._model, layer) for layer in layers_around(finding)]
        return changes

    def _settings(self, role: str, value: Any) -> list[Change]:
        return [("argument", name, value) for name, its in self._roles.items() if its == role]


@contextlib.contextmanager
def trial(
    report: Report, ops: list[str], arguments: dict[str, Any], recipes: dict[str, str]
) -> Iterator[Callable[[], dict[str, Any]]]:
    """Make the changes for a block. It gives a function that says, as plain data, how the run went."""
    random.seed(0)  # every trial must see the same data
    np.random.seed(0)
    forced_black.set(frozenset(ops))

    def outcome() -> dict[str, Any]:
        findings = [each for each in report.findings if each.severity != "info"]
        return {
            "findings": [(dataclasses.asdict(each), it.suspects(each)) for each in findings],
            "tested": report._summary.lines(),
            "steps": report.to_dict()["steps"],
            "half": it.half_work / max(it.work, 1),
            "recipes": it.dialect.recipes(it.half_weights),
            "facts": it.facts,
            "models": len(it.models),
            "autocasts": list(it.autocasts),
            "edits": list(it.edits),
        }

    with _Trial(report, arguments, recipes) as it, contextlib.suppress(Stop):
        yield outcome
