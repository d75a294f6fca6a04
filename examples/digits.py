"""Train a small CNN on handwritten digits in float32, O1 and O2, and compare the runs.

By default it uses the 8 x 8 digits that ship with scikit-learn; `--data DIR` reads MNIST instead.
Under `NUMBA_NUM_THREADS=1 mpiexec -n 2 python digits.py`, the ranks share each batch.
This is ordinary Paddle code, but for the import and the choice of a simulated device.
"""

import argparse
import math
import sys
import time
import tracemalloc
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import minitensor as paddle
import minitensor.distributed as dist
from minitensor import nn
from minitensor.vision.datasets import MNIST

BATCH_SIZE = 64  # over all the ranks
LEARNING_RATE = 0.01
LOSS_SCALING = 2.0**16  # where Paddle's scaler starts
STEPS = 375  # without --epochs, train for about this many steps, whatever the size of the data


class Mode(NamedTuple):
    level: str
    dtype: str

    def __str__(self) -> str:
        return self.dtype if self.level == "O0" else f"{self.level} {self.dtype}"


MODES = [
    Mode("O0", "float32"),
    Mode("O1", "float16"),
    Mode("O2", "float16"),
    Mode("O1", "bfloat16"),
    Mode("O2", "bfloat16"),
]


class Digits(NamedTuple):
    images: np.ndarray  # float32 [count, height, width], from 0 to 1
    labels: np.ndarray  # int64 [count]


class Result(NamedTuple):
    accuracy: float
    seconds: float
    peak_bytes: int
    skipped: int
    steps: int


# ---------------------------------------------------------------- training


def block(channels_in: int, channels_out: int) -> nn.Layer:
    return nn.Sequential(
        # No bias: batch norm cancels it, and under O1 adding it would widen the result to float32.
        nn.Conv2D(channels_in, channels_out, 3, padding=1, bias_attr=False),
        nn.BatchNorm2D(channels_out),
        nn.ReLU(),
        nn.MaxPool2D(2),
    )


