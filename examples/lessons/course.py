"""What the lessons share: the digits, a small model, and the command line."""

import argparse
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import minitensor as paddle
from minitensor import nn

TRAIN, TEST = slice(0, 1500), slice(1500, None)


@functools.cache
def digits() -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's 1,797 handwritten digits, shuffled: rows of 64 pixels from 0 to 1, and their labels."""
    from sklearn.datasets import load_digits  # slow to import, and not every lesson needs it

    pixels, labels = load_digits(return_X_y=True)
    order = np.random.RandomState(0).permutation(len(labels))
    return (pixels[order] / 16).astype("float32"), labels[order].astype("int64")


def examples(which: slice | np.ndarray) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Some digits and their labels, as tensors on the current device."""
    pixels, labels = digits()
    return paddle.to_tensor(pixels[which]), paddle.to_tensor(labels[which])


def batches(steps: int, size: int = 64) -> Iterator[tuple[paddle.Tensor, paddle.Tensor]]:
    """Random batches of training digits, the same ones in every run."""
    for which in np.random.RandomState(0).randint(TRAIN.stop, size=(steps, size)):
        yield examples(which)


def new_model() -> nn.Layer:
    """A network with two hidden layers, and the same first weights in every run."""
    paddle.seed(0)
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


@paddle.no_grad()
def evaluate(model: nn.Layer) -> tuple[float, float]:
    """The loss and the accuracy on digits that training never sees."""
    pixels, labels = examples(TEST)
    logits = model(pixels.astype(model.parameters()[0].dtype)).astype("float32")
    right = logits.argmax(axis=1).numpy() == labels.numpy()
    return nn.functional.cross_entropy(logits, labels).item(), float(right.mean())


def flat(tensors: list[paddle.Tensor]) -> np.ndarray:
    """A copy of all the values, as one float64 vector."""
    return np.concatenate([np.asarray(each).astype("float64").ravel() for each in tensors])


def heading(title: str) -> None:
    """Begin a part of the output."""
    print(f"\n# {title}")


def command_line(description: str, plots: bool = True) -> Path | None:
    """Read the arguments. Return the file that the plot should go to, if any."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    if plots:
        parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw a plot: .svg, .png or .pdf")
    path = getattr(parser.parse_args(), "plot", None)
    if path and path.suffix.lower() not in (".svg", ".png", ".pdf"):
        parser.error(f"--plot: {path} must end in .svg, .png or .pdf")
    if path and (path.is_dir() or not path.parent.is_dir()):
        parser.error(f"--plot: {path} must be a file in a folder that exists")
    if path and not find_spec("matplotlib"):
        parser.error("--plot needs matplotlib: pip install matplotlib")
    return path


@contextmanager
def figure(path: Path, panels: int = 1) -> Iterator[Any]:
    """Give matplotlib axes to draw on, side by side, and save them afterwards."""
    import matplotlib
    from matplotlib.figure import Figure

    style = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
    small_and_repeatable = {"svg.fonttype": "none", "svg.hashsalt": "minitensor"}
    with matplotlib.rc_context(style | small_and_repeatable):
        canvas = Figure(figsize=(8, 3.2), layout="constrained")
        yield canvas.subplots(1, panels)
        canvas.savefig(path, metadata={"Date": None} if path.suffix.lower() == ".svg" else None)
