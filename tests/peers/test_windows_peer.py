"""Convolution, pooling, padding and resampling against real Paddle: values, gradients and interfaces."""

import inspect
import itertools

import numpy as np
import pytest

import minitensor
from minitensor.nn import _conv, _padding, _pooling, _resampling
from minitensor.ops.nn import convolution, padding, pooling, resampling

real = pytest.importorskip("paddle")

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*deprecated")

LINE, IMAGE, VOLUME = (2, 4, 9), (2, 4, 7, 6), (2, 4, 5, 4, 6)


def evaluate(paddle, expr, **names):
    return eval(expr, {"paddle": paddle, "nn": paddle.nn, "F": paddle.nn.functional, "np": np}, names)


def observe(paddle, expr, shapes, strided=False):
    """The results of `expr` on inputs x, w and b, and then the inputs' gradients."""
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape[::-1]).astype("float32") for shape in shapes]
    leaves = [paddle.to_tensor(array if strided else array.T.copy(), stop_gradient=False) for array in arrays]
    inputs = [leaf.transpose(list(range(leaf.ndim))[::-1]) if strided else leaf for leaf in leaves]
    result = evaluate(paddle, expr, **dict(zip("xwb", inputs, strict=False)))
    outputs = result if isinstance(result, tuple) else (result,)
    outputs[0].backward(paddle.to_tensor(random.standard_normal(list(outputs[0].shape)).astype("float32")))
    grads = [leaf.grad.numpy().T if strided else leaf.grad.numpy() for leaf in leaves]
    return [out.numpy() for out in outputs] + grads


def assert_alike(ours, theirs):
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, strict=True)


def calls(function, shapes, *choices):
    """A call for each way of taking one argument text from each list of choices."""
    return [
        (f"F.{function}({', '.join(filter(None, arguments))})", shapes)
        for arguments in itertools.product(*choices)
    ]


PADDINGS = ["", "padding=1", "padding=[2, 1]", "padding=[0, 1, 2, 1]", "padding='same'", "padding='VALID'"]
PADDINGS += ["padding=[[0, 0], [0, 0], [1, 2], [0, 1]]"]
STEPS = ["", "stride=2", "stride=(3, 1), dilation=2", "stride=2, dilation=[3, 2]"]
LAST = "data_format='NHWC'"
ALIGNS = ["", "align_mode=1", "align_corners=True"]
SIZES = [
    "size=[11, 4]",
    "size=(1, 9)",
    "size=[7, 6]",
    "scale_factor=2",
    "scale_factor=[0.7, 1.1]",
    "scale_factor=1.1",
    "scale_factor=1.6, recompute_scale_factor=True",
]
CEIL = ["", "ceil_mode=True"]
MODES = ["", "'reflect'", "'replicate'", "'circular'"]

