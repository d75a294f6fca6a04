"""Transforms and MNIST give Paddle's results. Paddle needs OpenCV for arrays."""

import gzip
import random
import struct

import numpy as np
import pytest

from minitensor import to_tensor, vision

paddle = pytest.importorskip("paddle")
Image = pytest.importorskip("PIL.Image")
RGB = np.random.default_rng(0).integers(0, 256, (13, 18, 3), "uint8")
KINDS = {
    "pil": lambda tensor: Image.fromarray(RGB),
    "grey pil": lambda tensor: Image.fromarray(RGB[..., 0]),
    "palette pil": lambda tensor: Image.fromarray(RGB).quantize(9),
    "uint8 array": lambda tensor: RGB,
    "float array": lambda tensor: RGB.astype("float32"),
    "tensor": lambda tensor: tensor(RGB.transpose(2, 0, 1), "float32"),
}
CASES = [
    ("ToTensor",),
    ("ToTensor", "HWC"),
    ("Transpose",),
    ("CenterCrop", (4, 7)),
    ("Grayscale",),
    ("Grayscale", 3),
    ("Pad", 2, 9),
    ("Pad", [1, 2], 0, "edge"),
    ("Pad", (1, 2, 3, 0), 0, "reflect"),
    ("RandomHorizontalFlip",),
    ("RandomVerticalFlip",),
    ("RandomCrop", 8, 2),
    ("RandomCrop", (15, 20), None, True),
    ("RandomResizedCrop", 7),
    ("RandomResizedCrop", (5, 6), (2, 3), (0.5, 0.8)),
    *(("Resize", size, how) for size in (7, (20, 31)) for how in ("nearest", "bilinear", "bicubic")),
]


def compare(kind, case):
    if "array" in kind:
        pytest.importorskip("cv2")

    def results(transforms, tensor):
        random.seed(0)
        np.random.seed(0)
        transform = getattr(transforms, case[0])(*case[1:])
        return [transform(KINDS[kind](tensor)) for _ in range(4)]

    rounds = case[0] in ("Resize", "RandomResizedCrop", "Grayscale")
    tolerance = 0 if "pil" in kind or not rounds else 1 if kind == "uint8 array" else 2e-3
    both = results(vision.transforms, to_tensor), results(paddle.vision.transforms, paddle.to_tensor)
    for ours, theirs in zip(*both, strict=True):
        assert (type(ours).__name__, getattr(ours, "mode", 0) in ("L", "P")) == (
            type(theirs).__name__,
            getattr(theirs, "mode", 0) in ("L", "P"),
        )
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=0, atol=tolerance)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_transform(kind, case):
    compare(kind, case)


@pytest.mark.parametrize(
    ("kind", "case"),
    [
        ("tensor", ("Normalize", [1.0, 2.0, 3.0], 7.0)),
        ("grey pil", ("Normalize", [127.5], [127.5])),
        ("grey pil", ("Normalize", 0.5, 0.3)),
        ("uint8 array", ("Normalize", [1, 2, 3], 7, "HWC", True)),
        ("pil", ("CenterCrop", 21)),
        ("pil", ("Pad", 1, [1, 2, 3])),
        ("pil", ("Resize", 5, "hamming")),
        ("uint8 array", ("Pad", 1, (1, 2, 3))),
        ("uint8 array", ("Pad", 3, 0, "symmetric")),
        *(("float array", ("Resize", size, how)) for size in (5, (20, 31)) for how in ("area", "lanczos")),
    ],
    ids=str,
)
def test_options_of_one_kind(kind, case):
    compare(kind, case)


@pytest.mark.parametrize("backend", ["pil", "cv2"])
def test_mnist(tmp_path, backend):
    content = np.random.default_rng(0).bytes(100 * 28 * 28)
    (tmp_path / "x").write_bytes(gzip.compress(struct.pack(">4I", 0x803, 100, 28, 28) + content))
    (tmp_path / "y").write_bytes(gzip.compress(struct.pack(">2I", 0x801, 100) + content[:100]))
    paths = str(tmp_path / "x"), str(tmp_path / "y")
    ours, theirs = (
        v.datasets.MNIST(*paths, download=False, backend=backend) for v in (vision, paddle.vision)
    )
    for mine, real in zip(
        [*ours[7], ours.images, ours.labels], [*theirs[7], theirs.images, theirs.labels], strict=True
    ):
        np.testing.assert_array_equal(np.asarray(mine), np.asarray(real), strict=True)


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST"])
def test_sources(name):
    def constants(module):
        return {key: value for key, value in vars(getattr(module.datasets, name)).items() if key.isupper()}

    assert constants(vision) == constants(paddle.vision)


@pytest.mark.parametrize("arguments", [(2, 4), (2, 4, 5, 2, None, 2, None, None, 2)])
def test_conv_norm_activation(arguments):
    ours, theirs = (v.ops.ConvNormActivation(*arguments) for v in (vision, paddle.vision))
    assert (repr(ours), list(ours.state_dict())) == (repr(theirs), list(theirs.state_dict()))
