"""Time minitensor against PyTorch, Paddle and NumPy, and against itself. It prints Markdown tables.

usage: python benchmarks/speed.py [--rounds N] [section ...]

Each side of a row runs in a process of its own. The sides take turns, and the figures are medians.
It needs the `peers` extra, and an otherwise idle machine.
"""

import argparse
import contextlib
import multiprocessing
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import workloads

Side = tuple[Any, ...]  # the name of a function in `workloads`, then its arguments
MAIN = ("MLP", "CNN", "Transformer")
DEMO = """
import minitensor as paddle
model = paddle.nn.Conv2D(3, 2, 3, bias_attr=False)
optimizer = paddle.optimizer.SGD(parameters=model.parameters())
model, optimizer = paddle.amp.decorate(models=model, optimizers=optimizer, level="O2")
with paddle.amp.auto_cast(level="O2"):
    assert model(paddle.rand([10, 3, 32, 32])).dtype == paddle.float16
"""


def seconds(work: Any, budget: float) -> list[float]:
    times, end = [], time.perf_counter() + budget
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def serve(side: Side, pipe: Any) -> None:
    work = getattr(workloads, side[0])(*side[1:])
    start = time.perf_counter()
    for _ in range(50):  # until minitensor has compiled every kernel that it will
        work()
        if side[1] != "minitensor" and time.perf_counter() > start + 1:
            break
    while pipe.send(None) or pipe.recv():
        pipe.send(statistics.median(seconds(work, 0.25)))


def race(rounds: int, *sides: Side) -> list[float]:
    """The median seconds of each side."""
    context, pipes, results = multiprocessing.get_context("spawn"), [], [[] for _ in sides]
    for side in sides:
        pipe, theirs = context.Pipe()
        context.Process(target=serve, args=(side, theirs)).start()
        theirs.close()
        pipe.recv()
        pipes.append(pipe)
    for _ in range(rounds):
        for pipe, times in zip(pipes, results, strict=True):
            time.sleep(0.05)  # for the other side's threads to stop spinning
            pipe.send(True)
            times.append(pipe.recv())
            pipe.recv()
    for pipe in pipes:
        pipe.send(False)
    for process in multiprocessing.active_children():
        process.join()
    return [statistics.median(times) for times in results]


def ms(time: float) -> str:
    return f"{time * 1000:.3g} ms" if time < 1 else f"{time:.3g} s"


def row(name: str, ours: float, against: str, theirs: float, target: float | None) -> list[str]:
    verdict = "" if target is None else f"{target:.3g}, {'met' if ours / theirs <= target else '**missed**'}"
    return [name, ms(ours), f"{against}: {ms(theirs)}", f"{ours / theirs:.2f}", verdict]


def step(*arguments: Any) -> Side:
    return "step", *arguments


def steps(rounds: int) -> Iterator[list[str]]:
    for model in *MAIN, "Toy":
        for dtype, target in ("float32", 1.0), ("float16", 1.0), ("bfloat16", 1.25):
            if model == "Toy" and dtype == "float32":
                continue
            levels = ["O0"] if dtype == "float32" else ["O1", "O2"]
            peer = "float32" if dtype == "float16" and model != "Toy" else dtype
            sides = [step("minitensor", model, level, dtype) for level in levels]
            theirs, *ours = race(
                rounds, step("torch", model, "O0" if peer == "float32" else "O1", peer), *sides
            )
            for level, each in zip(levels, ours, strict=True):
                name = f"{model}, {dtype} {level}".removesuffix(" O0")
                yield row(name, each, f"PyTorch {peer}", theirs, 1.0 if model == "Toy" else target)


def peers(rounds: int) -> Iterator[list[str]]:
    for model in MAIN:
        sides = step("paddle", model, "O0", "float32"), step("torch", model, "O1", "float16")
        ours, paddle, torch = race(min(rounds, 2), step("minitensor", model, "O2", "float16"), *sides)
        yield row(f"{model}, float16 O2", ours, "Paddle float32", paddle, None)
        yield row(f"{model}, float16 O2", ours, "PyTorch float16", torch, None)


def shapes(rounds: int) -> Iterator[list[str]]:
    for model in "odd MLP", "odd CNN", "depthwise CNN", "GELU Transformer":
        ours, theirs = race(
            rounds, step("minitensor", model, "O2", "float16"), step("torch", model, "O0", "float32")
        )
        yield row(f"{model}, float16 O2", ours, "PyTorch float32", theirs, 1.0)
    usual = step("minitensor", "MLP", "O2", "float16")
    base, tiny, tenfold = race(rounds, usual, (*usual, "gpu", 2.0**-6), (*usual, "gpu", 1024.0, 10))
    yield row("MLP, subnormal gradients", tiny, "normal ones", base, None)
    yield row("MLP, ten times the batch", tenfold, "one batch", base, 10)


