"""Pooling against plain loops, and against finite differences."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import nn
from minitensor._errors import UpstreamWarning
from minitensor.nn import functional as F


@st.composite
def sliding(draw):
    """An input, the arguments of a pool, and the range of each window on each axis."""
    axes, ceil_mode = [], draw(st.booleans())
    for _ in range(draw(st.integers(1, 3))):
        kernel = draw(st.integers(1, 4))
        pad, size = draw(st.integers(0, (kernel - 1) // 2)), kernel + draw(st.integers(0, 4))
        stride = draw(st.integers(1, kernel - pad if ceil_mode else 4))  # so that no window is empty
        steps = (math.ceil if ceil_mode else math.floor)((size + 2 * pad - kernel) / stride) + 1
        starts = range(-pad, steps * stride - pad, stride)
        axes.append((size, kernel, stride, pad, [range(at, min(at + kernel, size + pad)) for at in starts]))
    size, kernel, stride, pad, windows = zip(*axes, strict=True)
    options = {"kernel_size": kernel, "stride": stride, "padding": pad, "ceil_mode": ceil_mode}
    return np.random.default_rng(0).standard_normal((2, 2, *size)), options, windows


@st.composite
def adaptive(draw):
    axes = draw(st.lists(st.tuples(st.integers(1, 7), st.integers(1, 5)), min_size=1, max_size=3))
    windows = [[range(i * n // m, math.ceil((i + 1) * n / m)) for i in range(m)] for n, m in axes]
    size, counts = zip(*axes, strict=True)
    return np.random.default_rng(0).standard_normal((2, 2, *size)), {"output_size": counts}, windows


def pool(kind, x, **options):
    prefix = "adaptive_" if "output_size" in options else ""
    return getattr(F, f"{prefix}{kind}_pool{x.ndim - 2}d")(x, **options)


def by_loops(x, windows):
    """Each window's maximum, its index, its mean, and its mean with the padding."""
    found = np.zeros((4, *x.shape[:2], *map(len, windows)))
    for n, c, *step in np.ndindex(*found.shape[1:]):
        ranges = [axis[i] for axis, i in zip(windows, step, strict=True)]
        inside = [[i for i in r if 0 <= i < size] for r, size in zip(ranges, x.shape[2:], strict=True)]
        places = np.ravel_multi_index(np.ix_(*inside), x.shape[2:]).ravel()
        values = x[n, c].ravel()[places]
        with_padding = values.sum() / math.prod(map(len, ranges))
        found[:, n, c, *step] = values.max(), places[values.argmax()], values.mean(), with_padding
    return found


@given(sliding() | adaptive())
def test_values(case):
    x, options, windows = case
    x = x.round()  # for ties
    (maximum, index, mean, with_padding), tensor = by_loops(x, windows), paddle.to_tensor(x)
    out, mask = pool("max", tensor, return_mask=True, **options)
    assert out.tolist() == pool("max", tensor, **options).tolist() == maximum.tolist()
    np.testing.assert_array_equal(mask.numpy(), index.astype("int32"), strict=True)
    np.testing.assert_allclose(pool("avg", tensor, **options).numpy(), mean, atol=1e-14, strict=True)
    if "padding" in options:
        np.testing.assert_allclose(pool("avg", tensor, exclusive=False, **options), with_padding, atol=1e-14)


@pytest.mark.parametrize("kind", ["max", "avg"])
@given(sliding() | adaptive())
def test_derivatives(kind, case):
    x, options, _ = case
    check_gradients(lambda x: pool(kind, x, **options), x)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("max", {"kernel_size": 3, "stride": 2, "padding": "SAME"}),
        ("avg", {"kernel_size": 3, "stride": 2, "padding": [0, 1, 2, 1]}),
        ("avg", {"output_size": 1}),
        ("avg", {"output_size": (None, 4)}),
    ],
)
def test_channels_last(kind, options):
    x = np.random.default_rng(0).standard_normal((2, 5, 6, 3))
    first = pool(kind, paddle.to_tensor(x.transpose(0, 3, 1, 2)), **options).numpy()
    last = pool(kind, paddle.to_tensor(x), data_format="NHWC", **options).numpy()
    np.testing.assert_allclose(last, first.transpose(0, 2, 3, 1), strict=True)
    check_gradients(lambda x: pool(kind, x, data_format="NHWC", **options), x)


@pytest.mark.parametrize("size", [127, 128, 129, 32768, 32769])
def test_the_last_index_fits_its_small_integer(size):
    x = paddle.arange(size, dtype="float32").reshape([1, 1, -1]).detach()
    x.stop_gradient = False
    F.max_pool1d(x, 3, size - 3).sum().backward()
    assert np.flatnonzero(x.grad.numpy()).tolist() == [2, size - 1]


def test_the_first_maximum_or_nan_takes_the_gradient():
    inf, nan = math.inf, math.nan
    x = paddle.to_tensor([[[-inf, -inf, 1, 2, 2, inf, nan, nan]]], stop_gradient=False)
    out = F.max_pool1d(x, 3, padding=[1, 0])
    out.backward(paddle.ones_like(out))
    np.testing.assert_array_equal(out.numpy(), [[[-inf, 2, nan]]])
    assert x.grad.tolist() == [[[1, 0, 0, 1, 0, 0, 1, 0]]]


