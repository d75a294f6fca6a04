"""`grid_sample`, `affine_grid` and unpooling, against NumPy and finite differences."""

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import UpstreamWarning, nn
from minitensor.nn import functional as F
from rounded_once import HALVES, check_rounded_once

PADDINGS = ["zeros", "border", "reflection"]


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape)


@pytest.mark.parametrize("align", [True, False])
@pytest.mark.parametrize("padding", PADDINGS)
def test_along_a_row_it_interpolates_the_padded_row(padding, align):
    row, across = normal(5), np.linspace(-4, 4, 53)
    mode = {"zeros": "constant", "border": "edge", "reflection": "reflect" if align else "symmetric"}[padding]
    places = (across + 1) * 2 if align else (across + 1) * 2.5 - 0.5
    grid = np.stack([across, across * 0], -1)[None, None]
    found = F.grid_sample(*map(paddle.to_tensor, (row.reshape(1, 1, 1, 5), grid)), "bilinear", padding, align)
    expected = np.interp(places, np.arange(-20, 25), np.pad(row, 20, mode))
    np.testing.assert_allclose(found.numpy().ravel(), expected, atol=1e-12)


@pytest.mark.parametrize("align", [True, False])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(4, 4), (3, 4, 4)])
def test_a_matrix_that_swaps_x_and_y_transposes(size, mode, align):
    x, rank = normal(2, 3, *size), len(size)
    theta = np.eye(rank, rank + 1)[[1, 0, 2][:rank]][None].repeat(2, 0)
    grid = F.affine_grid(paddle.to_tensor(theta), x.shape, align)
    found = F.grid_sample(paddle.to_tensor(x), grid, mode, align_corners=align)
    np.testing.assert_allclose(found.numpy(), x.swapaxes(-1, -2), atol=1e-12, strict=True)


@pytest.mark.parametrize("align", [True, False])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    ("size", "mode"), [((3, 4), "bilinear"), ((2, 3, 2), "bilinear"), ((3, 4), "nearest")]
)
def test_gradients(size, mode, padding, align):
    def warp(x, theta):
        return F.grid_sample(x, F.affine_grid(theta, x.shape, align), mode, padding, align)

    check_gradients(warp, normal(2, 2, *size), normal(2, len(size), len(size) + 1))


@pytest.mark.parametrize("half", HALVES)
def test_halves_are_rounded_once(half):
    with paddle.device.simulate("npu"):
        paddle.device.set_deterministic(True)
        check_rounded_once(F.grid_sample, half, normal(2, 3, 4, 5), normal(2, 3, 3, 2))
        check_rounded_once(lambda theta: F.affine_grid(theta, [2, 1, 30, 7]), half, normal(2, 2, 3))


def test_a_point_that_is_nan_or_outside_reads_nothing():
    x = paddle.full([1, 1, 2, 2], np.inf)
    grid = paddle.to_tensor([[[[np.nan, 0], [0, np.inf], [1e30, 0], [-4, 0]]]], "float32")
    assert F.grid_sample(x, grid).tolist() == [[[[0, 0, 0, 0]]]]


def test_an_empty_batch():
    x, theta = (paddle.zeros(shape).requires_grad_() for shape in ([0, 2, 3, 3], [0, 2, 3]))
    F.grid_sample(x, F.affine_grid(theta, x.shape)).sum().backward()
    assert (x.grad.shape, theta.grad.shape) == (x.shape, theta.shape)


@pytest.mark.parametrize(
    "call",
    [
        lambda ones: F.grid_sample(ones([1, 1, 2, 2]), ones([1, 2, 2, 2])),
        lambda ones: F.affine_grid(ones([1, 2, 3]), [1, 1, 2, 2]),
        lambda ones: F.max_unpool1d(ones([1, 1, 1]), paddle.ones([1, 1, 1], "int32"), 2),
    ],
)
def test_a_gpu_has_no_half_kernel(call):
    with paddle.amp.auto_cast(level="O2"):
        assert call(lambda shape: paddle.ones(shape, "float16")).dtype == paddle.float32
    with pytest.warns(UpstreamWarning, match="no float16 kernel for it on gpu"):
        call(lambda shape: paddle.ones(shape, "float16"))


def test_an_axis_of_one_pixel_is_at_the_centre():
    with pytest.warns(UpstreamWarning, match="NaN"):
        assert F.affine_grid(paddle.eye(2, 3)[None], [1, 1, 1, 2]).tolist() == [[[[-1, 0], [1, 0]]]]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_unpooling_keeps_only_the_maxima(rank):
    pool, unpool = getattr(F, f"max_pool{rank}d"), getattr(nn, f"MaxUnPool{rank}D")(2)
    x = normal(2, 2, *(5, 4, 3)[:rank])
    out, indices = pool(paddle.to_tensor(x), 2, return_mask=True)
    found = unpool(out, indices, x.shape).numpy()
    np.testing.assert_array_equal(found, np.where(np.isin(x, out.numpy()), x, 0), strict=True)
    check_gradients(lambda out: unpool(out, indices, x.shape[2:]), out.numpy())


def test_a_saved_model_samples_at_another_batch_size(tmp_path):
    class Warp(nn.Layer):
        def forward(self, x, theta):
            out, indices = F.max_pool2d(F.grid_sample(x, F.affine_grid(theta, x.shape)), 2, return_mask=True)
            return F.max_unpool2d(out, indices, 2)

    specs = [paddle.static.InputSpec([None, *shape]) for shape in ([2, 4, 4], [2, 3])]
    paddle.jit.save(Warp(), str(tmp_path / "warp"), specs)
    inputs = paddle.randn([5, 2, 4, 4]), paddle.randn([5, 2, 3])
    assert paddle.jit.load(str(tmp_path / "warp"))(*inputs).tolist() == Warp()(*inputs).tolist()


@pytest.mark.parametrize(
    ("expr", "words"),
    [
        ("F.grid_sample(x, x[..., :1])", r"grid must have shape \[1, H, W, 2\]"),
        ("F.grid_sample(x[0], x[0])", "expected images"),
        ("F.grid_sample(x, x, 'bicubic')", "mode must be one of"),
        ("F.grid_sample(x, x, padding_mode='edge')", "padding_mode must be one of"),
        ("F.grid_sample(x, x.astype('float64'))", "same dtype"),
        ("F.affine_grid(x[0], [1, 1, 2, 2])", r"theta must have shape \[1, 2, 3\]"),
        ("F.affine_grid(x[0], [2, 2])", r"must be \[N, C, H, W\]"),
        ("F.max_unpool2d(x, at * 16, 2)", "index 16 is outside"),
        ("F.max_unpool2d(x, -at, 2)", "index -1 is outside"),
        ("F.max_unpool2d(x, at[0], 2)", "indices must have the input's shape"),
        ("F.max_unpool2d(x, at, 2, output_size=[6, 4])", r"less than a stride from \[4, 4\]"),
        ("F.max_unpool2d(x, at, 2, data_format='NHWC')", "must be NCHW"),
    ],
)
def test_bad_input(expr, words):
    with pytest.raises(ValueError, match=words):
        eval(expr, {"F": F, "x": paddle.ones([1, 1, 2, 2]), "at": paddle.ones([1, 1, 2, 2], "int32")})
