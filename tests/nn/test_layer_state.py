"""A layer's state dict, out and in."""

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn

pytestmark = pytest.mark.filterwarnings("error")

WEIGHT, BIAS = np.array([[1.5, -2]], "float32"), np.array([3, 4], "float32")


def zeroed():
    return nn.Linear(1, 2, nn.initializer.Constant(0))


def test_state_dict_holds_the_tensors_themselves():
    net = nn.Sequential(zeroed())
    net.register_buffer("kept", paddle.ones([1]))
    net.register_buffer("left", paddle.ones([1]), persistent=False)
    assert list(net.state_dict()) == ["kept", "0.weight", "0.bias"]
    assert net.state_dict()["0.bias"] is net[0].bias
    assert list(net.state_dict({"a": 1}, False, "net.")) == ["a", "net.kept"]
    assert net.state_dict(prefix="net.")["net.0.bias"].stop_gradient


def test_a_sublayers_hook_may_return_another_dict():
    net = nn.Sequential(zeroed(), zeroed())
    handle = net[0].register_state_dict_hook(lambda state: {key.upper(): state[key] for key in state})
    assert list(net.state_dict()) == ["0.WEIGHT", "0.BIAS", "1.weight", "1.bias"]
    assert net.set_state_dict(net.state_dict(use_hook=False)) == ([], [])
    handle.remove()
    assert "0.weight" in net.state_dict()


@pytest.mark.parametrize("form", [np.asarray, paddle.to_tensor, np.ndarray.tolist, np.asfortranarray])
@pytest.mark.parametrize("method", ["set_state_dict", "set_dict", "load_dict", "load_state_dict"])
def test_loading(method, form):
    layer = zeroed()
    weight = layer.weight
    assert getattr(layer, method)({"weight": form(WEIGHT), "bias": form(BIAS)}) == ([], [])
    assert layer.weight is weight and layer(paddle.ones([1])).tolist() == [4.5, 2]


def test_loading_by_the_tensors_own_names():
    layer = zeroed()
    layer.set_state_dict({layer.weight.name: WEIGHT, layer.bias.name: BIAS}, use_structured_name=False)
    assert layer.bias.tolist() == [3, 4]


def test_bfloat16_bits():
    layer = zeroed().bfloat16()
    state = {"weight": WEIGHT, "bias": BIAS}
    layer.set_state_dict({key: (value.view("uint32") >> 16).astype("uint16") for key, value in state.items()})
    assert layer.weight.tolist() == WEIGHT.tolist()


def test_other_floats_are_rounded_with_a_warning():
    layer = zeroed().half()
    with pytest.warns(paddle.UpstreamWarning, match="weight is float16, but the state dict has float32"):
        layer.set_state_dict({"weight": WEIGHT / 7, "bias": BIAS})
    np.testing.assert_array_equal(layer.weight.numpy(), (WEIGHT / 7).astype("float16"), strict=True)


def test_misfits_are_skipped_with_a_warning():
    net = nn.Sequential(zeroed(), nn.Linear(1, 1, bias_attr=False))
    with pytest.warns(UserWarning, match="Skip loading") as caught:
        missing, unexpected = net.set_state_dict({"0.weight": WEIGHT.T, "0.bias": BIAS, "other": BIAS})
    assert (missing, unexpected) == (["0.weight", "1.weight"], ["0.weight", "other"])
    assert "[2, 1], but the expected shape is [1, 2]" in str(caught[0].message)
    assert (net[0].weight.tolist(), net[0].bias.tolist()) == ([[0, 0]], [3, 4])


@pytest.mark.parametrize(
    ("state", "error", "message"),
    [
        ({"weight": WEIGHT}, RuntimeError, "Missing key.*bias"),
        ({"weight": WEIGHT, "bias": BIAS, "more": 1}, RuntimeError, 'Unexpected key.*"more"'),
        ({"weight": WEIGHT, "bias": BIAS[:1]}, RuntimeError, r"shape \[1\]"),
        ({"weight": WEIGHT, "bias": "text"}, TypeError, "cannot load bias"),
        ({"weight": WEIGHT, "bias": BIAS.astype("int16")}, TypeError, "has int16"),
        ("model.pdparams", TypeError, "paddle.load"),
    ],
)
def test_a_failed_load_changes_nothing(state, error, message):
    layer = zeroed()
    with pytest.raises(error, match=message):
        layer.load_state_dict(state)
    assert layer.weight.tolist() == [[0, 0]]


def test_two_parameters_can_swap():
    net = nn.ParameterList(nn.Parameter(paddle.full([1], value)) for value in (1.0, 2.0))
    net.set_state_dict({"0": net[1], "1": net[0]})
    assert [p.item() for p in net] == [2, 1]


def test_backward_notices_a_load():
    layer = zeroed()
    loss = layer(paddle.to_tensor([1.0], stop_gradient=False)).sum()
    layer.set_state_dict({"weight": WEIGHT, "bias": BIAS})
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()
