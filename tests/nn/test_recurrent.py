"""Recurrent layers and cells, against a float64 LSTM, GRU and RNN written out here."""

import itertools
from unittest import mock

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import kernels, nn
from minitensor.ops.nn.recurrent import Weights, run_layers
from minitensor.static import InputSpec
from minitensor.testing import assert_deterministic, inject_overflow

LAYERS = {
    "RNN_TANH": nn.SimpleRNN,
    "RNN_RELU": lambda *args, **options: nn.SimpleRNN(*args, activation="relu", **options),
    "LSTM": nn.LSTM,
    "GRU": nn.GRU,
}
GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "LSTM": 4, "GRU": 3}
halves_outside_auto_cast = pytest.mark.filterwarnings("ignore:.*Paddle has no .* kernel")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def listed(states):
    return list(states) if isinstance(states, tuple) else [states]


def one_sequence(mode, xs, h, c, w_ih, w_hh, b_ih, b_hh):
    outputs = np.zeros((len(xs), len(h)))
    for t, x in enumerate(xs):
        a, b = (np.split(each, GATES[mode]) for each in (w_ih @ x + b_ih, w_hh @ h + b_hh))
        gates = [(1 + np.tanh((p + q) / 2)) / 2 for p, q in zip(a, b, strict=True)]
        if mode == "LSTM":
            c = gates[1] * c + gates[0] * np.tanh(a[2] + b[2])
            h = gates[3] * np.tanh(c)
        elif mode == "GRU":
            h = gates[1] * h + (1 - gates[1]) * np.tanh(a[2] + gates[0] * b[2])
        else:
            h = np.tanh(a[0] + b[0]) if mode == "RNN_TANH" else np.maximum(a[0] + b[0], 0)
        outputs[t] = h
    return outputs, h, c


def reference(layer, x, states, lengths):
    """For inputs of [batch, time, features], each sequence alone and without its padding."""
    weights = [each.astype("float64").numpy() for each in layer.parameters()]
    h, c, ways = states[0].copy(), states[-1].copy(), layer.num_directions
    for level in range(layer.num_layers):
        out = np.zeros((ways, *x.shape[:2], layer.hidden_size))
        for way, (row, length) in itertools.product(range(ways), enumerate(lengths)):
            i, turn = level * ways + way, slice(None, None, -1 if way else 1)
            out[way, row, :length][turn], h[i, row], c[i, row] = one_sequence(
                layer.mode, x[row, :length][turn], h[i, row], c[i, row], *weights[4 * i : 4 * i + 4]
            )
        x = np.concatenate(out, -1)
    return [x, h, c][: 1 + len(states)]


@pytest.mark.parametrize("mode", LAYERS)
@pytest.mark.parametrize("lengths", [None, [2, 5, 0]])
@pytest.mark.parametrize(("direction", "time_major"), [("forward", False), ("bidirect", True)])
@pytest.mark.parametrize("as_one_op", [True, False])
def test_values(mode, lengths, direction, time_major, as_one_op):
    layer = LAYERS[mode](3, 4, 2, direction, time_major)
    layer.could_use_cudnn = as_one_op
    x = normal(3, 5, 3)
    states = [normal(2 * layer.num_directions, 3, 4, seed=i) for i in range(layer.state_components)]
    out, last = layer(
        paddle.to_tensor(x.swapaxes(0, 1) if time_major else x, "float32"),
        [paddle.to_tensor(each, "float32") for each in states],
        lengths and paddle.to_tensor(lengths),
    )
    out = out.transpose([1, 0, 2]) if time_major else out
    if lengths and not as_one_op:
        out *= nn.functional.sequence_mask(paddle.to_tensor(lengths), 5, "float32")[..., None]
    for ours, expected in zip(
        [out, *listed(last)], reference(layer, x, states, lengths or [5] * 3), strict=True
    ):
        np.testing.assert_allclose(ours.numpy(), expected, atol=2e-6)


