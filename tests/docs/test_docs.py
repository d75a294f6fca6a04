"""The code in the manual and in docstrings runs, and the manual's links lead somewhere."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

import minitensor as paddle
from minitensor import testing
from minitensor.core.op import EVERY_OP

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MODULES = [module for name, module in sorted(sys.modules.items()) if name.startswith("minitensor")]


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
            subprocess.run([sys.executable, "-m", "minitensor", "run", "block.py"], check=True)
        elif language == "pycon":
            run_examples(code, names, page.name)
        else:
            exec(compile(code, page, "exec"), names)
    del EVERY_OP[ops:]
    for name, function in names.items():
        for profile in ("gpu", "ascend910a", "ascend910b") if name.startswith("test_") else ():
            with testing.isolated(profile):
                function(paddle.device.profiles()[profile])


def test_docstring_examples_run():
    names = {"paddle": paddle, "nn": paddle.nn, "F": paddle.nn.functional}
    examples = [
        test
        for module in MODULES
        for test in doctest.DocTestFinder().find(module, extraglobs=names)
        if test.examples
    ]
    assert len(examples) > 5
    assert [test.name for test in examples if doctest.DocTestRunner().run(test).failed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