def kernels(rounds: int) -> Iterator[list[str]]:
    for dtype, peer, theirs in ("float16", "NumPy", "float32"), ("bfloat16", "PyTorch", "bfloat16"):
        times = race(
            rounds, ("matmul", "minitensor", dtype), ("matmul", peer.lower().replace("pyt", "t"), theirs)
        )
        yield row(
            f"1024³ matmul, {dtype} ({2.147 / times[0]:.0f} GFLOP/s)",
            times[0],
            f"{peer} {theirs}",
            times[1],
            1 / 0.85,
        )
    ours, theirs = race(rounds, ("adamw", "minitensor"), ("adamw", "torch"))
    yield row("AdamW, 10M elements, masters", ours, "PyTorch fused", theirs, 0.8)


def npus(rounds: int) -> Iterator[list[str]]:
    profiles = "ascend910b", "ascend910a"
    for model in MAIN:
        gpu, *others = race(
            rounds, *(step("minitensor", model, "O2", "float16", each) for each in ("gpu", *profiles))
        )
        for profile, each in zip(profiles, others, strict=True):
            yield row(f"{model}, float16 O2, {profile}", each, "gpu", gpu, 1.15)


def doctor(rounds: int) -> Iterator[list[str]]:
    for model in *MAIN, "Toy":
        settings = "minitensor", model, "O2", "float16"
        watched, plain = race(rounds, ("diagnosed", *settings), step(*settings))
        yield row(f"{model}, float16 O2, diagnosed", watched, "unwatched", plain, 2)


def start(rounds: int) -> Iterator[list[str]]:
    def launch(code: str, cold: bool) -> float:
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cold else {})
            return seconds(
                lambda: subprocess.run([sys.executable, "-c", code], env=environment, check=True), 0
            )[0]

    training = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import workloads\n"
    training += "step = workloads.step('minitensor', 'CNN', 'O2', 'float16')\nfor _ in range(50): step()"
    runs = [[launch("import torch", False), launch(DEMO, False), launch(DEMO, True)] for _ in range(rounds)]
    torch, warm, cold = map(statistics.median, zip(*runs, strict=True))
    yield row("Start to the end of the decorate demo", warm, "import torch", torch, 0.6)
    yield row("The same, empty cache", cold, "import torch", torch, 4)
    yield row(
        "50 CNN steps, empty cache", launch(training, True), "warm cache", launch(training, False), None
    )


@contextlib.contextmanager
def traced() -> Iterator[None]:
    tracemalloc.start()
    yield
    tracemalloc.stop()


def memory(rounds: int) -> Iterator[list[str]]:
    def peak(level: str, dtype: str) -> float:
        workloads.step("minitensor", "deep MLP", level, dtype)()  # numba's own memory is not the step's
        with traced():
            work = workloads.step("minitensor", "deep MLP", level, dtype)
            work(), work()
            return tracemalloc.get_traced_memory()[1] / 2**20

    half, full = peak("O2", "float16"), peak("O0", "float32")
    verdict = f"0.6, {'met' if half / full <= 0.6 else '**missed**'}"
    yield [
        "Peak of a deep MLP's O2 step",
        f"{half:.0f} MiB",
        f"float32: {full:.0f} MiB",
        f"{half / full:.2f}",
        verdict,
    ]
    for builder, count in (workloads.step, 10_000), (workloads.diagnosed, 100_000):
        work, blocks = builder("minitensor", "Toy", "O2", "float16"), []
        for _ in range(10):
            for _ in range(count // 10):
                work()
            blocks.append(sys.getallocatedblocks())
        name = f"Python objects after {count:,} Toy steps{', diagnosed' * (builder is workloads.diagnosed)}"
        yield [name, f"{blocks[-1]:,}", f"after a tenth: {blocks[0]:,}", f"{blocks[-1] / blocks[0]:.2f}", ""]


SECTIONS = {
    section.__name__: section for section in (steps, peers, shapes, kernels, npus, doctor, start, memory)
}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.findall(r"(?:model name|cpu family)\s*: (.*)", info.read_text()) if info.exists() else []
    return f"{found[1]} (family {found[0]})" if len(found) > 1 else platform.processor()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each side (default: 7)")
    options = parser.parse_args()
    if options.rounds < 1 or not set(options.sections) <= SECTIONS.keys():
        parser.error(f"it takes at least one round, and sections from {', '.join(SECTIONS)}")
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # so that OpenBLAS picks its native kernel
        os.environ.pop(name, None)
    print(f"{processor()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in options.sections or SECTIONS:
        print(f"\n### {name}\n\n| Work | Ours | Against | Ratio | Target |\n|---|---|---|---|---|")
        for cells in SECTIONS[name](options.rounds):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
