"""float8 in Paddle's dialect: its casts, the few ops that take it, its product and its files."""

import ml_dtypes
import numpy as np
import pytest

import exact_units
import minitensor as paddle
from minitensor import nn
from minitensor._errors import UpstreamWarning
from minitensor.linalg import fp8_fp8_half_gemm_fused as gemm

E4M3, E5M2 = FORMATS = "float8_e4m3fn", "float8_e5m2"


def draw(*shape, seed=0):
    return paddle.to_tensor(np.random.default_rng(seed).normal(0, 20, shape), "float32").astype(E4M3)


@pytest.mark.parametrize("dtype", FORMATS)
def test_a_cast_gives_the_nearest_finite_value_and_the_even_one_at_a_tie(dtype):
    grid = np.arange(128, dtype=np.uint8).view(dtype).astype(float)
    grid = grid[np.isfinite(grid)]
    ties, even = (grid[1:] + grid[:-1]) / 2, np.arange(len(grid) - 1) % 2 == 0
    values = np.concatenate(
        [ties * (1 - 1e-12), ties, ties * (1 + 1e-12), [grid[-1] * 1.1, 1e300, np.inf, np.nan]]
    )
    expected = np.concatenate(
        [grid[:-1], np.where(even, grid[:-1], grid[1:]), grid[1:], [grid[-1]] * 3, [np.nan]]
    )
    for sign in 1, -1:
        for x in paddle.to_tensor(sign * values).astype(dtype), paddle.to_tensor(sign * values, dtype):
            np.testing.assert_array_equal(np.asarray(x), sign * expected)
    layer = nn.Linear(1, 1, nn.initializer.Constant(1e6))
    layer.to(dtype=dtype)
    for x in paddle.full([1], 1e6, dtype), paddle.zeros([1], dtype).fill_(1e6), layer.weight:
        assert x.item() == paddle.finfo(dtype).max == grid[-1]


def test_a_gradient_through_float8_is_rounded_to_it():
    x = paddle.ones([2], requires_grad=True)
    (x.astype(E4M3)[:1].astype("float32") * 300).sum().backward()
    assert x.grad.tolist() == [288, 0]


def step(x):
    parameter = nn.Parameter(x)
    parameter.grad = x
    paddle.optimizer.SGD(parameters=[parameter]).step()


@pytest.mark.parametrize(
    "use",
    [
        *(paddle.sum, paddle.abs, paddle.flip, paddle.isnan, nn.ReLU(), nn.LayerNorm(16), step),
        lambda x: x + x,
        lambda x: x @ x,
        lambda x: paddle.ones([16]) * x,
        lambda x: paddle.concat([x, x.astype("float32")]),
        lambda x: paddle.randn_like(x),
        lambda x: paddle.arange(3, dtype=x.dtype),
    ],
)
@pytest.mark.filterwarnings("ignore:SGD")
@pytest.mark.parametrize("amp", [False, True])
def test_arithmetic_is_refused(use, amp):
    with pytest.raises(NotImplementedError, match=r"float8_e4m3fn.*float32"), paddle.amp.auto_cast(amp):
        use(draw(16, 16), 0) if use is paddle.flip else use(draw(16, 16))


def test_it_can_be_moved():
    x = draw(4, 6)
    moved = paddle.concat([x.T[1:3], x.reshape([6, 4]).clone()]).cpu()
    np.testing.assert_array_equal(moved.numpy(), np.concatenate([x.numpy().T[1:3], x.numpy().reshape(6, 4)]))


@pytest.mark.parametrize("chip", exact_units.FLOAT8_CHIPS)
def test_the_product_restarts_the_tensor_core_every_128_terms(chip):
    with paddle.device.simulate(chip):
        x, y = draw(2, 3, 272), draw(2, 5, 272, seed=1)
        found = gemm(x, y, transpose_y=True, scale=0.25).numpy()
    rows, columns, numbers = x.tolist(), y.tolist(), exact_units.FLOAT8_CHIPS[chip]
    for i, m, n in np.ndindex(found.shape):
        parts = [
            exact_units.dot(
                rows[i][m][k : k + 128], columns[i][n][k : k + 128], ml_dtypes.finfo(E4M3).minexp, *numbers
            )
            for k in (0, 128, 256)
        ]
        assert found[i, m, n] == np.float16(np.float32(parts).cumsum()[-1] * 0.25)


