"""Padding against `numpy.pad`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import nn
from minitensor.nn import functional as F

NUMPY_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


@pytest.mark.parametrize("mode", NUMPY_MODES)
@given(st.lists(st.tuples(st.integers(-2, 3), st.integers(-2, 3)), min_size=1, max_size=3), st.booleans())
def test_spatial_axes(mode, pairs, last):
    widths = [(0, 0), *pairs, (0, 0)] if last else [(0, 0), (0, 0), *pairs]
    x = np.random.default_rng(0).standard_normal([2, 4, 5, 6, 4][: len(widths)])
    extra = {"constant_values": 7} if mode == "constant" else {}
    expected = np.pad(x, np.maximum(widths, 0), NUMPY_MODES[mode], **extra)
    expected = expected[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]

    def pad(x):
        return F.pad(x, sum(pairs[::-1], ()), mode, 7, FORMATS[len(pairs)][last])

    np.testing.assert_array_equal(pad(paddle.to_tensor(x)).numpy(), expected, strict=True)
    check_gradients(pad, x)


@pytest.mark.parametrize(
    ("sides", "options", "widths"),
    [
        ([1, 2], {}, [(0, 0), (0, 0), (1, 2)]),
        ([1, 2], {"data_format": "NLC"}, [(0, 0), (1, 2), (0, 0)]),
        ([1, 2, 3, 0], {}, [(0, 0), (3, 0), (1, 2)]),
        ([1, 2, 3, 0, 0, 1], {}, [(1, 2), (3, 0), (0, 1)]),
        ([1, 2, 3, 0, 0, 1], {"pad_from_left_axis": False}, [(0, 1), (3, 0), (1, 2)]),
        ([], {}, 0),
    ],
)
def test_the_length_of_the_list_decides_the_axes(sides, options, widths):
    x = np.arange(12).reshape(2, 2, 3)
    found = F.pad(paddle.to_tensor(x), sides, value=-1, **options).numpy()
    np.testing.assert_array_equal(found, np.pad(x, widths, constant_values=-1), strict=True)


@pytest.mark.parametrize("mode", NUMPY_MODES)
def test_no_padding_is_still_a_copy(mode):
    x = paddle.ones([1, 1, 2])
    F.pad(x, [0, 0], mode)[...] = 5
    assert x.tolist() == [[[1, 1]]]


@pytest.mark.parametrize(("dtype", "rounded"), [("float16", -np.inf), ("bfloat16", -99840)])
def test_the_value_is_rounded_to_the_dtype(dtype, rounded):
    assert F.pad(paddle.ones([1], dtype), [1, 0], value=-1e5).tolist() == [rounded, 1]


def test_the_gradients_of_copies_are_summed_in_float32():
    x = paddle.to_tensor([[[0.0]]], "float16", stop_gradient=False)
    F.pad(x, [1, 1], "replicate").backward(paddle.to_tensor([[[2048, 1, 1]]], "float16"))
    assert x.grad.item() == 2050


def test_layers():
    x = paddle.to_tensor([[[[1.0, 2.0]]]])
    assert nn.Pad2D([1, 0, 0, 1], "replicate")(x).tolist() == [[[[1, 1, 2], [1, 1, 2]]]]
    assert nn.ZeroPad1D(1)(x[0]).tolist() == [[[0, 1, 2, 0]]]
    assert F.zeropad2d(x, [0, 1, 1, 0]).tolist() == [[[[0, 0, 0], [1, 2, 0]]]]
    assert (
        repr(nn.ZeroPad2D(1)) == "ZeroPad2D(padding=[1, 1, 1, 1], mode=constant, value=0.0, data_format=NCHW)"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1, 1],), "pairs of widths"),
        (([1] * 8,), "at most 3 pairs"),
        (([0, 0, -1, 0],), "none negative"),
        (([-2, -2],), "cuts more than there is"),
        (([1, 1], "edge"), "mode must be one of"),
        (([3, 0], "reflect"), "length 3 is too short for reflect padding of 3"),
        (([1, 1, 1, 1], "circular"), "for each spatial one"),
        (([1, 1], "circular", 0, "NCHW"), "data_format must be 'NCL' or 'NLC'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=f"^pad.*{message}"):
        F.pad(paddle.ones([1, 2, 3]), *arguments)
