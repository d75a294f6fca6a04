"""The guide's commands, run in order on its scripts, print what it shows."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def pattern(shown):
    """`...` is any text. A fraction may differ, since the last bits of a run depend on NumPy's build."""
    parts = (re.sub(r"\d+\\\.\d+", r"[\\d.]+", re.escape(part.strip())) for part in shown.split("..."))
    return ".*".join(parts)


def run(command, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    words = [sys.executable, "-m", *shlex.split(command)]
    return subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)


def test_the_guide_can_be_followed(tmp_path):
    shutil.copytree(ROOT / "examples/guide", tmp_path, dirs_exist_ok=True)
    guide = (ROOT / "docs/guide.md").read_text("utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", guide, re.M | re.S):
        if language == "diff":
            name, old, new = block.splitlines()
            script = tmp_path / name.removeprefix("--- ")
            assert script.read_text().count(old[1:]) == 1
            script.write_text(script.read_text().replace(old[1:], new[1:]))
        for command, shown in re.findall(r"^\$ ([^\n]*)\n(.*?)(?=^\$|\Z)", block, re.M | re.S):
            done = run(command, tmp_path)
            assert re.search(pattern(shown), done.stdout, re.S), done.stdout + done.stderr
            assert done.returncode == ("error:" in shown)
        for command in re.findall(r"- run: (minitensor .*)", block):
            done = run(command, tmp_path)
            assert done.returncode == 0, done.stdout + done.stderr
    assert "no findings" in (tmp_path / "report.html").read_text("utf-8")