@pytest.mark.parametrize(("mode", "width"), [*((mode, 4) for mode in LAYERS), ("LSTM", 2)])
@pytest.mark.parametrize("lengths", [None, np.array([2, 5, 0])])
@pytest.mark.parametrize("used", [slice(None), slice(1), slice(-1, None)], ids=["all", "out", "last"])
def test_gradients(mode, width, lengths, used):
    rows, count = GATES[mode] * 4, 2 if mode == "LSTM" else 1
    states = [normal(2, 3, width), normal(2, 3, 4, seed=1)][:count]
    shapes = [(rows, 3), (rows, width), (rows,), (rows,), (width, 4)][: 4 + (width < 4)]
    weights = [normal(*shape, seed=i) / 2 for i, shape in enumerate(shapes * 2)]

    def function(x, lengths, *rest):
        ways = [Weights(*rest[count:][: len(shapes)]), Weights(*rest[-len(shapes) :])]
        out, last = run_layers(mode, x, rest[:count], ways, 2, lengths, 0)
        return [out, *last][used]

    check_gradients(function, normal(5, 3, 3), lengths, *states, *weights, order=1)


def test_a_cell_has_second_derivatives_and_a_layer_refuses_them():
    cell = nn.LSTMCell(3, 4).double()
    check_gradients(
        lambda x, h, c: nn.RNN(cell)(x, (h, c))[0], normal(2, 3, 3), normal(2, 4), normal(2, 4) / 2
    )

    layer, x = nn.LSTM(3, 4), paddle.randn([2, 5, 3]).requires_grad_()
    layer.requires_grad_(False)
    [plain], [recorded] = (paddle.grad(layer(x)[0], x, create_graph=each) for each in (False, True))
    assert paddle.equal_all(plain, recorded)
    with pytest.raises(NotImplementedError, match="rnn has no second derivative"):
        paddle.grad((recorded * x).sum(), x)


def test_what_lies_in_the_padding_reaches_nothing():
    layer, lengths, found = nn.GRU(3, 4, direction="bidirect"), paddle.to_tensor([2, 5]), []
    for padding in 0, np.nan:
        x = paddle.to_tensor(normal(2, 5, 3), "float32")
        x[0, 2:] = padding
        out, h = layer(x.requires_grad_(), None, lengths)
        found.append([each.tolist() for each in (out, h, *paddle.grad([out, h], [x, *layer.parameters()]))])
    assert found[0] == found[1]


@pytest.mark.usefixtures("always_kernels")
def test_the_kernels_give_the_rules_bits_on_rows_longer_than_their_blocks():
    layer, x = nn.LSTM(2, 300), paddle.randn([17, 2, 2]).requires_grad_()

    def run():
        out = layer(x)[0]
        return [each.numpy().tobytes() for each in (out, *paddle.grad(out, x))]

    fast = run()
    with mock.patch.object(kernels, "ENABLED", False):
        assert run() == fast


def test_dropout_comes_between_layers_and_only_in_training():
    x, one, two = paddle.randn([2, 5, 3]), nn.GRU(3, 4, dropout=1.0), nn.GRU(3, 4, 2, dropout=1.0)
    assert paddle.equal_all(one(x)[0], one.eval()(x)[0])
    assert paddle.allclose(two(x)[0], two[1](paddle.zeros([2, 5, 4]))[0], atol=1e-6)
    assert paddle.allclose(two.eval()(x)[0], two[1](two[0](x)[0])[0], atol=1e-6)


def test_a_bias_that_is_switched_off_stays_zero():
    with pytest.warns(paddle.UpstreamWarning, match="crashes"):
        layer = nn.LSTM(3, 4, 2, bias_ih_attr=False)
    x = paddle.randn([2, 5, 3])
    assert paddle.allclose(layer(x)[0], layer[1](layer[0](x)[0])[0], atol=1e-6)
    assert [each.cell.bias_ih.stop_gradient and not each.cell.bias_ih.any() for each in layer] == [True, True]


