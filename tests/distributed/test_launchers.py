"""Paddle's launcher and torchrun, run as a user would run them."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from launching import needs_mpi

PADDLE = "-m", "paddle.distributed.launch"
TORCH = "-m", "torch.distributed.run"


@pytest.fixture
def minitensor(tmp_path):
    def run(source, *arguments, **variables):
        (tmp_path / "train.py").write_text(source)
        done = subprocess.run(
            [sys.executable, "-m", "minitensor", *arguments],
            cwd=tmp_path,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        return done.returncode, done.stdout

    return run


WHO = """
import os, sys, paddle, paddle.distributed as dist
from paddle.distributed import fleet
fleet.init(is_collective=True)
x, env = paddle.ones([1]), dist.ParallelEnv()
if fleet.worker_num() > 1:
    dist.all_reduce(x)
names = "TRAINER_ID", "TRAINERS_NUM", "RANK_IN_NODE"
assert env.trainer_endpoints.index(os.environ["PADDLE_CURRENT_ENDPOINT"]) == env.rank
print(*(os.environ[f"PADDLE_{name}"] for name in names), x.place, env.dev_id, x.item(), *sys.argv[1:])
"""


@needs_mpi
def test_each_rank_has_its_device_and_its_log(minitensor, tmp_path):
    options = "--gpus", "3,5", "--log_dir=out", "train.py", ":", "-m", "--gpus"
    visible = {"ASCEND_RT_VISIBLE_DEVICES": "2,3,5"}
    status, output = minitensor(WHO, "run", "--device", "ascend910a", *PADDLE, *options, **visible)
    logs = [(tmp_path / f"out/workerlog.{rank}").read_text() for rank in range(2)]
    assert logs == ["0 2 0 Place(npu:1) 1 2.0 : -m --gpus\n", "1 2 1 Place(npu:2) 2 2.0 : -m --gpus\n"]
    assert status == 0 and output.endswith(logs[0]) and logs[1] not in output


def test_one_rank_needs_no_mpi_and_a_child_python_can_launch(minitensor):
    source = "import sys; sys.modules['mpi4py'] = None" + WHO + "sys.exit(7)"
    command = "[sys.executable, '-m', 'paddle.distributed.fleet.launch', '--gpus=1', 'train.py']"
    status, output = minitensor(
        source, "run", "-c", f"import subprocess, sys; exit(subprocess.call({command}))"
    )
    assert status == 7 and "0 1 0 Place(gpu:1) 1 1.0\n" in output, output


@needs_mpi
def test_a_failure_on_a_rank_that_is_not_shown_is_shown(minitensor):
    source = "import os; 1 / (1 - int(os.environ['PADDLE_TRAINER_ID']))" + WHO
    status, output = minitensor(source, "run", *PADDLE, "--nproc_per_node=2", "train.py")
    assert status != 0 and "Rank 1 ended its log" in output and "ZeroDivisionError" in output, output


OVERFLOW = """import paddle
with paddle.amp.auto_cast():
    x = paddle.full([1, 1], 300.0 * paddle.distributed.get_rank())
    x @ x
"""


@needs_mpi
@pytest.mark.parametrize("child", [False, True])
def test_the_doctor_watches_the_ranks_and_not_the_launcher(minitensor, tmp_path, child):
    program = [*PADDLE, "--gpus=0,1", "train.py"]
    if child:
        program = ["-c", f"import subprocess, sys; subprocess.call([sys.executable, *{program}])"]
    status, output = minitensor(OVERFLOW, "doctor", "--json", "report.json", *program)
    assert status == 1 and output.count("AMP doctor") == 2 and "Rank 1: AMP doctor: 1 finding" in output, (
        output
    )
    first, second = (json.loads((tmp_path / f"report{rank}.json").read_text()) for rank in ("", ".rank1"))
    assert (first["steps"], first["findings"]) == (1, [])
    assert [(each["file"], each["line"]) for each in second["findings"]] == [(str(tmp_path / "train.py"), 4)]


TORCH_WHO = """
import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(x := torch.ones(1))
print(*map(os.environ.get, ["LOCAL_RANK", "WORLD_SIZE", "MASTER_PORT"]), x.item(), *sys.argv[1:])
"""


@needs_mpi
def test_torchrun_is_on_the_path_of_a_program(minitensor, tmp_path):
    command = "torchrun --standalone --nproc-per-node 2 --master_port 1234 -r 3 --log-dir out -m train a"
    assert minitensor(TORCH_WHO, "run", "-c", f"import os; exit(os.system({command!r}))") == (0, "")
    logs = [(tmp_path / f"out/{rank}/stdout.log").read_text() for rank in range(2)]
    assert logs == ["0 2 1234 2.0 a\n", "1 2 1234 2.0 a\n"]


def test_torchs_older_launcher_passes_the_local_rank(minitensor):
    expected = 0, "0 1 29500 1.0 --local-rank=0 a\n"
    assert minitensor(TORCH_WHO, "run", "-m", "torch.distributed.launch", "train.py", "a") == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", *PADDLE, "--ips=a,b", "train.py"], "ranks on one host"),
        (["run", *PADDLE, "--gpus=0,9", "train.py"], "cannot put 2 ranks on devices 0,9"),
        (["run", *TORCH, "--nnodes=2", "train.py"], "ranks on one host"),
        (["doctor", *TORCH, "--no-python", "sh"], "cannot watch sh"),
    ],
)
def test_what_cannot_be_launched_is_refused(minitensor, arguments, words):
    status, output = minitensor("", *arguments)
    assert status == 2 and words in output, output


@needs_mpi
def test_ending_the_launcher_ends_the_ranks(tmp_path):
    (tmp_path / "train.py").write_text("import os, time; print(os.getpid()); time.sleep(600)")
    command = [sys.executable, "-m", "minitensor", "run", *TORCH, "--nproc_per_node=2", "--tee=3"]
    with subprocess.Popen([*command, "--log_dir=.", "train.py"], cwd=tmp_path, stdout=subprocess.PIPE) as job:
        ranks = [int(job.stdout.readline()) for _ in range(2)]
        job.send_signal(signal.SIGTERM)
        assert job.wait(60) != 0
    for pid in ranks:
        with pytest.raises(ProcessLookupError):
            for _ in range(300):
                os.kill(pid, 0)
                time.sleep(0.1)