CASES = [
    *calls("conv2d", [IMAGE, (3, 4, 3, 2), (3,)], ["x, w, b"], PADDINGS, STEPS),
    *calls("conv2d", [IMAGE, (8, 1, 3, 3)], ["x, w, groups=4"], STEPS),
    *calls("conv2d", [IMAGE, (4, 3, 3, 2), (4,)], ["x, w, b, groups=2"], [LAST], PADDINGS[:5]),
    *calls("conv2d", [IMAGE, (4, 6, 3, 2)], ["x, w, padding=[[0, 0], [1, 2], [0, 1], [0, 0]]"], [LAST]),
    *calls(
        "conv1d", [LINE, (6, 2, 3), (6,)], ["x, w, b, 2"], ["1", "[0, 2]", "[1]", "'SAME'"], ["1, 2", "2, 2"]
    ),
    *calls("conv1d", [LINE, (6, 9, 3), (6,)], ["input=x, weight=w, bias=b, data_format='NLC'"]),
    *calls("conv1d", [(1, 1, 2), (1, 1, 3)], ["x, w, stride=2"]),
    *calls(
        "conv3d",
        [VOLUME, (6, 2, 2, 3, 2), (6,)],
        ["x, w, b, [1, 2, 3]"],
        ["1", "[0, 1, 2, 0, 1, 1]"],
        ["1, 2"],
    ),
    *calls("conv3d", [VOLUME, (2, 6, 2, 3, 2), (2,)], ["x, w, b, padding='SAME', data_format='NDHWC'"]),
    *calls("conv2d_transpose", [IMAGE, (4, 3, 3, 2), (3,)], ["x, w, b"], PADDINGS, STEPS),
    *calls(
        "conv2d_transpose",
        [IMAGE, (4, 1, 3, 3)],
        ["x, w, stride=3, padding=1"],
        ["groups=2", "groups=4"],
        ["output_padding=[2, 1]", "output_size=[21, 16]", "output_size=paddle.to_tensor([19, 18])"],
    ),
    *calls("conv2d_transpose", [IMAGE, (6, 2, 3, 2), (2,)], ["x, w, b, 2, 1, 1"], [LAST]),
    *calls(
        "conv1d_transpose",
        [LINE, (4, 3, 3), (6,)],
        ["x, w, b, 2"],
        ["1", "[0, 2]", "'SAME'"],
        ["0, 2, 2", "1, 2"],
    ),
    *calls("conv3d_transpose", [VOLUME, (4, 1, 2, 3, 2), (2,)], ["x, w, b, 2, 1, 1, 2, [1, 2, 1]"]),
    *calls("max_pool2d", [IMAGE], ["x, 3", "x, [3, 4], 2", "x, 3, 1"], PADDINGS),
    *calls("max_pool2d", [IMAGE], ["x, 2", "x, 3, 2, 1", "x, 8, 3"], CEIL, ["", "return_mask=True"]),
    *calls("max_pool2d", [IMAGE], ["x, 3, 2, 1"], CEIL, [LAST]),
    *calls("max_pool1d", [LINE], ["x, 3, 2, 1", "x, 2"], CEIL, ["", "return_mask=True"]),
    *calls("max_pool3d", [VOLUME], ["x, 3, 2, 1"], CEIL, ["", "return_mask=True", "data_format='NDHWC'"]),
    *calls("avg_pool2d", [IMAGE], ["x, [3, 4], 2", "x, 3, 1"], PADDINGS, ["", "exclusive=False"]),
    *calls(
        "avg_pool2d", [IMAGE], ["x, 3, 2, 1", "x, 8, 3"], CEIL, ["", "exclusive=False", "divisor_override=5"]
    ),
    *calls("avg_pool2d", [IMAGE], ["x, 3, 2, 1"], [LAST]),
    *calls("avg_pool1d", [LINE], ["x, 4, 2, 1"], ["True", "False"], CEIL),
    *calls("avg_pool3d", [VOLUME], ["x, 3, 2, 1"], CEIL, ["", "exclusive=False", "data_format='NDHWC'"]),
    *calls("adaptive_avg_pool2d", [IMAGE], ["x"], ["1", "(3, 4)", "[None, 9]"], ["", LAST]),
    *calls("adaptive_avg_pool1d", [LINE], ["x"], ["1", "4"]),
    *calls("adaptive_avg_pool3d", [VOLUME], ["input=x"], ["output_size=1", "output_size=[2, None, 4]"]),
    *calls("adaptive_max_pool2d", [IMAGE], ["x"], ["1", "(3, 4)", "[None, 9]"], ["", "return_indices=True"]),
    *calls("adaptive_max_pool1d", [LINE], ["x, 4, True"]),
    *calls("adaptive_max_pool3d", [VOLUME], ["x, 3, True"]),
    *calls(
        "pad", [IMAGE], ["x"], ["[1, 2, 3, 0]", "(-1, 2, 0, -2)", "np.array([1, 1, 0, 2])"], MODES, ["", LAST]
    ),
    *calls("pad", [LINE], ["x, [2, 1]"], MODES, ["", "data_format='nlc'"]),
    *calls("pad", [VOLUME], ["x, [1, 2, 0, 1, 2, 0]"], MODES),
    *calls("pad", [LINE], ["x, [20, 11], 'circular'", "x, paddle.to_tensor([1, 2], 'int32'), value=2"]),
    *calls(
        "pad",
        [IMAGE],
        ["x"],
        ["[1, 2]", "[1, 2, 0, 1, 2, 0]", "[1, 0, 0, 2, 1, 1, 0, 3]"],
        ["value=1.5"],
        ["", "pad_from_left_axis=False"],
    ),
    *calls("pad", [(3, 2)], ["x"], ["[1, 2]", "[1, 2, 0, 3]"]),
    *calls("zeropad2d", [IMAGE], ["x, [1, 2, 0, 3]"]),
    *calls("interpolate", [IMAGE], ["x"], SIZES),
    *calls("interpolate", [IMAGE], ["x"], SIZES, ["mode='bilinear'", "mode='bicubic'"], ALIGNS),
    *calls(
        "interpolate",
        [IMAGE],
        ["x"],
        SIZES[:5],
        ["mode='bilinear'", "mode='bicubic'"],
        ["antialias=True"],
        ALIGNS,
    ),
    *calls("interpolate", [IMAGE], ["x"], SIZES[:5:4], ["", "mode='BILINEAR'", "mode='bicubic'"], [LAST]),
    *calls(
        "interpolate",
        [IMAGE],
        ["x"],
        [
            "paddle.to_tensor([3, 9])",
            "[paddle.to_tensor(3), 9.5]",
            "[3, 4], mode='area'",
            "scale_factor=paddle.to_tensor([2.0, 1.5])",
            "None, 1.6, 'bilinear', False, True, True",
        ],
    ),
    *calls("interpolate", [LINE], ["x"], ["[2]", "[14]", "scale_factor=0.6"], ["mode='linear'"], ALIGNS),
    *calls("interpolate", [VOLUME], ["x"], ["[1, 7, 4]", "scale_factor=1.5"], ["mode='trilinear'"], ALIGNS),
    *calls("upsample", [VOLUME], ["x"], ["[2, 7, 4]", "scale_factor=1.5"], ["", "data_format='NDHWC'"]),
    *calls(
        "unfold",
        [IMAGE],
        ["x"],
        ["2", "[3, 2]"],
        ["1", "[2, 3]"],
        ["0", "[1, 2]", "[1, 0, 2, 3]"],
        ["1", "2"],
    ),
    *calls(
        "fold",
        [(2, 12, 16)],
        ["x, [6, 5], [3, 2]", "x, output_size=[7, 7], kernel_size=[3, 2], stride=2, padding=1"],
    ),
    *calls("pixel_shuffle", [(2, 8, 3, 4)], ["x, 2"], ["", LAST]),
    *calls("pixel_unshuffle", [(2, 4, 2, 6)], ["x, 2"], ["", LAST]),
    *calls("temporal_shift", [(6, 10, 2, 7)], ["x, 3", "x, 2, 0.3", "x, 6, 1 / 3", "x, 1"], ["", LAST]),
    *calls("channel_shuffle", [(2, 6, 2, 8)], ["x, 2"], ["", LAST]),
]


