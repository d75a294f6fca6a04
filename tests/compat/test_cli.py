"""The command explains itself."""

import re
import shlex
import subprocess
import sys

import pytest

import minitensor as paddle
from minitensor.compat import _cli


def command(*words):
    done = subprocess.run([sys.executable, "-m", "minitensor", *words], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("name", ["", "run", "doctor", "prescribe", "devices"])
def test_help_has_examples_that_parse(name, capsys, monkeypatch):
    with pytest.raises(SystemExit, match="0"):
        _cli.main([*name.split(), "--help"])
    examples = re.findall(r"^  minitensor (.*?)(?:  |$)", capsys.readouterr().out, re.M)
    assert examples
    for example in examples:
        words = shlex.split(example)
        monkeypatch.setattr(_cli, words[0], lambda options: "parsed")
        assert _cli.main(words) == "parsed"


def test_devices_says_what_each_chip_does(capsys):
    assert _cli.main(["devices"]) == 0
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if "   " in line}
    for name in "gpu", "v100", "h100", "ascend910a", "ascend910b", "ascend910b-saturate":
        with paddle.device.simulate(name):
            doubled = (paddle.full([1], 60000, "float16") * 2).item()
            assert ("largest number" in rows[name]) == (doubled == 65504)
            assert ("bfloat16" in rows[name]) == paddle.amp.is_bfloat16_supported()
    assert "recordings" in rows["h100"] and "documents" in rows["ascend910a"]


@pytest.mark.parametrize("name", ["doctor", "prescribe"])
def test_a_missing_script_gets_no_report(name, capsys):
    with pytest.raises(SystemExit, match="2"):
        _cli.main([name, "python", "train.py"])
    printed = capsys.readouterr()
    assert not printed.out and "no 'python' before it" in printed.err


def test_a_chip_named_after_the_script_is_pointed_out():
    assert "Put --device before it" in command("run", "-c", "pass", "--device", "ascend910a")[2]
    assert command("run", "-c", "pass", "--device", "gpu") == (0, "", "")


def test_strict_fails_on_a_warning():
    source = "import paddle\nwith paddle.amp.auto_cast(): paddle.ones([2]).sum()"
    status, out, _ = command("doctor", "--device", "cpu", "-c", source)
    assert status == 0 and "warning: amp_off" in out
    assert command("doctor", "--strict", "--device", "cpu", "-c", source)[0] == 1


@pytest.mark.parametrize(
    ("words", "hint"),
    [(["train.py"], "minitensor doctor train.py"), (["doctor", "--html", "a.py", "b.py"], "would overwrite")],
)
def test_a_slip_gets_a_hint(words, hint, capsys):
    with pytest.raises(SystemExit, match="2"):
        _cli.main(words)
    assert hint in capsys.readouterr().err
