"""Run the lessons, and put their output and plots into their pages under docs/lessons.

usage: python tools/lesson_pages.py [number ...]

A script prints its output in parts, each under a `# heading`. Its page has a `text` block for each part.
"""

import argparse
import contextlib
import io
import re
import runpy
import sys
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from minitensor.testing import isolated

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = dict(sorted((int(it.name.partition("_")[0]), it) for it in ROOT.glob("examples/lessons/[0-9]*.py")))
BLOCK = re.compile(r"^```text\n.*?^```$", re.MULTILINE | re.DOTALL)


class Run(NamedTuple):
    output: str
    variables: dict[str, Any]


def page_of(script: Path) -> Path:
    return ROOT / "docs" / "lessons" / f"{script.stem}.md"


def plot_of(script: Path) -> Path | None:
    """The plot that the page shows, if it shows one."""
    plot = page_of(script).with_suffix(".svg")
    return plot if f"({plot.name})" in page_of(script).read_text(encoding="utf-8") else None


def run(script: Path, *arguments: str) -> Run:
    """Run a script as the command line would, but in this process, where the kernels are loaded once."""
    with (
        mock.patch.multiple(sys, argv=[str(script), *arguments], path=[str(script.parent), *sys.path]),
        isolated("gpu"),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        variables = runpy.run_path(str(script), run_name="__main__")
    return Run(output.getvalue(), variables)


def render(script: Path, output: str) -> str:
    """The script's page, with this output in its blocks."""
    page = page_of(script).read_text(encoding="utf-8")
    parts = [part.strip("\n") for part in re.split(r"^(?=# )", output, flags=re.MULTILINE) if part.strip()]
    if len(parts) != (blocks := len(BLOCK.findall(page))):
        raise ValueError(f"{script.name} prints {len(parts)} parts, but its page has {blocks} text blocks")
    return BLOCK.sub(lambda _: f"```text\n{parts.pop(0)}\n```", page)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("numbers", nargs="*", type=int, help="which lessons (default: all)")
    numbers = parser.parse_args().numbers or list(SCRIPTS)
    if not set(numbers) <= set(SCRIPTS):
        parser.error(f"the lessons are numbered from 1 to {len(SCRIPTS)}")
    for script in map(SCRIPTS.get, numbers):
        plot = plot_of(script)
        output = run(script, *(["--plot", str(plot)] if plot else [])).output
        page_of(script).write_text(render(script, output), encoding="utf-8", newline="\n")
        print(page_of(script).relative_to(ROOT))