def test_a_cell_of_ones_own_may_nest_its_states_and_take_keywords():
    class Counter(nn.RNNCellBase):
        state_shape = {"sum": [2], "steps": ([-1, 1],)}  # noqa: RUF012
        state_dtype = "float64"

        def forward(self, inputs, states, gain):
            total = states["sum"] + gain * inputs[0] * inputs[1]
            return [total], {"sum": total, "steps": (states["steps"][0] + 1,)}

    x = normal(3, 4, 2)
    inputs = paddle.to_tensor(x), paddle.to_tensor(x)
    [out], states = nn.RNN(Counter(), is_reverse=True)(inputs, None, paddle.to_tensor([4, 1, 4]), gain=3)
    np.testing.assert_allclose(out[0].numpy(), 3 * np.cumsum(x[0, ::-1] ** 2, 0)[::-1])
    assert states["steps"][0].tolist() == [[4], [1], [4]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.LSTM(3, 0), "hidden_size"),
        (lambda: nn.LSTM(3, 4, proj_size=4), "proj_size"),
        (lambda: nn.GRU(3, 4, direction="backward"), "direction"),
        (lambda: nn.GRU(3, 4, dropout=2), "dropout"),
        (lambda: nn.GRU(3, 4)(paddle.ones([5, 3])), r"\[batch, time, 3\]"),
        (lambda: nn.LSTM(3, 4)(paddle.ones([2, 5, 3]), paddle.ones([1, 2, 4])), "initial_states"),
        (lambda: nn.GRU(3, 4)(paddle.ones([2, 5, 3]), None, paddle.to_tensor([6, 1])), "from 0 to 5"),
        (lambda: nn.GRU(3, 4)(paddle.ones([2, 5, 3]), None, paddle.to_tensor([1])), "2 elements"),
        (lambda: nn.GRU(3, 4)(paddle.ones([2, 5, 3], "float16")), "same dtype"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


# ---- Mixed precision


@pytest.mark.parametrize("profile", ["gpu", "ascend910a"])
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_auto_cast_keeps_the_layer_in_float32_whatever_the_lists_say(profile, level):
    with paddle.device.simulate(profile):
        layer = paddle.amp.decorate(nn.LSTM(3, 4, 2, "bidirect", True, 0.5), level=level)
        with paddle.amp.auto_cast(level=level, custom_white_list=["rnn"], use_promote=False):
            out, (h, c) = layer(paddle.ones([5, 2, 3], "float16"))
        out.sum().backward()
    assert {out.dtype, h.dtype, c.dtype} == {paddle.float32}
    assert all(each.grad.dtype == each.dtype for each in layer.parameters())
    assert layer.weight_hh_l0.dtype == (paddle.float16 if level == "O2" else paddle.float32)


def counting_lstm():
    """Its cell state grows by 1 at each step."""
    layer = nn.LSTM(1, 1)
    layer.set_state_dict(
        {
            key: np.full(value.shape, 20.0 * ("bias" in key), "float32")
            for key, value in layer.state_dict().items()
        }
    )
    return layer


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_outside_auto_cast_warn_and_keep_float32_state(dtype):
    states = (
        paddle.zeros([1, 1, 1], dtype),
        paddle.full([1, 1, 1], 2048, dtype),
    )  # where adding 1 does nothing
    with pytest.warns(paddle.UpstreamWarning, match=f"rnn.*no {dtype} kernel"):
        _, (_, c) = counting_lstm().to(dtype=dtype)(paddle.ones([1, 32, 1], dtype), states)
    assert (c.dtype, c.item()) == (paddle.dtype(dtype), 2080)


def doubling_rnn():
    layer = nn.SimpleRNN(1, 1, activation="relu")
    layer.set_state_dict(
        {
            key: np.full(value.shape, 2.0 * ("weight" in key), "float32")
            for key, value in layer.state_dict().items()
        }
    )
    return layer


def test_a_chip_without_float32_products_narrows_and_saturates_both_passes():
    x = np.float32([[[1.0001]] + [[0]] * 16])
    assert doubling_rnn()(paddle.to_tensor(x))[1].item() == x[0, 0, 0] * 2**17
    with paddle.device.simulate("ascend910a"):
        layer = doubling_rnn()
        h = layer(paddle.to_tensor(x[:, :9]))[1]
        assert (h.item(), h.dtype, paddle.device.get_float_status()) == (512, paddle.float32, False)
        with paddle.amp.diagnose() as report:
            (h * 1024).backward()
        assert paddle.device.get_float_status()
        assert [(each.op, each.phase) for each in report.findings] == [("rnn", "backward")]
        paddle.device.clear_float_status()
        assert layer(paddle.to_tensor(x))[1].item() == 65504 and paddle.device.get_float_status()


@halves_outside_auto_cast
@pytest.mark.parametrize("profile", ["gpu", "ascend910b-saturate"])
def test_the_doctor_sees_an_overflow_of_the_last_output_alone(profile):
    with paddle.device.simulate(profile), paddle.amp.diagnose() as report:
        states = paddle.zeros([1, 1, 1], "float16"), paddle.full([1, 1, 1], 65504, "float16")
        out, (_, c) = counting_lstm().half()(paddle.ones([1, 32, 1], "float16"), states)
        (c * 2).sum()
    [finding] = report.findings
    assert out.isfinite().all() and finding.op == "rnn" and "65536" in finding.message


@halves_outside_auto_cast
def test_the_shadow_follows_the_last_output():
    with paddle.amp.diagnose(shadow=True) as report:
        states = paddle.zeros([1, 1, 1], "float16"), paddle.full([1, 1, 1], 2048, "float16")
        _, (_, c) = counting_lstm().half()(paddle.ones([1, 33, 1], "float16"), states)
        assert (c - 2080).item() == 0  # 2081 is no float16
    assert [each.kind for each in report.findings] == ["precision_loss"]


def test_an_injected_fault_reaches_the_last_state_and_is_placed_in_its_layer():
    model = nn.Sequential(nn.Linear(3, 3), nn.GRU(3, 4))
    with inject_overflow(op="rnn", phase="forward"):
        assert model(paddle.ones([2, 5, 3]))[1].isinf().all()
    with inject_overflow(layer="1", op="rnn", phase="backward"):
        model(paddle.ones([2, 5, 3]))[1].sum().backward()
    assert not all(each.grad.isfinite().all() for each in model.parameters())


def test_its_sums_vary_only_where_the_chip_says_so_and_not_in_deterministic_mode():
    with paddle.device.simulate(paddle.device.Profile("loose", varying_ops=["rnn"])):
        layer, x = nn.LSTM(3, 40), paddle.randn([2, 5, 3])

        def run():
            return paddle.grad(layer(x)[0], layer.parameters())

        with pytest.raises(AssertionError, match="rnn"):
            assert_deterministic(run)
        with paddle.device.deterministic():
            assert_deterministic(run)


@pytest.mark.parametrize("mode", ["LSTM", "GRU"])
def test_a_saved_model_takes_any_batch_and_length_and_can_be_trained(mode, tmp_path):
    layer = LAYERS[mode](3, 4, 2, "bidirect", dropout=0.5)
    specs = [InputSpec([None, None, 3]), None, InputSpec([None], "int64")]
    paddle.jit.save(layer, tmp_path / "model", specs)
    loaded, x, lengths = (
        paddle.jit.load(tmp_path / "model"),
        paddle.randn([3, 11, 3]),
        paddle.to_tensor([11, 2, 7]),
    )
    (ours, _), (expected, _) = loaded(x, lengths), layer.eval()(x, None, lengths)
    assert paddle.equal_all(ours, expected)
    pairs = zip(
        paddle.grad(ours, loaded.parameters()), paddle.grad(expected, layer.parameters()), strict=True
    )
    assert all(paddle.equal_all(*pair) for pair in pairs)
