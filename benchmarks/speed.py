"""Time minitensor against PyTorch, Paddle and NumPy, and against itself. It prints Markdown tables.

usage: python benchmarks/speed.py [--rounds N] [--avx2] [section ...]

Each side of a row runs in a process of its own. The sides take turns, and the figures are medians.
It needs the `peers` extra, and an otherwise idle machine.
"""

import argparse
import cProfile
import itertools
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
AVX2 = {  # what keeps each library from using anything newer
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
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
        pipe.send(statistics.median(seconds(work, 0.1)))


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


def mib(size: float) -> str:
    return f"{size / 2**20:.3g} MiB"


def peak(side: Side) -> int:
    """The most bytes held at once, from building the model to the end of its second step."""
    work = workloads.step(*side[1:])
    for _ in range(50):  # numba's own memory is not the step's
        work()
    tracemalloc.start()
    work = workloads.step(*side[1:])
    work(), work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def row(name: str, ours: float, against: str, theirs: float, unit: Any = ms) -> list[str]:
    ratio = ours / theirs
    return [
        name,
        unit(ours),
        f"{against}: {unit(theirs)}",
        f"{ratio:.2f}" if ratio >= 0.01 else f"{ratio:.1g}",
    ]


def step(*arguments: Any) -> Side:
    return "step", *arguments


def steps(rounds: int) -> Iterator[list[str]]:
    """Ours in each dtype, beside PyTorch's float32 or, for bfloat16, whichever of its two is faster."""
    for model in MAIN:
        modes = [("O0", "float32"), *itertools.product(("O1", "O2"), ("float16", "bfloat16"))]
        peers = step("torch", model, "O0", "float32"), step("torch", model, "O1", "bfloat16")
        full, half, *ours = race(rounds, *peers, *(step("minitensor", model, *mode) for mode in modes))
        for (level, dtype), each in zip(modes, ours, strict=True):
            peer, theirs = ("bfloat16", half) if dtype == "bfloat16" and half < full else ("float32", full)
            yield row(f"{model}, {dtype} {level}".removesuffix(" O0"), each, f"PyTorch {peer}", theirs)


def toy(rounds: int) -> Iterator[list[str]]:
    for dtype in "float16", "bfloat16":
        sides = [step("minitensor", "Toy", level, dtype) for level in ("O1", "O2")]
        theirs, *ours = race(rounds, step("torch", "Toy", "O1", dtype), *sides)
        for level, each in zip(("O1", "O2"), ours, strict=True):
            yield row(f"Toy, {dtype} {level}", each, f"PyTorch {dtype}", theirs)


def beside_float32(rounds: int, *models: str) -> Iterator[list[str]]:
    for model in models:
        ours, theirs = race(
            rounds, step("minitensor", model, "O2", "float16"), step("torch", model, "O0", "float32")
        )
        yield row(f"{model}, float16 O2", ours, "PyTorch float32", theirs)


def models(rounds: int) -> Iterator[list[str]]:
    yield from beside_float32(rounds, "Llama block", "ResNet-50", "MobileNetV3", "LSTM of 256", "LSTM of 64")
    for task in "train", "generate":
        ours, theirs = race(rounds, *(("transformers_llama", each, task) for each in ("minitensor", "torch")))
        what = "a float16 O1 step" if task == "train" else f"32 tokens in float16 ({32 / ours:.0f} a second)"
        yield row(f"transformers' Llama, {what}", ours, "PyTorch float32", theirs)


def calls(rounds: int) -> Iterator[list[str]]:
    """What Python's overhead comes to, in a measure that no other process can disturb."""
    for dtype, level in itertools.product(("float16", "bfloat16"), ("O1", "O2")):
        work = workloads.step("minitensor", "Toy", level, dtype)
        for _ in range(50):
            work()
        with cProfile.Profile() as profile:
            work()
        count = sum(entry.callcount for entry in profile.getstats())
        yield [f"Calls in a Toy step, {dtype} {level}, built-in functions included", f"{count:,}", "", ""]


def peers(rounds: int) -> Iterator[list[str]]:
    for model in MAIN:
        sides = step("paddle", model, "O0", "float32"), step("torch", model, "O1", "float16")
        ours, paddle, torch = race(min(rounds, 2), step("minitensor", model, "O2", "float16"), *sides)
        yield row(f"{model}, float16 O2", ours, "Paddle float32", paddle)
        yield row(f"{model}, float16 O2", ours, "PyTorch float16", torch)


def shapes(rounds: int) -> Iterator[list[str]]:
    yield from beside_float32(
        rounds, "odd MLP", "odd CNN", "depthwise CNN", "GELU Transformer", "odd Llama block"
    )
    usual = step("minitensor", "MLP", "O2", "float16")
    base, tiny = race(rounds, usual, (*usual, "gpu", 2.0**-6))
    yield row("MLP, subnormal gradients", tiny, "normal ones", base)


def growth(rounds: int) -> Iterator[list[str]]:
    small = step("minitensor", "small MLP", "O2", "float16")
    larger = {"ten times the batch": (*small, "gpu", 1024.0, 10)}
    for name in "ten times the depth", "ten times the parameters":
        larger[name] = step("minitensor", name, "O2", "float16")
    base, *times = race(rounds, small, *larger.values())
    base_peak = peak(small)
    for (name, side), each in zip(larger.items(), times, strict=True):
        yield row(f"Time at {name}", each, "the small MLP", base)
        yield row(f"Peak memory at {name}", peak(side), "the small MLP", base_peak, mib)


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
        )
    for dtype in "float32", "float16":
        ours, theirs = race(rounds, ("one_row", "minitensor", dtype), ("one_row", "numpy", "float32"))
        yield row(f"One row times a transposed 3,000 x 1,100 weight, {dtype}", ours, "NumPy float32", theirs)
    ours, theirs = race(rounds, ("adamw", "minitensor"), ("adamw", "torch"))
    yield row("AdamW, 10M elements, masters", ours, "PyTorch fused", theirs)


