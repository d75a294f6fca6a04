"""Colour changes against `colorsys` and their formulas, rotation against `np.rot90`, and erasing."""

import colorsys
import random

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import UpstreamWarning
from minitensor.vision import transforms as T

Image = pytest.importorskip("PIL.Image")

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), "uint8")
GREY = RGB @ [[0.299], [0.587], [0.114]]
KINDS = {"pil": Image.fromarray, "array": np.array, "tensor": T.to_tensor}


def levels(image):
    return image.numpy().transpose(1, 2, 0) * 255 if paddle.is_tensor(image) else np.asarray(image, float)


@pytest.mark.parametrize("factor", [0, 0.4, 1.7])
@pytest.mark.parametrize(
    ("kind", "quality", "dull"),
    [
        *((kind, "brightness", 0) for kind in KINDS),
        *[("pil", "contrast", GREY.mean()), ("tensor", "contrast", GREY.mean()), ("array", "contrast", 74)],
        *[("pil", "saturation", GREY), ("tensor", "saturation", GREY)],
    ],
)
def test_a_factor_scales_the_distance_from_a_dull_image(kind, quality, dull, factor):
    found = getattr(T.functional, f"adjust_{quality}")(KINDS[kind](RGB), factor)
    np.testing.assert_allclose(levels(found), (dull + (RGB * 1.0 - dull) * factor).clip(0, 255), atol=1.5)


@pytest.mark.parametrize("turn", [-0.5, -0.2, 0, 0.4])
@pytest.mark.parametrize(("kind", "tolerance"), [("tensor", 1e-3), ("pil", 10), ("array", 10)])
def test_hue(kind, tolerance, turn):
    pixels = (colorsys.rgb_to_hsv(*pixel) for pixel in RGB.reshape(-1, 3) / 255)
    expected = np.reshape([colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in pixels], RGB.shape) * 255
    order = slice(None, None, -1 if kind == "array" else 1)
    found = T.adjust_hue(KINDS[kind](RGB[..., order]), turn)
    np.testing.assert_allclose(levels(found)[..., order], expected, atol=tolerance)


def test_a_tensor_keeps_its_gradient():
    def augment(x):
        return T.rotate(T.adjust_hue(T.adjust_contrast(x, 0.8), 0.3), 20, "bilinear", fill=0.5)

    check_gradients(augment, np.random.default_rng(0).random((3, 4, 5)), order=1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_quarter_turn(kind):
    if kind == "array":  # OpenCV counts from a pixel's centre, so its default is half a pixel off the middle
        found, expected = T.rotate(RGB[:, :6], 90, center=(2.5, 2.5)), np.rot90(RGB[:, :6])
    else:
        found, expected = T.rotate(KINDS[kind](RGB), 90, expand=True), np.rot90(RGB)
    np.testing.assert_allclose(levels(found), expected, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_corners_are_filled(kind):
    found = T.RandomRotation((45, 45), fill=(1, 0, 1))(KINDS[kind](RGB))
    assert levels(found)[0, 0].tolist() == ([255, 0, 255] if kind == "tensor" else [1, 0, 1])


def test_a_large_tensor_is_turned_exactly_under_auto_cast():
    x = paddle.arange(3001, dtype="float32").reshape([1, 1, -1])
    with paddle.device.simulate("npu"), paddle.amp.auto_cast(level="O2", use_promote=False):
        assert T.rotate(x.npu(), 180, fill=None).tolist() == [[list(range(3000, -1, -1))]]


def test_jitter_follows_the_seed_and_keeps_to_its_range():
    def factors():
        random.seed(0)
        return [T.ColorJitter(brightness=(0.2, 0.4))(paddle.ones([3, 1, 1])).max().item() for _ in range(30)]

    assert factors() == factors() and 0.2 <= min(factors()) < 0.25 < 0.35 < max(factors()) <= 0.4


@pytest.mark.parametrize("kind", KINDS)
def test_erasing_blanks_a_rectangle_of_a_copy(kind):
    image = KINDS[kind](np.full((8, 8, 3), 255, "uint8"))
    rows, columns, _ = np.nonzero(levels(T.RandomErasing(1, (0.25, 0.25), (2.8, 2.8))(image)) == 0)
    assert (np.ptp(rows) + 1, np.ptp(columns) + 1, len(rows), levels(image).min()) == (7, 2, 42, 255)


@pytest.mark.parametrize(
    "call",
    [
        lambda: T.ColorJitter(contrast=(0.5, 1)),
        lambda: T.adjust_contrast(RGB / 1, 0.5),
        lambda: T.adjust_brightness(paddle.ones([3, 2, 2], "uint8"), 0.5),
        lambda: T.rotate(Image.fromarray(RGB[..., 0]), 10),
        lambda: T.rotate(paddle.ones([2, 3, 2, 2]), 10),
        lambda: T.erase(RGB[..., 0], 0, 0, 1, 1, 0),
    ],
)
def test_what_only_paddle_refuses(call):
    with pytest.warns(UpstreamWarning, match="Paddle"):
        call()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: T.ColorJitter(-0.1), "brightness must be a number of at least 0"),
        (lambda: T.HueTransform(0.6), "from -0.5 to 0.5"),
        (lambda: T.adjust_brightness(RGB, -1), "from 0 to inf"),
        (lambda: T.adjust_hue(paddle.ones([2, 2, 2]), 0.1), "1 or 3 channels"),
        (lambda: T.RandomRotation(-5), "degrees must be"),
        (lambda: T.rotate(paddle.ones([3, 2, 2]), 5, "bicubic"), "interpolation must be one of"),
        (lambda: T.rotate(paddle.ones([3, 2, 2]), 5, fill=(1, 2)), "one for each of 3 channels"),
        (lambda: T.RandomErasing(value="noise"), "'random'"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()
