"""Real ranks, started by `mpiexec` on this host."""

import json
from pathlib import Path

import pytest
import rank_checks
from checking import CHECKS

from launching import launch, needs_mpi

pytestmark = needs_mpi


def run_checks(folder, *names, ranks=2, program=(rank_checks.__file__,)):
    status, output = launch(*program, folder, *names, ranks=ranks)
    assert status == 0, output
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return run_checks(tmp_path_factory.mktemp("outcomes"))


@pytest.mark.parametrize("name", CHECKS)
def test_on_two_ranks(outcomes, name):
    failures = [f"rank {rank}: {each[name]}" for rank, each in enumerate(outcomes) if each[name] != "passed"]
    assert not failures, "\n".join(failures)


def test_on_three_ranks_where_the_order_shows(tmp_path):
    names = "reductions", "halves_add_in_rank_order", "long_messages_go_in_pieces"
    assert run_checks(tmp_path, *names, ranks=3) == [dict.fromkeys(names, "passed")] * 3


def test_the_torch_dialect_on_two_ranks(tmp_path):
    program = "-m", "minitensor", "run", Path(__file__).with_name("torch_rank_checks.py")
    ranks = run_checks(tmp_path, program=program)
    failures = [
        f"{name}, rank {rank}: {outcome}"
        for rank, outcomes in enumerate(ranks)
        for name, outcome in outcomes.items()
        if outcome != "passed"
    ]
    assert ranks[0] and not failures, "\n".join(failures)


TRAINING = """
import os, sys, torch, torch.distributed as dist
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
model = torch.nn.Linear(2, 1).cuda()
model = torch.nn.parallel.DistributedDataParallel(model) if sys.argv[1] == "wrapped" else model
model(torch.full((2,), dist.get_rank() + 1.0).cuda()).sum().backward()
torch.optim.SGD(model.parameters(), 0.1).step()
dist.destroy_process_group()
"""


@pytest.mark.parametrize(("ranks", "how", "found"), [(2, "wrapped", 0), (2, "bare", 1), (1, "wrapped", 0)])
def test_the_doctor_command_compares_the_ranks(tmp_path, ranks, how, found):
    (program := tmp_path / "train.py").write_text(TRAINING)
    command = "-m", "minitensor", "doctor", "--json", tmp_path / "report.json", program, how
    status, output = launch(*command, ranks=ranks)
    assert status == found, output
    for name in ["report.json", "report.rank1.json"][:ranks]:
        findings = json.loads((tmp_path / name).read_text())["findings"]
        assert [(each["kind"], each["file"]) for each in findings] == [
            ("rank_divergence", str(program))
        ] * found


def script(rank_0, rank_1):
    return (
        "import os, subprocess, sys, time, minitensor.distributed as dist\n"
        "dist.init_parallel_env()\n"
        f"if dist.get_rank() == 0: {rank_0}\n"
        f"else: {rank_1}\n"
    )


@pytest.mark.parametrize(
    ("rank_0", "rank_1", "words"),
    [
        ("time.sleep(600)", "1 / 0", ["Rank 1 of 2 failed", "line 4", "ZeroDivisionError"]),
        ("dist.barrier()", "sys.exit('no data')", ["no data", "rank 1 is at the end of its program"]),
        ("dist.barrier()", "pass", ["rank 0 is at barrier()", "rank 1 is at the end of its program"]),
        ("pass", "sys.exit(3)", []),
        ("dist.barrier()", "os._exit(3)", []),
    ],
)
def test_a_failure_on_one_rank_ends_the_job(rank_0, rank_1, words):
    status, output = launch("-c", script(rank_0, rank_1), seconds=60)
    assert status != 0 and all(word in output for word in words), output


def test_a_failure_before_connecting_ends_the_job():
    status, output = launch(
        "-c",
        "import minitensor.distributed as d; 1 / d.get_rank(); d.init_parallel_env(); d.barrier()",
        seconds=60,
    )
    assert status != 0 and "ZeroDivisionError" in output, output


def test_a_rank_may_work_on_after_the_others_end():
    child = "subprocess.run([sys.executable, '-c', 'import minitensor'], check=True)"  # which is no rank
    assert launch("-c", script(f"{child}; print('saved')", "pass"), seconds=60) == (0, "saved\n")
