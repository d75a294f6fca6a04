"""Image transforms on arrays, PIL images and tensors, against NumPy."""

import random

import numpy as np
import pytest

import minitensor as paddle
from minitensor.vision import transforms as T

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), "uint8")


@pytest.fixture(params=["array", "pil", "tensor"])
def image(request):
    if request.param == "pil":
        return pytest.importorskip("PIL.Image").fromarray(RGB)
    return RGB if request.param == "array" else paddle.to_tensor(RGB.transpose(2, 0, 1), "float32")


def pixels(image):
    return image.numpy().transpose(1, 2, 0) if isinstance(image, paddle.Tensor) else np.asarray(image)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (T.RandomHorizontalFlip(1), RGB[:, ::-1]),
        (T.RandomVerticalFlip(1), RGB[::-1]),
        (T.RandomHorizontalFlip(0), RGB),
        (T.CenterCrop((2, 4)), RGB[2:4, 2:6]),
        (T.Pad(1), np.pad(RGB, [(1, 1), (1, 1), (0, 0)])),
        (T.Pad([1, 2], padding_mode="edge"), np.pad(RGB, [(2, 2), (1, 1), (0, 0)], "edge")),
        (T.Pad((1, 2, 3, 0), padding_mode="reflect"), np.pad(RGB, [(2, 0), (1, 3), (0, 0)], "reflect")),
        (T.Resize(12, "nearest"), RGB.repeat(2, 0).repeat(2, 1)),
        (T.Compose([T.Pad(2), T.CenterCrop((6, 8)), T.vflip]), RGB[::-1]),
        (T.RandomResizedCrop((6, 2), scale=(4, 4), ratio=(1 / 3, 1 / 3)), RGB[:, 3:5]),
    ],
)
def test_exact_transforms(image, transform, expected):
    result = transform(image)
    assert type(result) is type(image)
    np.testing.assert_array_equal(pixels(result), expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_grayscale(image, channels):
    expected = (RGB @ [0.299, 0.587, 0.114])[..., None].repeat(channels, 2)
    result = np.atleast_3d(pixels(T.Grayscale(channels)(image)))
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, atol=0.51)


def test_to_tensor_and_normalize(image):
    result = T.Compose([T.ToTensor(), T.Normalize([0.1, 0.2, 0.3], 0.5)])(image)
    scaled = RGB / (1 if isinstance(image, paddle.Tensor) else 255)
    assert result.dtype == paddle.float32
    np.testing.assert_allclose(pixels(result), (scaled - [0.1, 0.2, 0.3]) / 0.5, rtol=1e-6, atol=1e-6)


def test_integer_statistics_for_a_tensor_warn_that_paddle_refuses_them():
    with pytest.warns(paddle.UpstreamWarning, match="as floats"):
        assert T.normalize(paddle.ones([1, 1, 1]), [0], [2]).item() == 0.5


def test_arrays_of_one_channel():
    grey = RGB[..., 0]
    result = T.Compose([T.Pad(1, 255), T.Transpose(), T.Normalize([127.5], [127.5])])(grey)
    np.testing.assert_allclose(result, [np.pad(grey, 1, constant_values=255) / 127.5 - 1], atol=1e-6)
    assert T.hflip(RGB[..., :1]).shape == (6, 8, 1)
    with pytest.warns(paddle.UpstreamWarning, match="three axes"):
        assert T.center_crop(grey, 2).tolist() == grey[2:4, 3:5].tolist()
    with pytest.warns(paddle.UpstreamWarning, match="bfloat16 bits"):
        assert T.to_tensor(np.array([[300]], "uint16")).tolist() == [[[300]]]


@pytest.mark.parametrize("interpolation", ["bilinear", "area"])
def test_halving_an_array_averages_blocks(interpolation):
    expected = np.floor(RGB.reshape(3, 2, 4, 2, 3).mean((1, 3)) + 0.5).astype("uint8")
    np.testing.assert_array_equal(T.resize(RGB, 3, interpolation), expected, strict=True)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
def test_arrays_and_tensors_are_resized_alike(interpolation):
    array = RGB.astype("float32")
    expected = pixels(T.resize(T.to_tensor(array), (11, 5), interpolation))
    np.testing.assert_allclose(T.resize(array, (11, 5), interpolation), expected, atol=1e-3)


def test_lanczos_overshoots_an_edge_but_stops_at_the_limits():
    edge = np.array([[0, 0, 0, 0, 255, 255, 255, 255]], "uint8")
    exact = T.resize(edge.astype("float64"), (1, 24), "lanczos")
    assert exact.min() < -5 and exact.max() > 260
    np.testing.assert_allclose(exact[:, 1::3], edge, atol=1e-9)
    np.testing.assert_allclose(T.resize(edge, (1, 24), "lanczos"), exact.clip(0, 255), atol=0.5)


def test_random_crops_reach_every_place(image):
    random.seed(0)
    crops = {pixels(T.RandomCrop((5, 6))(image)).astype("uint8").tobytes() for _ in range(60)}
    assert crops == {RGB[top : top + 5, left : left + 6].tobytes() for top in range(2) for left in range(3)}
    assert pixels(T.RandomCrop(11, 1, pad_if_needed=True)(image)).shape == (11, 11, 3)
    assert pixels(T.RandomResizedCrop(4)(image)).shape == (4, 4, 3)


def test_a_subclass_transforms_the_fields_that_keys_name():
    class Shift(T.BaseTransform):
        def _get_params(self, inputs):
            return len(inputs)

        def _apply_image(self, image):
            return image + self.params

        def _apply_mask(self, mask):
            return mask - self.params

    assert Shift(("image", "mask"))((10, 20, "label")) == (13, 17, "label")
    assert Shift()(10) == 11
    with pytest.raises(NotImplementedError, match="_apply_boxes"):
        Shift(["boxes"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.to_tensor([[1]]), "to_tensor: expected a PIL image"),
        (lambda: T.hflip(paddle.ones([2, 2])), r"got Tensor of shape \[2, 2\]"),
        (lambda: T.Normalize()(RGB), "put ToTensor or Transpose first"),
        (lambda: T.Resize((1, 2, 3)), "size must be"),
        (lambda: T.resize(RGB, 4, "hamming"), "interpolation must be one of"),
        (lambda: T.center_crop(RGB, 10), "starts outside the image"),
        (lambda: T.RandomCrop(7)(RGB), "set pad_if_needed"),
        (lambda: T.pad(RGB, (1, 2, 3)), "1, 2 or 4"),
        (lambda: T.RandomVerticalFlip(2), "prob must be"),
        (lambda: T.to_grayscale(RGB[..., 0]), "expected an RGB array"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