def test_inf_stays_in_its_own_windows():
    x = paddle.to_tensor([[[1.0, 3.0, 5.0, math.inf]]])
    assert F.avg_pool1d(x, 2, padding=1).tolist() == [[[1, 4, math.inf]]]


@pytest.mark.parametrize("output_size", [1, 2])
def test_halves_are_summed_in_float32(output_size):
    out = F.adaptive_avg_pool2d(paddle.full([1, 1, 64, 64], 60000, "float16"), output_size)
    assert (out.dtype, set(out.flatten().tolist())) == (paddle.float16, {60000})


def test_overlapping_gradients_are_rounded_once():
    x = paddle.to_tensor([[[0, 0, 1, 0, 0]]], "float16", stop_gradient=False)
    F.max_pool1d(x, 3, 1).backward(paddle.to_tensor([[[2048, 1, 1]]], "float16"))
    assert x.grad.tolist() == [[[0, 0, 2050, 0, 0]]]


def test_a_window_a_little_larger_than_the_input_is_cut_short():
    x = paddle.to_tensor([[[[1.0, 2.0], [3.0, 6.0]]]])
    assert (F.max_pool2d(x, 3).item(), F.avg_pool2d(x, 3).item()) == (6, 3)


@pytest.mark.parametrize(
    ("kind", "expected"), [("max", [1, 3, np.finfo("float32").min]), ("avg", [1, 2.5, 0])]
)
def test_a_window_outside_the_input(kind, expected):
    options, x = {"kernel_size": 2, "padding": 1, "ceil_mode": True}, np.array([[[1.0, 2, 3]] * 2])
    with pytest.warns(UpstreamWarning, match="wholly outside"):
        assert pool(kind, paddle.to_tensor(x), **options).tolist() == [[expected] * 2]
        check_gradients(lambda x: pool(kind, x, **options).clip(min=-9), x)


def test_a_mask_with_padding_that_paddle_drops():
    with pytest.warns(UpstreamWarning, match="ignores 'SAME'"):
        _, mask = F.max_pool1d(paddle.to_tensor([[[1.0, 2.0, 3.0]]]), 2, padding="SAME", return_mask=True)
    assert mask.tolist() == [[[1, 2]]]


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("options", [{"kernel_size": 4}, {"output_size": 1}])
def test_an_empty_batch(kind, options):
    x = paddle.to_tensor(np.zeros((0, 3, 4, 4)), stop_gradient=False)
    out = pool(kind, x, **options)
    out.sum().backward()
    assert (out.shape, x.grad.shape) == ([0, 3, 1, 1], x.shape)


@pytest.mark.parametrize(
    ("layer", "expected", "shown"),
    [
        (nn.MaxPool2D(2), [5, 7], "MaxPool2D(kernel_size=2, stride=None, padding=0)"),
        (nn.AvgPool2D(2, divisor_override=1), [10, 18], "AvgPool2D(kernel_size=2, stride=None, padding=0)"),
        (nn.AdaptiveAvgPool2D((1, 1)), [3.5], "AdaptiveAvgPool2D(output_size=(1, 1))"),
        (
            nn.AdaptiveMaxPool2D([None, 1]),
            [3, 7],
            "AdaptiveMaxPool2D(output_size=[None, 1], return_mask=False)",
        ),
    ],
)
def test_layers(layer, expected, shown):
    x = paddle.arange(8, dtype="float32").reshape([1, 1, 2, 4])
    assert (layer(x).flatten().tolist(), repr(layer)) == (expected, shown)


def test_a_layers_option_can_be_set_by_either_name():
    layer = nn.AdaptiveMaxPool1D(1, return_indices=False)
    layer.return_indices = True
    assert layer.return_mask
    assert layer(paddle.to_tensor([[[1.0, 5.0, 2.0]]]))[1].item() == 1


@pytest.mark.parametrize(
    ("expr", "error", "message"),
    [
        ("F.max_pool2d(x[0], 2)", ValueError, "max_pool2d: x must have the 4 axes"),
        ("F.max_pool2d(x, 0)", ValueError, "kernel_size must be"),
        ("F.max_pool2d(x, 7, 1)", ValueError, "window of 7 elements does not fit an axis of 4"),
        ("F.max_pool2d(x, 2, padding='VALID', ceil_mode=True)", ValueError, "cannot go with ceil_mode"),
        ("F.max_pool2d(x, 2, return_mask=True, data_format='NHWC')", ValueError, "needs data_format='NCHW'"),
        ("F.max_pool2d(x.astype('int32'), 2)", TypeError, "expected a float"),
        ("F.avg_pool2d(x, 2, divisor_override=0)", ValueError, "must not be 0"),
        ("F.adaptive_avg_pool2d(x, [1, 2, 3])", ValueError, "output_size must be"),
        ("F.adaptive_avg_pool2d(x[:, :, :0], 1)", ValueError, "nothing to pool"),
    ],
)
def test_bad_arguments(expr, error, message):
    with pytest.raises(error, match=message):
        eval(expr, globals(), {"x": paddle.ones([1, 2, 4, 4])})
