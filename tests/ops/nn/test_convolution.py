"""Convolution against plain loops, and against finite differences."""

from typing import NamedTuple
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import kernels, nn
from minitensor.nn import functional as F

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


class Case(NamedTuple):
    x_shape: tuple
    w_shape: tuple
    y_shape: tuple
    stride: tuple
    dilation: tuple
    pairs: tuple
    groups: int
    last: bool

    def arrays(self):
        random = np.random.default_rng(0)
        return [random.standard_normal(shape) for shape in self[:3]]

    def call(self, suffix, x, w, **options):
        """Run the function in this case's data format, on and to channels-first tensors."""
        rank = len(self.stride)
        options |= {"stride": self.stride, "dilation": self.dilation, "groups": self.groups}
        options |= {"padding": list(sum(self.pairs, ())), "data_format": FORMATS[rank][self.last]}
        y = getattr(F, f"conv{rank}d{suffix}")(paddle.moveaxis(x, 1, -1) if self.last else x, w, **options)
        return paddle.moveaxis(y, -1, 1) if self.last else y

    def conv(self, x, w):
        return self.call("", x, w)

    def conv_transpose(self, y, w):
        return self.call("_transpose", y, w, output_size=self.x_shape[2:])


@st.composite
def cases(draw):
    axes = []
    for _ in range(draw(st.integers(1, 3))):
        kernel, stride, dilation = (draw(st.integers(1, 3)) for _ in range(3))
        before, after, span = draw(st.integers(0, 3)), draw(st.integers(0, 3)), (kernel - 1) * dilation + 1
        size = max(span - before - after, 1) + draw(st.integers(0, 4))
        steps = (before + size + after - span) // stride + 1
        axes.append((size, kernel, steps, stride, dilation, (before, after)))
    size, kernel, steps, *window = zip(*axes, strict=True)
    batch, groups, ins, outs = (draw(st.integers(1, most)) for most in (2, 3, 2, 2))
    shapes = (batch, groups * ins, *size), (groups * outs, ins, *kernel), (batch, groups * outs, *steps)
    return Case(*shapes, *window, groups, draw(st.booleans()))


def by_loops(case, x, w, dy):
    """The output and both gradients, adding one product at a time in the dtype of the arrays."""
    y, dx, dw = np.zeros_like(dy), np.zeros_like(x), np.zeros_like(w)
    outs, ins, *kernel = w.shape
    before = np.array(case.pairs)[:, 0]
    links = []  # each step and tap that meet an element of x, with that element
    for step in np.ndindex(*y.shape[2:]):
        for tap in np.ndindex(*kernel):
            place = np.multiply(step, case.stride) + np.multiply(tap, case.dilation) - before
            if ((place >= 0) & (place < x.shape[2:])).all():
                links.append((step, tap, place.tolist()))
    for n, o, i in np.ndindex(len(x), outs, ins):
        c = o // (outs // case.groups) * ins + i
        for step, tap, place in links:
            y[n, o, *step] += x[n, c, *place] * w[o, i, *tap]
            dx[n, c, *place] += dy[n, o, *step] * w[o, i, *tap]
            dw[o, i, *tap] += dy[n, o, *step] * x[n, c, *place]
    return y, dx, dw


def by_minitensor(case, x, w, dy):
    x.stop_gradient = w.stop_gradient = False
    y = case.conv(x, w)
    return y, *paddle.grad(y, [x, w], dy)


