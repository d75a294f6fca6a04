"""The time of one AdamW step over many small tensors: `NpuFusedAdamW` against PyTorch's `AdamW(fused=True)`.

usage: python benchmarks/fused.py [--tensors 2000] [--size 64]

Each side runs in a process of its own, so that their thread pools do not compete. It needs PyTorch.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

WARM_UP = 10


def ours(values: np.ndarray) -> tuple[list[Any], Any]:
    import minitensor as paddle

    params = [paddle.nn.Parameter(paddle.to_tensor(row)) for row in values]
    return params, paddle.optimizer.NpuFusedAdamW(params)


def pytorch(values: np.ndarray) -> tuple[list[Any], Any]:
    import torch

    params = [torch.nn.Parameter(torch.tensor(row)) for row in values]
    return params, torch.optim.AdamW(params, fused=True)


SIDES = {"minitensor": ours, "PyTorch": pytorch}


def measure(side: str, tensors: int, size: int, steps: int) -> tuple[float, float]:
    """The median seconds of a step, and the norm of the weights at the end."""
    params, optimizer = SIDES[side](np.random.default_rng(0).normal(size=(tensors, size)).astype(np.float32))
    for param in params:
        (param * param).sum().backward()
    times = []
    for _ in range(WARM_UP + steps):
        start = time.perf_counter()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UP:]), float(np.linalg.norm([param.tolist() for param in params]))


def launch(side: str) -> list[float]:
    command = [sys.executable, __file__, *sys.argv[1:], f"--side={side}"]
    return [*map(float, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split())]


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tensors", type=int, default=2000)
    parser.add_argument("--size", type=int, default=64, help="float32 elements in each tensor")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3, help="processes for each side, taking turns")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        print(*measure(args.side, args.tensors, args.size, args.steps))
        return

    rounds = [[launch(side) for side in SIDES] for _ in range(args.rounds)]
    (our_time, our_norm), (their_time, their_norm) = np.median(rounds, axis=0)
    if not np.isclose(our_norm, their_norm, rtol=1e-4):
        sys.exit(f"The two sides end at different weights: the norms are {our_norm} and {their_norm}.")
    print(f"{args.tensors} tensors of {args.size} elements; {cpu_name()}, {os.cpu_count()} cores")
    print(f"NpuFusedAdamW              {our_time * 1e3:8.3f} ms")
    print(f"PyTorch AdamW(fused=True)  {their_time * 1e3:8.3f} ms")
    print(f"ratio                      {their_time / our_time:8.1f}")


if __name__ == "__main__":
    main()