@pytest.mark.parametrize(
    ("act", "formula"),
    [
        ("identity", lambda z: z),
        ("relu", lambda z: np.maximum(z, 0)),
        ("gelu", lambda z: z / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3)))),
    ],
)
def test_scale_bias_and_activation(act, formula):
    x, y, bias = draw(3, 32), draw(5, 32, seed=1), paddle.to_tensor([0, 1, 2, -1, 0.5], "float16")
    x.stop_gradient = False
    with paddle.amp.auto_cast(level="O2", dtype="bfloat16"):
        out = gemm(x, y, False, True, bias, 2.0**-11, act=act)
    expected = formula(np.asarray(x, float) @ np.asarray(y, float).T / 2048 + bias.numpy())
    assert (out.dtype, out.stop_gradient) == (paddle.float16, True)
    np.testing.assert_allclose(out.numpy(), expected, rtol=2**-11, atol=1e-6)
    with pytest.warns(UpstreamWarning, match="whatever the flags say"):
        assert gemm(x.T, y.T, True, False, bias, 2.0**-11, act=act).tolist() == out.tolist()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: gemm(x, x.astype(E5M2)), TypeError, "must be float8_e4m3fn"),
        (lambda x: gemm(x[:8, :8], x[:8, :8]), ValueError, "16 divides"),
        (lambda x: gemm(x[None], x), ValueError, "equal batches"),
        (lambda x: gemm(x, x, bias=paddle.ones([16])), ValueError, r"bias must be float16\[16\]"),
        (lambda x: gemm(x, x, output_dtype="float32"), ValueError, "'bfloat16'"),
        (lambda x: gemm(x, x, act="tanh"), ValueError, "'gelu'"),
        (lambda x: gemm(x.to("a100"), x.to("a100")), RuntimeError, "a100.*cannot multiply float8"),
        (lambda x: gemm(x.npu(), x.npu()), RuntimeError, "cannot multiply float8"),
    ],
)
def test_a_bad_product_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call(draw(16, 16))


@pytest.mark.parametrize("dtype", FORMATS)
def test_files_keep_every_bit(dtype, tmp_path):
    x, path = paddle.arange(256).astype("uint8").view(dtype), tmp_path / "file"
    for protocol, data in (2, {"x": x}), (4, {"x": x, "step": 3}):
        with pytest.warns(UpstreamWarning, match=r"checkpoint\['x'\], which is float8, as int8"):
            paddle.save(data, path, protocol)
        found = paddle.load(path)["x"]
        assert (found.dtype, found.numpy().tobytes()) == (x.dtype, bytes(range(256)))
    assert paddle.load(path, return_numpy=True)["x"].dtype == np.int8
    paddle.save({"x": x}, path, safetensors=True)
    found = paddle.load(path, safetensors=True)["x"]
    assert (found.dtype, found.numpy().tobytes()) == (x.dtype, bytes(range(256)))


class Quantized(nn.Layer):
    def __init__(self, seed):
        super().__init__()
        self.register_buffer("weight", draw(4, 16, seed=seed))

    def forward(self, x):
        return gemm(x.astype(E4M3), self.weight, transpose_y=True)


def test_a_layer_takes_the_int8_that_paddle_saves_and_survives_jit_save(tmp_path):
    layer, other, x = Quantized(0), Quantized(1), paddle.randn([2, 16])
    other.set_state_dict({"weight": layer.weight.numpy()})
    paddle.jit.save(other, tmp_path / "model", [x])
    assert paddle.jit.load(tmp_path / "model")(x).tolist() == layer(x).tolist()