@pytest.mark.parametrize(("expr", "shapes"), CASES, ids=[expr for expr, _ in CASES])
def test_values_and_gradients(expr, shapes):
    theirs = observe(real, expr, shapes)
    assert_alike(observe(minitensor, expr, shapes), theirs)
    assert_alike(observe(minitensor, expr, shapes, strided=True), theirs)


@pytest.mark.parametrize(
    "expr",
    [
        *["F.conv2d(x, w, padding=1)", "F.conv2d_transpose(x, w, stride=2)", "F.max_pool2d(x, 2)"],
        *["F.avg_pool2d(x, 2)", "F.adaptive_avg_pool2d(x, 1)", "F.adaptive_max_pool2d(x, 2)"],
        *["F.pad(x, [1, 1, 1, 1], 'reflect')", "F.interpolate(x, scale_factor=2, mode='bilinear')"],
    ],
)
def test_an_empty_batch(expr):
    shapes = [(0, 4, 5, 5), (4, 4, 3, 3)][: 1 + ("w" in expr)]
    assert_alike(observe(minitensor, expr, shapes), observe(real, expr, shapes))


def test_nearest_takes_the_same_elements():
    for size, count in itertools.product((3, 7, 10, 22, 49), range(1, 60)):
        for target in f"size=[1, {count}]", f"scale_factor=[1, {(count + 3) / 10}]":
            expr = f"F.interpolate(paddle.arange({size}, dtype='float32').reshape([1, 1, 1, -1]), {target})"
            assert evaluate(minitensor, expr).tolist() == evaluate(real, expr).tolist(), expr


