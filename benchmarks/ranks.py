"""How much faster several one-thread ranks train a CNN than one such rank does.

usage: python benchmarks/ranks.py [--ranks 2] [--level O1]

It starts `mpiexec` itself, and needs a free core for each rank.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time

import minitensor as paddle
import minitensor.distributed as dist
from minitensor import nn

BATCH = 64  # on each rank
WARM_UP = 3


def cnn() -> nn.Layer:
    blocks = [
        nn.Sequential(nn.Conv2D(c_in, c_out, 3, padding=1), nn.BatchNorm2D(c_out), nn.ReLU(), nn.MaxPool2D(2))
        for c_in, c_out in [(3, 32), (32, 64), (64, 128)]
    ]
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(128 * 4 * 4, 10))


def train(level: str, steps: int) -> float:
    """Run as one rank, and return the images a second of the whole job."""
    paddle.seed(dist.get_rank())
    model = cnn()
    optimizer = paddle.optimizer.Adam(1e-3, parameters=model.parameters())
    if level == "O2":
        paddle.amp.decorate(model, optimizer, level)
    if dist.get_world_size() > 1:
        dist.init_parallel_env()
        model = dist.DataParallel(model)
    scaler = paddle.amp.GradScaler(enable=level != "O0", init_loss_scaling=128)
    images, labels = paddle.randn([BATCH, 3, 32, 32]), paddle.randint(0, 10, [BATCH])
    for step in range(WARM_UP + steps):
        if step == WARM_UP:  # averaging holds the ranks together, so one clock serves for all
            start = time.perf_counter()
        with paddle.amp.auto_cast(enable=level != "O0", level=level):
            loss = nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
    return dist.get_world_size() * BATCH * steps / (time.perf_counter() - start)


def launch(mpiexec: str, ranks: int, level: str, steps: int) -> float:
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, f"--level={level}", f"--steps={steps}"]
    env = os.environ | {"NUMBA_NUM_THREADS": "1"}
    job = subprocess.run([*command, "--as-rank"], env=env, stdout=subprocess.PIPE, text=True, check=True)
    return float(job.stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ranks", type=int, default=2, help="to compare with one (default: 2)")
    parser.add_argument(
        "--level", choices=["O0", "O1", "O2"], default="O1", help="O0 is float32 (default: O1)"
    )
    parser.add_argument("--steps", type=int, default=20, help="timed steps in a launch (default: 20)")
    parser.add_argument("--repeats", type=int, default=3, help="launches to take the median of (default: 3)")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.ranks < 2 or min(args.steps, args.repeats) < 1:
        parser.error("--ranks must be at least 2, and --steps and --repeats at least 1")
    if args.as_rank:
        rate = train(args.level, args.steps)
        if dist.get_rank() == 0:
            print(rate)
        return

    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if mpiexec is None:
        sys.exit("error: there is no mpiexec; run `pip install mpi4py mpich`")
    # In turn, so that a change in the machine's load falls on both.
    rates = [
        [launch(mpiexec, n, args.level, args.steps) for n in (1, args.ranks)] for _ in range(args.repeats)
    ]
    one, several = map(statistics.median, zip(*rates, strict=True))
    print(f"{args.level}, {BATCH} x 3 x 32 x 32 and one thread on each rank")
    print(f"1 rank:  {one:7.0f} images/s")
    print(f"{args.ranks} ranks: {several:7.0f} images/s, {several / one:.2f} times as many")


if __name__ == "__main__":
    main()