@given(cases())
def test_values_and_gradients(case):
    arrays = case.arrays()
    found = by_minitensor(case, *map(paddle.to_tensor, arrays))
    for tensor, expected in zip(found, by_loops(case, *arrays), strict=True):
        np.testing.assert_allclose(tensor.numpy(), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("compiled", [kernels.ENABLED, False])
@pytest.mark.parametrize("dtype", HALVES)
@given(cases())
def test_halves_are_one_ordered_float32_sum_rounded_once(dtype, compiled, case):
    x, w, dy = (paddle.to_tensor(array, dtype) for array in case.arrays())
    y, dx, dw = by_loops(case, *(np.asarray(tensor).astype("float32") for tensor in (x, w, dy)))
    with mock.patch.object(kernels, "ENABLED", compiled):
        found = *by_minitensor(case, x, w, dy), case.conv_transpose(dy, w)
    for tensor, exact in zip(found, (y, dx, dw, dx), strict=True):
        assert tensor.dtype == x.dtype
        assert tensor.tolist() == exact.astype(HALVES[dtype]).tolist()


@given(cases())
def test_derivatives_of_every_order(case):
    x, w, y = case.arrays()
    check_gradients(case.conv, x, w)
    check_gradients(case.conv_transpose, y, w)


def test_a_product_large_enough_for_blocks_and_threads():
    random = np.random.default_rng(0)
    x, w = random.standard_normal((6, 40, 15, 15)), random.standard_normal((20, 40, 3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    found = F.conv2d(paddle.to_tensor(x), paddle.to_tensor(w)).numpy()
    np.testing.assert_allclose(found, np.einsum("nchwij,ocij->nohw", windows, w), atol=1e-11)


def test_reversed_and_strided_views():
    random = np.random.default_rng(0)
    x, w = (paddle.to_tensor(random.standard_normal(shape)) for shape in ((2, 4, 9, 8), (3, 2, 3, 4)))
    x, w = x[:, ::2, ::-1, 1::2], w[::-1, :, :, ::-2]
    assert F.conv2d(x, w, stride=2).tolist() == F.conv2d(x.clone(), w.clone(), stride=2).tolist()


@pytest.mark.parametrize(
    ("padding", "sides"),
    [
        (1, [1, 1, 1, 1]),
        (np.int64(2), [2, 2, 2, 2]),
        ((1, 2), [1, 1, 2, 2]),
        ([[0, 0], [0, 0], [1, 0], [2, 3]], [1, 0, 2, 3]),
        ("valid", [0, 0, 0, 0]),
        ("SAME", [1, 1, 0, 1]),
    ],
)
def test_padding_forms(padding, sides):
    x, w = np.arange(30.0).reshape(1, 1, 5, 6), paddle.arange(9, dtype="float64").reshape([1, 1, 3, 3])
    bordered = np.pad(x, [(0, 0), (0, 0), sides[:2], sides[2:]])
    expected = F.conv2d(paddle.to_tensor(bordered), w, stride=2)
    assert F.conv2d(paddle.to_tensor(x), w, stride=2, padding=padding).tolist() == expected.tolist()


def test_output_padding_may_reach_the_dilation():
    x, w = paddle.to_tensor([[[1.0, 2.0]]]), paddle.to_tensor([[[1.0, 10.0]]])
    assert F.conv1d_transpose(x, w, output_padding=2, dilation=3).tolist() == [[[1, 2, 0, 10, 20, 0, 0]]]
    check_gradients(lambda x, w: F.conv1d_transpose(x, w, output_padding=2, dilation=3), x.numpy(), w.numpy())


@pytest.mark.parametrize("layer", [nn.Conv2D, nn.Conv2DTranspose])
def test_an_empty_batch_gives_a_zero_weight_gradient(layer):
    conv = layer(2, 3, 3, stride=2)
    y = conv(paddle.zeros([0, 2, 5, 5]))
    y.sum().backward()
    assert y.shape[:2] == [0, 3]
    np.testing.assert_array_equal(conv.weight.grad.numpy(), np.zeros(conv.weight.shape))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("zeros", [3, 7, 6]), ("reflect", [5, 7, 8]), ("replicate", [4, 7, 10]), ("circular", [7, 7, 7])],
)
def test_layer_pads_by_its_mode_and_adds_its_bias(mode, expected):
    constant = nn.initializer.Constant
    conv = nn.Conv1D(1, 1, 3, padding=1, padding_mode=mode, weight_attr=constant(1), bias_attr=constant(100))
    assert (conv(paddle.to_tensor([[[1.0, 2.0, 4.0]]])) - 100).tolist() == [[expected]]


def test_layer_parameters():
    paddle.seed(0)
    conv = nn.Conv2D(32, 64, (3, 2), groups=2, bias=False, dtype="float64")
    assert (conv.weight.shape, conv.weight.dtype, conv.bias) == ([64, 16, 3, 2], paddle.float64, None)
    assert conv.weight.numpy().std() == pytest.approx(np.sqrt(2 / (6 * 32)), rel=0.05)
    assert repr(conv) == "Conv2D(32, 64, kernel_size=[3, 2], groups=2, data_format=NCHW)"


def test_output_size_overrides_a_layers_output_padding():
    conv, x = nn.Conv2DTranspose(1, 1, 3, stride=2, output_padding=1), paddle.ones([1, 1, 2, 2])
    assert (conv(x).shape[2:], conv(x, [5, 6]).shape[2:]) == ([6, 6], [5, 6])


def test_only_the_gradients_vary_on_an_npu():
    with paddle.device.simulate("ascend910b"):
        conv, x = nn.Conv2D(8, 4, 3, bias=False), paddle.randn([4, 8, 6, 6])
        outputs = [conv(x) for _ in range(4)]
        grads = [paddle.grad(y, conv.weight, outputs[0].detach())[0] for y in outputs]
    assert [len({tensor.numpy().tobytes() for tensor in each}) > 1 for each in (outputs, grads)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("expr", "error", "message"),
    [
        ("F.conv2d(x[0], w)", ValueError, "conv2d: x must have the 4 axes NCHW"),
        ("F.conv2d(x, w[0])", ValueError, "weight must have"),
        ("F.conv2d(x, w[:, :1])", ValueError, "takes 1 input channels, but x .* has 2"),
        ("F.conv2d(x, w, groups=3)", ValueError, "groups must divide"),
        ("F.conv2d(x, w, groups=0)", ValueError, "groups must be at least 1"),
        ("F.conv2d(x, w, paddle.ones([3]))", ValueError, "bias must have one element for each of 2"),
        ("F.conv2d(x, w, stride=0)", ValueError, "stride must be"),
        ("F.conv2d(x, w, stride=1.5)", TypeError, "stride: expected an integer"),
        ("F.conv2d(x, w, dilation=[1, 1, 1])", ValueError, "dilation must be"),
        ("F.conv2d(x, w, dilation=3)", ValueError, "window of 7 elements does not fit an axis of 5"),
        ("F.conv2d(x, w, padding=-1)", ValueError, "padding must be"),
        ("F.conv2d(x, w, padding='full')", ValueError, "padding must be 'SAME'"),
        ("F.conv2d(x, w, padding=[[0, 0], [1, 1], [0, 0], [0, 0]])", ValueError, "cannot be padded"),
        ("F.conv2d(x, w, data_format='NCL')", ValueError, "data_format must be 'NCHW' or 'NHWC'"),
        ("F.conv2d(x, w.astype('float16'))", ValueError, "same dtype"),
        ("F.conv2d(x, w.astype('int32'))", ValueError, "same dtype"),
        ("F.conv2d(x.astype('int32'), w.astype('int32'))", TypeError, "expected a float"),
        ("F.conv2d_transpose(x, w, stride=2, output_size=13)", ValueError, "from 11 to 12, got 13"),
        ("F.conv2d_transpose(x, w, stride=2, output_padding=2)", ValueError, "less than stride"),
        ("F.conv2d_transpose(x, w, None, 2, 0, 1, output_size=12)", ValueError, "mutually exclusive"),
        ("F.conv2d_transpose(x, w, padding=4)", ValueError, "leaves no output"),
        ("nn.Conv2D(3, 4, 3, groups=2)", ValueError, "Conv2D: groups must divide"),
        ("nn.Conv2D(3, 4, 3, weight_attr=False)", ValueError, "needs a weight"),
        ("nn.Conv2D(3, 4, 3, padding=[1, 1], padding_mode='reflect')", TypeError, "must be an int"),
        ("nn.Conv2D(3, 4, 3, padding=[1, 1, 1])", ValueError, "padding must be"),
    ],
)
def test_bad_arguments(expr, error, message):
    with pytest.raises(error, match=message):
        eval(expr, globals(), {"x": paddle.ones([1, 2, 5, 5]), "w": paddle.ones([2, 2, 3, 3])})