LAYERS = [
    ("Conv1D(4, 6, 3, 2, 1, groups=2, padding_mode='circular')", LINE),
    ("Conv2D(4, 2, (3, 2), padding='same', bias_attr=False)", IMAGE),
    ("Conv2d(4, 4, 3, 1, 2, 2, 4, bias=False, padding_mode='reflect')", IMAGE),
    ("Conv2D(6, 2, 3, padding=1, padding_mode='replicate', data_format='NHWC')", IMAGE),
    ("Conv3D(4, 2, 2, [1, 2, 2], [1, 0, 1])", VOLUME),
    ("Conv1DTranspose(4, 6, 3, 2, 1, 1, 2, 3)", LINE),
    ("Conv2DTranspose(4, 6, 3, 2, 1, 1, 3, 2)", IMAGE),
    ("Conv3DTranspose(4, 2, 2, 2, dilation=2)", VOLUME),
    *[(f"{kind}Pool1D(4, 2, 1, False, True)", LINE) for kind in ("Max", "Avg")],
    ("MaxPool2D(3, 2, 1, False, True, 'NHWC')", IMAGE),
    ("MaxPool3D(2)", VOLUME),
    ("AvgPool2D(3, 2, 1, True, False, 2)", IMAGE),
    ("AvgPool3D([1, 2, 3], data_format='NDHWC')", VOLUME),
    *[
        (f"Adaptive{kind}Pool{len(shape) - 2}D(3)", shape)
        for kind in ("Max", "Avg")
        for shape in (LINE, IMAGE, VOLUME)
    ],
    ("AdaptiveAvgPool2D((1, 1), 'NHWC')", IMAGE),
    ("AdaptiveMaxPool2d(2, return_indices=False)", IMAGE),
    *[(f"{kind}Pad{len(shape) - 2}D(1)", shape) for kind in ("", "Zero") for shape in (LINE, IMAGE, VOLUME)],
    ("Pad2D((1, 0, 2, 1), 'constant', 3, 'NHWC', 'border')", IMAGE),
    ("Upsample([3, 9], mode='Bilinear', align_mode=1, name='up')", IMAGE),
    ("UpsamplingNearest2D(9)", IMAGE),
    ("UpsamplingBilinear2D(scale_factor=2, data_format='NHWC')", IMAGE),
    ("Unfold(2, 2, 1, 3)", IMAGE),
    ("Fold(output_size=4, kernel_size=2)", LINE),
    ("PixelShuffle(2, name='up')", IMAGE),
    ("PixelUnshuffle(2, 'NHWC')", (2, 4, 6, 3)),
    ("ChannelShuffle(2)", IMAGE),
]


@pytest.mark.parametrize(("expr", "shape"), LAYERS, ids=[expr for expr, _ in LAYERS])
def test_layer(expr, shape):
    x = np.random.default_rng(0).standard_normal(shape).astype("float32")
    with real.utils.unique_name.guard(), minitensor.utils.unique_name.guard():
        ours, theirs = evaluate(minitensor, f"nn.{expr}"), evaluate(real, f"nn.{expr}")
    assert (repr(ours), ours.full_name()) == (repr(theirs), theirs.full_name())
    for (key, mine), (real_key, other) in zip(
        ours.state_dict().items(), theirs.state_dict().items(), strict=True
    ):
        assert (key, mine.name) == (real_key, other.name)
        mine.set_value(other.numpy())
    assert_alike([ours(minitensor.to_tensor(x)).numpy()], [theirs(real.to_tensor(x)).numpy()])


@pytest.mark.parametrize("expr", ["nn.Conv2D(32, 64, 3, groups=2)", "nn.Conv2DTranspose(32, 64, 3)"])
def test_initial_weights(expr):
    ours, theirs = (evaluate(paddle, expr).weight.numpy() for paddle in (minitensor, real))
    np.testing.assert_allclose(ours.std(), theirs.std(), rtol=0.1)
    np.testing.assert_allclose(np.quantile(abs(ours), 0.99), np.quantile(abs(theirs), 0.99), rtol=0.15)


NAMES = [f"F.{name}" for module in (convolution, pooling, padding, resampling) for name in module.__all__]
NAMES += [
    f"nn.{name}.{method}"
    for module in (_conv, _pooling, _padding, _resampling)
    for name in module.__all__
    for method in ("__init__", "forward")
]


@pytest.mark.parametrize("name", NAMES)
def test_signature(name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(evaluate(paddle, name)).parameters.values()]
        for paddle in (minitensor, real)
    )
    assert ours == theirs
