"""`minitensor run`: a program sees and does what it would under plain Python."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import minitensor

RUN = [sys.executable, "-m", "minitensor", "run"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(minitensor.__file__).parents[1])}

SELF_PORTRAIT = """
import atexit, pickle, sys

class Thing:
    pass

print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name, sorted(globals()))
print(input(), type(__loader__).__name__, sys.modules["__main__"].Thing is Thing)
atexit.register(lambda: print(pickle.loads(pickle.dumps(Thing())).__class__))
"""
ARGUMENTS = ["--", "-m", "--device", "x", "-h", "--version", "a b", "--dev"]


def launch(folder, *command):
    result = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, input="typed\n", capture_output=True, text=True
    )
    return result.returncode, result.stdout, result.stderr


def run_source(folder, source, *options):
    (folder / "script.py").write_text(source)
    status, out, err = launch(folder, *RUN, *options, "script.py")
    assert status == 0, err
    return out


@pytest.mark.parametrize(
    ("program", "ending", "status"),
    [
        (["app/__main__.py"], "", 0),
        (["app/__main__.py"], "sys.exit(3)", 3),
        (["app/__main__.py"], "def f(): raise KeyError(1) from OSError(2)\nf()", 1),
        (["app/__main__.py"], "raise KeyboardInterrupt", -signal.SIGINT),
        (["app/__main__.py"], "def (", 1),
        (["-m", "app"], "1 / 0", 1),
        (["app"], "sys.exit('why')", 1),
        (["-m", "absent"], "", 1),
        (["-c", "import sys; print(sys.argv, sys.path[0], __name__, sorted(globals())); 1 / 0"], "", 1),
    ],
)
def test_a_program_runs_as_under_plain_python(program, ending, status, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__main__.py").write_text(SELF_PORTRAIT + ending)
    plain = launch(tmp_path, sys.executable, *program, *ARGUMENTS)
    assert launch(tmp_path, *RUN, *program, *ARGUMENTS) == plain
    assert plain[0] == status or os.name == "nt"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "name a script"), (["absent.py"], "can't open file"), (["--device", "tpu", "a.py"], "ascend910a")],
)
def test_a_wrong_command_says_what_is_wrong(arguments, message, tmp_path):
    status, _, err = launch(tmp_path, *RUN, *arguments)
    assert status == 2 and message in err and "Traceback" not in err


def test_workers_and_subprocesses_get_the_stand_ins_and_the_device(tmp_path):
    source = """
import multiprocessing, subprocess, sys, torch

def doubled(x):
    return x * 2

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(doubled, [torch.tensor([40000.0]).half().npu()]), flush=True)
    subprocess.run([sys.executable, "-c", "import paddle; print(paddle.get_device())"], cwd="..", check=True)
"""
    out = run_source(tmp_path, source, "--device", "ascend910a")
    assert out.splitlines() == ["tensor([65504.], device='npu:0', dtype=torch.float16)", "npu:0"]


def test_the_transfer_variable_needs_no_import_of_torch_npu(tmp_path, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "TORCH_TRANSFER_TO_NPU", "1")
    source = "import torch; print(torch.ones(1).cuda().device)"
    assert run_source(tmp_path, source, "--device", "ascend910a") == "npu:0\n"


def test_paddle_is_minitensor_itself(tmp_path):
    source = """
import sys
import paddle.nn.functional as F
import paddle.vision.transforms.functional
from paddle.io import DataLoader
from paddle.optimizer.lr import StepDecay
from paddle import nn
import minitensor

assert paddle is minitensor and nn is minitensor.nn and F is nn.functional
assert DataLoader is minitensor.io.DataLoader and StepDecay is minitensor.optimizer.lr.StepDecay
assert all(m is sys.modules[m.__name__] and m.__spec__.name.startswith("minitensor")
           for name, m in sys.modules.items() if name.startswith("paddle")
           and name not in ("paddle.tensor", "paddle._internals"))
print(paddle.float16)
lacking = "import paddle.sparce", "from paddle.nn.q import x", "from paddle import ftt", "import paddle.ops"
for statement in lacking:
    try:
        exec(statement)
    except ImportError as error:
        print(str(error).split(". ")[0])
"""
    missing = [f"minitensor does not have paddle.{name}" for name in ("sparce", "nn.q", "ftt", "ops")]
    assert run_source(tmp_path, source).splitlines() == ["paddle.float16", *missing]


def test_importing_installs_nothing_and_installing_late_is_refused(tmp_path):
    (tmp_path / "torch.py").write_text("real = True")
    source = "import minitensor.compat, torch; print(torch.real); minitensor.compat.install_standins()"
    _, out, err = launch(tmp_path, sys.executable, "-c", source)
    assert out == "True\n" and "the real torch is already imported" in err


@pytest.mark.parametrize(
    ("files", "is_used"),
    [
        (["torchvision/__init__.py"], True),
        (["torchvision/__init__.py", "torchvision-0.9.dist-info/METADATA"], False),
        (["torchvision/notes.py"], False),
    ],
)
def test_a_projects_own_torchvision_is_not_hidden(tmp_path, files, is_used):
    for name in "torchvision/models.py", *files:
        (file := tmp_path / "lib" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("own = True")
    source = "import sys; sys.path.append('lib'); from torchvision import models; print('own' in dir(models))"
    assert run_source(tmp_path, source) == f"{is_used}\n"


@pytest.mark.parametrize(("device", "listed"), [(None, 1), ("ascend910a", 1), ("h100", 0), ("cpu", 0)])
def test_torch_npu_has_metadata_only_where_there_is_an_npu(device, listed, tmp_path):
    source = "import importlib.metadata as it; print(len([*it.distributions(name='torch_npu')]))"
    assert run_source(tmp_path, source, *(["--device", device] if device else [])) == f"{listed}\n"