def build_model(height: int, width: int) -> nn.Layer:
    features = 32 * (height // 8) * (width // 8)  # each block halves both sides
    return nn.Sequential(block(1, 8), block(8, 16), block(16, 32), nn.Flatten(), nn.Linear(features, 10))


class Trainer:
    """A model, its optimizer and its loss scaler, in one precision mode."""

    def __init__(self, mode: Mode, image_shape: tuple[int, ...], steps: int, loss_scaling: float) -> None:
        self.mode = mode
        self.model = build_model(*image_shape)
        self.schedule = paddle.optimizer.lr.CosineAnnealingDecay(LEARNING_RATE, T_max=steps)
        self.optimizer = paddle.optimizer.AdamW(self.schedule, parameters=self.model.parameters())
        if mode.level == "O2":
            self.model, self.optimizer = paddle.amp.decorate(
                self.model, self.optimizer, level="O2", dtype=mode.dtype
            )
        if dist.get_world_size() > 1:
            self.model = paddle.DataParallel(self.model)
        # bfloat16 has float32's range, so only float16 needs its loss scaled.
        self.scaler = paddle.amp.GradScaler(enable=mode.dtype == "float16", init_loss_scaling=loss_scaling)

    def auto_cast(self) -> AbstractContextManager:
        if self.mode.level == "O0":
            return paddle.amp.auto_cast(enable=False)
        return paddle.amp.auto_cast(level=self.mode.level, dtype=self.mode.dtype)

    def step(self, images: paddle.Tensor, labels: paddle.Tensor) -> tuple[float, bool]:
        """Learn from one batch. Return the loss, and whether an overflow made the scaler skip the update."""
        with self.auto_cast():
            loss = nn.functional.cross_entropy(self.model(images), labels)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        skipped = self.scaler.is_enable() and bool(self.scaler._found_inf)
        self.scaler.update()
        self.optimizer.clear_grad()
        self.schedule.step()
        return loss.item(), skipped

    @paddle.no_grad()
    def accuracy(self, digits: Digits) -> float:
        self.model.eval()
        correct = 0
        for images, labels in paddle.io.DataLoader(as_dataset(digits), batch_size=BATCH_SIZE):
            with self.auto_cast():
                guesses = self.model(images).argmax(axis=1)
            correct += int((guesses.numpy() == labels.numpy()).sum())
        self.model.train()
        return correct / len(digits.labels)


def as_dataset(digits: Digits) -> paddle.io.Dataset:
    images, labels = paddle.to_tensor(digits.images[:, np.newaxis]), paddle.to_tensor(digits.labels)
    return paddle.io.TensorDataset([images, labels])


def batches(digits: Digits) -> paddle.io.DataLoader:
    """This rank's share of each shuffled batch."""
    dataset, share = as_dataset(digits), math.ceil(BATCH_SIZE / dist.get_world_size())
    sampler = paddle.io.DistributedBatchSampler(dataset, share, shuffle=True)
    return paddle.io.DataLoader(dataset, batch_sampler=sampler)


def warm_up_and_measure_memory(mode: Mode, digits: Digits) -> int:
    """Compile the kernels on a throwaway model, then return the peak bytes that one step allocates."""
    trainer = Trainer(mode, digits.images.shape[1:], STEPS, LOSS_SCALING)
    images, labels = next(iter(batches(digits)))
    for _ in range(45):  # a small job gets its kernel at the fortieth call, and a few steps may be skipped
        trainer.step(images, labels)
    tracemalloc.start()
    trainer.step(images, labels)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def run(mode: Mode, train: Digits, test: Digits, epochs: int, seed: int, loss_scaling: float) -> Result:
    loader = batches(train)
    steps, skipped = epochs * len(loader), 0
    quiet = dist.get_rank() != 0
    with tqdm(
        total=steps, desc=f"{mode!s:<11}", unit="step", postfix="warming up", disable=quiet
    ) as progress:
        peak_bytes = warm_up_and_measure_memory(mode, train)  # on every rank, since each step needs them all

        # Every mode starts from the same weights and sees the same batches.
        paddle.seed(seed)
        trainer = Trainer(mode, train.images.shape[1:], steps, loss_scaling)

        progress.reset()
        start = time.perf_counter()
        for epoch in range(epochs):
            loader.batch_sampler.set_epoch((seed + epoch) % 2**32)
            for images, labels in loader:
                loss, overflowed = trainer.step(images, labels)
                skipped += overflowed
                progress.set_postfix_str(f"loss {loss:.3f}", refresh=False)
                progress.update()
        seconds = time.perf_counter() - start
    return Result(trainer.accuracy(test), seconds, peak_bytes, skipped, steps)


def print_table(results: dict[Mode, Result]) -> None:
    row = "{:<12} {:>9} {:>9} {:>12} {:>14}".format
    print()
    print(row("mode", "accuracy", "time", "step memory", "skipped steps"))
    for mode, result in results.items():
        print(
            row(
                str(mode),
                f"{result.accuracy:.2%}",
                f"{result.seconds:.1f} s",
                f"{result.peak_bytes / 2**20:.2f} MiB",
                f"{result.skipped} of {result.steps}",
            )
        )


# ---------------------------------------------------------------- data


class DataError(Exception):
    """The digits cannot be read. The message says which file is at fault."""


def split(digits: Digits) -> tuple[Digits, Digits]:
    """The first 80% to train on, and the rest to test."""
    cut = len(digits.labels) * 4 // 5
    return Digits(*(part[:cut] for part in digits)), Digits(*(part[cut:] for part in digits))


def load_scikit_learn() -> tuple[Digits, Digits]:
    from sklearn.datasets import load_digits  # slow to import, and not needed with --data

    data = load_digits()
    return split(Digits((data.images / 16).astype("float32"), data.target.astype("int64")))


def find_idx(folder: Path, prefix: str, kind: str, ndim: int) -> Path:
    name = f"{prefix}-{kind}-idx{ndim}-ubyte"
    for spelling in name, name.replace("-idx", ".idx"):  # some unpackers restore a name with a dot
        for path in folder / spelling, folder / f"{spelling}.gz":
            if path.is_file():
                return path
    raise DataError(f"{folder} has no {name} or {name}.gz")


def read_mnist_set(folder: Path, prefix: str) -> Digits:
    image_file, label_file = find_idx(folder, prefix, "images", 3), find_idx(folder, prefix, "labels", 1)
    try:
        dataset = MNIST(str(image_file), str(label_file), backend="cv2")  # arrays, not PIL images
    except (OSError, ValueError) as error:
        raise DataError(error) from error
    if len(dataset) < 2 or min(dataset[0][0].shape) < 8:
        raise DataError(f"{image_file} must hold at least 2 images of at least 8 x 8 pixels")
    images = np.reshape(dataset.images, (len(dataset), *dataset[0][0].shape))
    labels = np.ravel(dataset.labels)
    if labels.max() > 9:
        raise DataError(f"{label_file} has the label {labels.max()}, which is not a digit")
    return Digits(images / 255, labels)


def load_mnist(folder: Path) -> tuple[Digits, Digits]:
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder")
    sets = [read_mnist_set(folder, name) for name in ("train", "t10k") if any(folder.glob(f"{name}-*ubyte*"))]
    if not sets:
        raise DataError(f"{folder} has no MNIST files, such as train-images-idx3-ubyte.gz")
    train, test = sets if len(sets) == 2 else split(sets[0])
    if train.images.shape[1:] != test.images.shape[1:]:
        raise DataError(f"the train and t10k images in {folder} differ in size")
    return train, test


# ---------------------------------------------------------------- command line


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="folder of MNIST IDX files, gzipped or not")
    parser.add_argument("--epochs", type=int, help=f"passes over the data (default: about {STEPS} steps)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the shuffling (default: 0)")
    parser.add_argument(
        "--device",
        choices=[*paddle.device.profiles(), "npu"],
        metavar="PROFILE",
        help="the device to simulate: %(choices)s (default: gpu, or $MINITENSOR_DEVICE)",
    )
    parser.add_argument(
        "--init-loss-scaling",
        type=float,
        default=LOSS_SCALING,
        metavar="SCALE",
        help="the first loss scale of the float16 runs (default: %(default)g)",
    )
    args = parser.parse_args(argv)
    if not 0 < args.init_loss_scaling <= paddle.finfo(paddle.float32).max:
        parser.error("--init-loss-scaling must be positive, and fit in float32")
    if args.epochs is not None and args.epochs < 1:
        parser.error("--epochs must be at least 1")
    if not 0 <= args.seed < 2**32:
        parser.error(f"--seed must be from 0 to {2**32 - 1}")

    try:
        train, test = load_mnist(args.data) if args.data else load_scikit_learn()
    except DataError as error:
        sys.exit(f"error: {error}")
    epochs = args.epochs or math.ceil(STEPS / math.ceil(len(train.labels) / BATCH_SIZE))
    if (ranks := dist.get_world_size()) > 1:
        dist.init_parallel_env()
    with paddle.device.simulate(args.device), redirect_stdout(sys.stdout if dist.get_rank() == 0 else None):
        sizes = f"{len(train.labels):,} digits to train on, {len(test.labels):,} to test"
        print(f"{sizes}; epochs: {epochs}" + (f"; ranks: {ranks}" if ranks > 1 else ""))
        modes = [mode for mode in MODES if mode.dtype != "bfloat16" or paddle.amp.is_bfloat16_supported()]
        if modes != MODES:
            print("This device has no bfloat16, so those rows are left out.")
        results = {mode: run(mode, train, test, epochs, args.seed, args.init_loss_scaling) for mode in modes}
        print_table(results)


if __name__ == "__main__":
    main()
