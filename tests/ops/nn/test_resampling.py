"""Resizing, unfold and the shuffles, against NumPy and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import nn
from minitensor._errors import UpstreamWarning
from minitensor.nn import functional as F

axes = st.lists(st.tuples(st.integers(1, 6), st.integers(2, 9)), min_size=1, max_size=3)
PLACES = [
    ({}, lambda size, count: (np.arange(count) + 0.5) * size / count - 0.5),
    ({"align_mode": 1}, lambda size, count: np.arange(count) * size / count),
    ({"align_corners": True}, lambda size, count: np.linspace(0, size - 1, count)),
]


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize(("options", "places"), PLACES)
@given(axes)
def test_linear_modes(options, places, axes):
    sizes, counts = zip(*axes, strict=True)
    expected = x = normal(2, 2, *sizes)
    for axis, (size, count) in enumerate(axes, 2):
        expected = np.apply_along_axis(
            lambda row, at: np.interp(at, range(len(row)), row), axis, expected, places(size, count)
        )
    mode = ["linear", "bilinear", "trilinear"][len(axes) - 1]
    found = F.interpolate(paddle.to_tensor(x), counts, mode=mode, **options)
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16"])
def test_nearest(dtype):
    x = np.arange(12).reshape(1, 1, 3, 4).astype(dtype)
    found = F.interpolate(paddle.to_tensor(x), scale_factor=[2, 0.5]).numpy()
    np.testing.assert_array_equal(found, x.repeat(2, 2)[..., ::2], strict=True)


@pytest.mark.parametrize(
    ("size", "options", "expected"),
    [  # from Paddle 3.3.1
        (5, {"mode": "bicubic"}, [0.907, 1.349, 2.088, 2.647, 3.353, 3.912, 4.651, 5.093]),
        (8, {"mode": "bicubic", "antialias": True}, [1.896, 4.5, 7.104]),
        (8, {"mode": "bilinear", "antialias": True}, [2.105, 4.5, 6.895]),
        (3, {"mode": "area"}, [1, 1.5, 2, 2.5, 3]),
        (5, {"mode": "bilinear"}, [1]),
    ],
)
def test_a_ramp(size, options, expected):
    x = paddle.arange(1, size + 1, dtype="float32").reshape([1, 1, 1, -1])
    found = F.interpolate(x, [1, len(expected)], **options)
    np.testing.assert_allclose(found.flatten().numpy(), expected, atol=1e-3)


def test_a_scale_factor_sets_the_spacing_unless_it_is_recomputed():
    x, options = paddle.arange(3, dtype="float64").reshape([1, 1, 3]), {"mode": "linear", "align_mode": 1}
    kept = F.interpolate(x, scale_factor=1.6, **options)
    recomputed = F.interpolate(x, scale_factor=1.6, recompute_scale_factor=True, **options)
    assert (kept.tolist(), recomputed.tolist()) == ([[[0, 0.625, 1.25, 1.875]]], [[[0, 0.75, 1.5, 2]]])


@pytest.mark.parametrize(
    "expr",
    [
        "F.interpolate(x, [7, 3])",
        "F.interpolate(x, [4, 6])",
        "F.interpolate(x, [1, 9], mode='bilinear')",
        "F.interpolate(x, scale_factor=1.7, mode='bicubic', data_format='NHWC')",
        "F.interpolate(x, [2, 4], mode='bicubic', antialias=True)",
        "F.interpolate(x[0], [1], mode='linear')",
        "F.upsample(x[None], [3, 5, 2], mode='trilinear', align_corners=True)",
        "F.unfold(x, [2, 3], [2, 1], [1, 0, 2, 1], [1, 2])",
        "F.fold(x[0], [3, 4], 2)",
        "F.pixel_shuffle(x, 2)",
        "F.pixel_unshuffle(x, 2, 'NHWC')",
        "F.channel_shuffle(x, 2, 'NHWC')",
        "F.temporal_shift(x, 2)",
    ],
)
def test_derivatives_and_empty_batches(expr):
    check_gradients(lambda x: eval(expr, globals(), {"x": x}), normal(2, 4, 4, 6))
    if "x[" not in expr:
        x = paddle.to_tensor(normal(0, 4, 4, 6), stop_gradient=False)
        eval(expr).sum().backward()
        assert x.grad.shape == x.shape


def test_where_paddle_fails_or_mixes_up_the_axes():
    x = paddle.ones([1, 4, 4, 3])
    with pytest.warns(UpstreamWarning, match=r"give \[2, 2\]"):
        assert F.interpolate(x, 2).shape == [1, 4, 2, 2]
    with pytest.warns(UpstreamWarning, match="channels to be first"):
        assert F.interpolate(x, [2, 2], mode="area", data_format="NHWC").shape == [1, 2, 2, 3]


@given(*[st.tuples(st.integers(1, 3), st.integers(1, 3))] * 3, st.tuples(*[st.integers(0, 2)] * 4))
def test_unfold_and_fold(kernel, stride, dilation, pads):
    x, window = normal(2, 3, 7, 8), (kernel, stride, pads, dilation)
    bordered = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    seen = np.lib.stride_tricks.sliding_window_view(bordered, spans, (2, 3))
    seen = seen[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    expected = seen.transpose(0, 1, 4, 5, 2, 3).reshape(2, 3 * kernel[0] * kernel[1], -1)
    np.testing.assert_array_equal(F.unfold(paddle.to_tensor(x), *window).numpy(), expected, strict=True)

    y = normal(*expected.shape)  # fold is the transpose
    assert np.sum(F.fold(paddle.to_tensor(y), [7, 8], *window).numpy() * x) == pytest.approx(
        np.sum(y * expected)
    )


def test_shuffles():
    x = paddle.arange(8).reshape([1, 4, 1, 2])
    shuffled = nn.PixelShuffle(2)(x)
    assert shuffled.tolist() == [[[[0, 2, 1, 3], [4, 6, 5, 7]]]]
    assert nn.PixelUnshuffle(2)(shuffled).tolist() == x.tolist()
    assert nn.ChannelShuffle(2)(paddle.arange(6).reshape([1, 6, 1, 1])).flatten().tolist() == [
        0,
        3,
        1,
        4,
        2,
        5,
    ]


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (nn.Upsample([1, 4], mode="bilinear"), [0, 1.5, 4.5, 6]),
        (nn.UpsamplingBilinear2D([1, 4]), [0, 2, 4, 6]),
        (nn.UpsamplingNearest2D(2), [0, 6, 0, 6]),
        (nn.Unfold([1, 2], paddings=[0, 1]), [0, 0, 6, 0, 6, 0]),
        (
            nn.Sequential(nn.Unfold(2, paddings=1), nn.Fold(output_size=[1, 2], kernel_size=2, padding=1)),
            [0, 24],
        ),
    ],
)
def test_layers(layer, expected):
    assert layer(paddle.to_tensor([[[[0.0, 6.0]]]])).flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("expr", "error", "message"),
    [
        ("F.interpolate(x)", ValueError, "interpolate: give either size or scale_factor"),
        ("F.interpolate(x, [2, 2], 2)", ValueError, "give either"),
        ("F.interpolate(x, scale_factor=2, mode='area')", ValueError, "'area' needs size"),
        ("F.interpolate(x, [2])", ValueError, "size must be"),
        ("F.interpolate(x, scale_factor=-1)", ValueError, "must be a positive number"),
        ("F.interpolate(x, scale_factor=0.1)", ValueError, r"cannot resize \[4, 4\] to \[0, 0\]"),
        ("F.interpolate(x, [2, 2], mode='cubic')", ValueError, "mode must be one of"),
        ("F.interpolate(x, [2, 2], mode='linear')", ValueError, "needs 3 axes"),
        ("F.interpolate(x, [2, 2], align_corners=True)", ValueError, "does not apply"),
        ("F.interpolate(x, [2, 2], antialias=True)", ValueError, "needs mode 'bilinear'"),
        ("F.interpolate(x.astype('uint8'), [2, 2], mode='bilinear')", TypeError, "expected a float"),
        ("F.unfold(x, 5, 2)", ValueError, "window of 5 elements does not fit"),
        ("F.fold(x[0], 5, 2)", ValueError, r"channels \* 4, 16\]"),
        ("F.pixel_shuffle(x, 2)", ValueError, "channels, 3, must be a multiple of 4"),
        ("F.pixel_unshuffle(x, 3)", ValueError, "height, 4, must be a multiple of 3"),
        ("F.temporal_shift(x, 2, 0.5)", ValueError, "below 0.5"),
        ("F.temporal_shift(x, 7)", ValueError, "multiple of 7"),
        ("F.channel_shuffle(x, 2)", ValueError, "multiple of 2"),
        ("nn.PixelShuffle(2.0)", TypeError, "upscale_factor must be an integer"),
    ],
)
def test_bad_arguments(expr, error, message):
    with pytest.raises(error, match=message):
        eval(expr, globals(), {"x": paddle.ones([1, 3, 4, 4])})
