"""The detectors' ops, against plain convolutions, ramps, boxes worked by hand and finite differences."""

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import UpstreamWarning, nn
from minitensor.nn import functional as F
from minitensor.vision import ops as V
from minitensor.vision.ops import ConvNormActivation
from rounded_once import HALVES, check_rounded_once

BOXES = np.array([[0.5, 1, 4.5, 4], [1.25, 2, 1.75, 2.5], [-3, -2, 9, 9], [30, 30, 31, 31]])


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


@pytest.mark.parametrize(
    ("options", "layers", "has_bias", "side"),
    [
        ({"kernel_size": 5, "dilation": 2}, [nn.Conv2D, nn.BatchNorm2D, nn.ReLU], False, 6),
        ({"norm_layer": None, "activation_layer": nn.Tanh, "stride": 2}, [nn.Conv2D, nn.Tanh], True, 3),
        (
            {"activation_layer": None, "bias": True, "padding": 0, "groups": 2},
            [nn.Conv2D, nn.BatchNorm2D],
            True,
            4,
        ),
    ],
)
def test_conv_norm_activation(options, layers, has_bias, side):
    block = ConvNormActivation(2, 4, **options)
    assert [type(layer) for layer in block] == layers and (block[0].bias is not None) == has_bias
    assert block(paddle.ones([1, 2, 6, 6])).shape == [1, 4, side, side]


@pytest.mark.parametrize("options", [{}, {"stride": [2, 1], "padding": [1, 2], "dilation": 2, "groups": 2}])
def test_offsets_of_whole_pixels_convolve_a_shifted_image(options):
    layer = V.DeformConv2D(4, 6, [2, 3], deformable_groups=2, **options).to(dtype="float64")
    x = np.pad(normal(2, 4, 3, 4), [(0, 0), (0, 0), (2, 2), (2, 2)])
    shifted = np.concatenate([np.roll(x[:, :2], -1, 2) * 0.5, np.roll(x[:, 2:], 2, 3) * 3], 1)
    expected = F.conv2d(paddle.to_tensor(shifted), layer.weight, layer.bias, **options).numpy()
    offset, mask = (
        paddle.to_tensor(np.tile(np.reshape(values, (-1, 1, 1)), (2, 1, *expected.shape[2:])))
        for values in ([1.0, 0] * 6 + [0, -2] * 6, [0.5] * 6 + [3] * 6)
    )
    np.testing.assert_allclose(layer(paddle.to_tensor(x), offset, mask).numpy(), expected, atol=1e-12)


def deform(x, offset, weight, mask=None):
    return V.deform_conv2d(x, offset, weight, padding=1, deformable_groups=2, groups=2, mask=mask)


DEFORM_INPUTS = normal(2, 4, 3, 3), normal(2, 16, 4, 4), normal(6, 2, 2, 2), normal(2, 8, 4, 4)


@pytest.mark.parametrize("count", [3, 4])
def test_deform_conv2d_gradients(count):
    check_gradients(deform, *DEFORM_INPUTS[:count])


def test_deform_conv2d_of_an_empty_batch():
    inputs = [paddle.to_tensor(x if len(x) == 6 else x[:0], stop_gradient=False) for x in DEFORM_INPUTS]
    deform(*inputs).sum().backward()
    assert [x.grad.shape for x in inputs] == [x.shape for x in inputs]


def align(x, *options):
    return V.roi_align(
        x, paddle.to_tensor(BOXES, x.dtype), paddle.to_tensor([1, 3], "int32"), (2, 3), *options
    )


@pytest.mark.parametrize("ratio", [-1, 1, 3])
def test_on_a_ramp_a_bins_mean_is_its_centre(ratio):
    ramps = np.indices((6, 7)) + 0.5
    found = align(paddle.to_tensor(np.stack([ramps, ramps * 2])), 1.0, ratio).numpy()
    np.testing.assert_allclose(found[0], np.meshgrid([1.75, 3.25], [7 / 6, 2.5, 23 / 6], indexing="ij"))
    np.testing.assert_allclose(found[1], np.meshgrid([4.25, 4.75], [8 / 3, 3, 10 / 3], indexing="ij"))
    assert not found[3].any()


@pytest.mark.parametrize("options", [(1.0, -1, True), (0.5, 2, False)])
def test_roi_align_gradients(options):
    check_gradients(lambda x: align(x, *options), normal(2, 2, 5, 6))


def test_no_boxes():
    x, boxes = paddle.ones([1, 2, 3, 3]).requires_grad_(), paddle.zeros([0, 4])
    out = V.RoIAlign(2)(x, boxes, paddle.zeros([1], "int32"))
    out.sum().backward()
    assert (out.shape, x.grad.any().item(), V.nms(boxes, 0.5, boxes[:, 0]).shape) == (
        [0, 2, 2, 2],
        False,
        [0],
    )


@pytest.mark.parametrize("half", HALVES)
def test_halves_are_rounded_once_where_there_is_a_kernel(half):
    with paddle.device.simulate("npu"):
        paddle.device.set_deterministic(True)
        check_rounded_once(deform, half, *DEFORM_INPUTS)
        check_rounded_once(align, half, normal(2, 2, 5, 6))
    with pytest.warns(UpstreamWarning, match=f"deform_conv2d: Paddle has no {half} kernel"):
        deform(*(paddle.to_tensor(x).astype(half) for x in DEFORM_INPUTS))


CHAIN = {  # each shares a third with the next
    "V": V,
    "boxes": paddle.to_tensor([[i, 0, i + 2, 1] for i in range(4)], "float32"),
    "scores": paddle.to_tensor([0.5, 0.9, 0.1, 0.7]),
    "kinds": paddle.to_tensor([0, 1, 1, 2]),
}


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ("0.3", [0, 2]),
        ("0.34", [0, 1, 2, 3]),
        ("0.3, scores", [1, 3]),
        ("0.3, scores, kinds, [0, 1, 2]", [1, 3, 0]),
        ("0.3, scores, kinds, [0, 2], 1", [3]),
    ],
)
def test_nms(arguments, kept):
    assert eval(f"V.nms(boxes, {arguments})", CHAIN).tolist() == kept


def test_nms_honours_what_paddle_ignores():
    with pytest.warns(UpstreamWarning, match="ignores"):
        assert eval("V.nms(boxes, 0.3, scores, top_k=1)", CHAIN).tolist() == [1]
    with pytest.warns(UpstreamWarning, match="no float16 kernel"):
        assert eval("V.nms(boxes.astype('float16'))", CHAIN).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        ("V.deform_conv2d(x, x, x)", r"offset must have shape \[1, 8, 1, 1\]"),
        ("V.deform_conv2d(x, x, x[..., :1, :1], mask=x)", r"mask must have shape \[1, 1, 2, 2\]"),
        ("V.deform_conv2d(x, x, x, deformable_groups=3)", "must divide the 2 channels"),
        ("V.roi_align(x, boxes, kinds[1:2], 2)", "share 4 boxes among 1 images"),
        ("V.roi_align(x, boxes / 0, kinds[1:2] * 4, 2)", "must be finite"),
        ("V.nms(boxes[:, :3])", r"shape \[N, 4\]"),
        ("V.nms(boxes, 0.3, scores[:2])", r"scores must have shape \[4\]"),
        ("V.nms(boxes, 0.3, scores, kinds)", "categories must list"),
    ],
)
def test_bad_input(expr, words):
    with pytest.raises(ValueError, match=words):
        eval(expr, CHAIN | {"x": paddle.ones([1, 2, 2, 2])})