def gpus(rounds: int) -> Iterator[list[str]]:
    chips = "v100", "a100", "h100"
    gpu, *others = race(
        rounds, *(("chip_matmul", "minitensor", each, "float16", 1024) for each in ("gpu", *chips))
    )
    for chip, each in zip(chips, others, strict=True):
        name = f"1024³ matmul, float16, {chip} ({2.147 / each:.0f} GFLOP/s)"
        yield row(name, each, "gpu", gpu)
    for peer, chip, dtype in ("mmasim", "a100", "float16"), ("mmaemu", "h100", "float8_e4m3fn"):
        ours, theirs = race(
            min(rounds, 5), *(("chip_matmul", each, chip, dtype, 256) for each in ("minitensor", peer))
        )
        yield row(f"256³ matmul, {dtype}, {chip}", ours, peer, theirs)
    for model in MAIN:
        gpu, a100 = race(
            rounds, *(step("minitensor", model, "O2", "float16", each) for each in ("gpu", "a100"))
        )
        yield row(f"{model}, float16 O2, a100", a100, "gpu", gpu)


def npus(rounds: int) -> Iterator[list[str]]:
    profiles = "ascend910b", "ascend910a"
    for model in MAIN:
        gpu, *others = race(
            rounds, *(step("minitensor", model, "O2", "float16", each) for each in ("gpu", *profiles))
        )
        for profile, each in zip(profiles, others, strict=True):
            yield row(f"{model}, float16 O2, {profile}", each, "gpu", gpu)


def doctor(rounds: int) -> Iterator[list[str]]:
    for model in *MAIN, "Toy":
        settings = "minitensor", model, "O2", "float16"
        watched, plain = race(rounds, ("diagnosed", *settings), step(*settings))
        yield row(f"{model}, float16 O2, diagnosed", watched, "unwatched", plain)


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
    yield row("Start to the end of the decorate demo", warm, "import torch", torch)
    yield row("The same, empty cache", cold, "import torch", torch)
    yield row("50 CNN steps, empty cache", launch(training, True), "warm cache", launch(training, False))


def memory(rounds: int) -> Iterator[list[str]]:
    half, full = (
        peak(step("minitensor", "deep MLP", *mode)) for mode in [("O2", "float16"), ("O0", "float32")]
    )
    yield row("Peak of a deep MLP's O2 step", half, "float32", full, mib)
    for builder, count in (workloads.step, 10_000), (workloads.diagnosed, 100_000):
        work, blocks = builder("minitensor", "Toy", "O2", "float16"), []
        for _ in range(10):
            for _ in range(count // 10):
                work()
            blocks.append(sys.getallocatedblocks())
        name = f"Python objects after {count:,} Toy steps{', diagnosed' * (builder is workloads.diagnosed)}"
        yield [name, f"{blocks[-1]:,}", f"after a tenth: {blocks[0]:,}", f"{blocks[-1] / blocks[0]:.2f}"]


SECTIONS = {
    section.__name__: section
    for section in (
        steps,
        toy,
        calls,
        models,
        peers,
        shapes,
        growth,
        kernels,
        gpus,
        npus,
        doctor,
        start,
        memory,
    )
}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.findall(r"(?:model name|cpu family)\s*: (.*)", info.read_text()) if info.exists() else []
    return f"{found[1]} (family {found[0]})" if len(found) > 1 else platform.processor()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=21, help="turns for each side (default: 21)")
    parser.add_argument("--avx2", action="store_true", help="keep every side from using AVX-512")
    options = parser.parse_args()
    if options.rounds < 1 or not set(options.sections) <= SECTIONS.keys():
        parser.error(f"it takes at least one round, and sections from {', '.join(SECTIONS)}")
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # so that OpenBLAS picks its native kernel
        os.environ.pop(name, None)
    os.environ.update(AVX2 if options.avx2 else {})
    print(f"{processor()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in options.sections or SECTIONS:
        print(f"\n### {name}\n\n| Work | Ours | Against | Ratio |\n|---|---|---|---|")
        for cells in SECTIONS[name](options.rounds):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
