"""The code in the manual and in docstrings runs, and the manual's links lead somewhere."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import minitensor as paddle
from check_imports import modules
from minitensor import testing
from minitensor._common.missing import namespaces
from minitensor.core.observers import observers
from minitensor.core.op import EVERY_OP

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NEEDS_NO_EXAMPLE = {"minitensor.device.Place": "users read one from a tensor, or make one of its subclasses"}


def docstrings_with_examples():
    """Read from the source, so that neither a lazy import nor a decorator can hide one."""
    for path, parts in modules(ROOT):
        source = path.read_text("utf-8")
        for node in ast.walk(ast.parse(source)) if ">>> " in source else ():
            documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            if documented and ">>> " in (text := ast.get_docstring(node) or ""):
                yield ".".join([*parts[1:], getattr(node, "name", "__doc__")]), text


DOCSTRINGS = list(docstrings_with_examples())


def blocks(page):
    return re.findall(r"^```(python|pycon)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_examples(text, names, where):
    result = doctest.DocTestRunner().run(
        test := doctest.DocTestParser().get_doctest(text, names, where, where, 0), clear_globs=False
    )
    assert not result.failed
    names.update(test.globs)


@pytest.mark.filterwarnings("ignore:.*mpiexec")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.stem)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, ops = {}, len(EVERY_OP)
    for language, code in blocks(page):
        if re.search(r"^(import|from) (torch|apex|paddle)", code, re.M):
            Path("block.py").write_text(code)
            runner = ["pytest", "--minitensor-standins"] if "def test_" in code else ["minitensor", "run"]
            subprocess.run([sys.executable, "-m", *runner, "block.py"], check=True)
        elif language == "pycon":
            run_examples(code, names, page.name)
        else:
            exec(compile(code, page, "exec"), names)
    del EVERY_OP[ops:]
    for name, function in names.items():
        for profile in ("gpu", "ascend910a", "ascend910b") if name.startswith("test_") else ():
            with testing.isolated(profile):
                function(paddle.device.profiles()[profile])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("where", "text"), DOCSTRINGS, ids=[where for where, _ in DOCSTRINGS])
def test_a_docstrings_example_runs(where, text, tmp_path, monkeypatch):
    """It gets a fresh start and three names, and none of its module's, as when a user pastes it."""
    monkeypatch.chdir(tmp_path)
    watching = list(observers)
    with mock.patch.dict("minitensor.device._registry._profiles"), testing.isolated("gpu"):
        run_examples(text, {"paddle": paddle, "nn": paddle.nn, "F": paddle.nn.functional}, where)
    left, observers[:] = list(observers), watching
    assert left == watching
    assert not list(tmp_path.iterdir())


def test_whatever_offers_a_choice_has_an_example():
    roots = paddle.amp, paddle.device, paddle.npu, paddle.optimizer, testing
    public = [(module, name) for root in roots for module in namespaces(root) for name in module.__all__]
    public += [(paddle.nn, name) for name in paddle.nn.__all__ if name.startswith("ClipGradBy")]
    tested = {text for _, text in DOCSTRINGS}
    without = {
        f"{module.__name__}.{name}"
        for module, name in public
        if callable(value := getattr(module, name))
        and len(inspect.signature(value).parameters) >= 2
        and inspect.cleandoc(value.__doc__ or "") not in tested
    }
    assert without == set(NEEDS_NO_EXAMPLE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
