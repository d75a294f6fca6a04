"""Transforms and datasets give Paddle's results. Paddle needs OpenCV for arrays."""

import gzip
import random
import struct

import numpy as np
import pytest
from cifar_files import write_cifar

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


PICTURES = {
    **{kind: KINDS[kind] for kind in ("pil", "uint8 array")},
    "tensor": lambda tensor: tensor(RGB.transpose(2, 0, 1) / 255, "float32"),
}
RARE = {
    **KINDS,
    "rgba pil": lambda tensor: Image.fromarray(RGB).convert("RGBA"),
    "grey tensor": lambda tensor: tensor(RGB[None, ..., 0] / 255, "float32"),
}
AUGMENTATIONS = [
    *[
        "BrightnessTransform(0.6)",
        "ContrastTransform(0.6)",
        "SaturationTransform([0.2, 3])",
        "HueTransform(0.5)",
    ],
    *["ColorJitter(0.4, 1.5, None, 0)", "ColorJitter((0.5, 0.6), 0, 0.4)", "RandomRotation(90)"],
    *[
        "RandomRotation([10, 170], 'bilinear', True, (3, 4), 9)",
        "RandomRotation(40, expand=True, fill=(1, 2, 3))",
    ],
    *["RandomErasing(0.7)", "RandomErasing(1, (0.5, 1), (0.2, 1), (1, 2, 3))"],
]


@pytest.mark.parametrize(
    ("image", "expr"),
    [
        *((image, expr) for image in PICTURES.values() for expr in AUGMENTATIONS),
        *((RARE[kind], "ColorJitter(0.4, 0.4, 0.4, 0.2)") for kind in ("pil", "grey pil", "grey tensor")),
        *(
            (RARE[kind], "RandomRotation(50, 'bicubic')")
            for kind in ("rgba pil", "palette pil", "float array")
        ),
        *((RARE[kind], "RandomErasing(1, value='random')") for kind in ("pil", "float array")),
        *((RARE[kind], "SaturationTransform(0.5)") for kind in ("tensor", "float array")),
        (RARE["tensor"], "HueTransform(0.5)"),
    ],
)
def test_augmentation(image, expr):
    def results(transforms, tensor):
        random.seed(0)
        np.random.seed(0)
        return [eval(expr, vars(transforms).copy())(image(tensor)) for _ in range(6)]

    both = results(vision.transforms, to_tensor), results(paddle.vision.transforms, paddle.to_tensor)
    for ours, theirs in zip(*both, strict=True):
        assert type(ours).__name__ == type(theirs).__name__
        is_bytes = isinstance(ours, np.ndarray) and ours.dtype == np.uint8
        tolerance = 1 if is_bytes else 2e-3
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=0, atol=tolerance)


@pytest.mark.parametrize("backend", ["pil", "cv2"])
@pytest.mark.parametrize("mode", ["train", "test"])
@pytest.mark.parametrize("classes", [10, 100])
def test_cifar(tmp_path, classes, mode, backend):
    path, _ = write_cifar(tmp_path, classes)
    ours, theirs = (
        getattr(v.datasets, f"Cifar{classes}")(str(path), mode, download=False, backend=backend)
        for v in (vision, paddle.vision)
    )
    assert (len(ours), ours.data_url, ours.data_md5) == (len(theirs), theirs.data_url, theirs.data_md5)
    for i in range(len(ours)):
        for mine, real in zip(ours[i], theirs[i], strict=True):
            np.testing.assert_array_equal(np.asarray(mine), np.asarray(real), strict=True)


@pytest.mark.parametrize("backend", ["pil", "cv2"])
@pytest.mark.parametrize("name", ["DatasetFolder", "ImageFolder"])
def test_folders(tmp_path, monkeypatch, name, backend):
    for i, file in enumerate(["dog/deep/b.PNG", "dog/a.bmp", "cat/c.png", "cat/d.gif", "e.png"]):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(RGB[i:] if i else RGB[..., 0]).save(tmp_path / file)
    vision.set_image_backend(backend)
    monkeypatch.setattr(paddle.vision.image, "_image_backend", backend)
    ours, theirs = (
        getattr(v.datasets, name)(str(tmp_path), transform=np.array) for v in (vision, paddle.vision)
    )
    np.testing.assert_equal([ours.samples, *ours], [theirs.samples, *theirs])
    np.testing.assert_array_equal(*(v.image_load(str(tmp_path / "e.png")) for v in (vision, paddle.vision)))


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
