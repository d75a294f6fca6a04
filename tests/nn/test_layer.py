"""What a Layer registers, how it is walked, called, converted and copied."""

import copy
import pickle

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def fresh_names():
    with paddle.utils.unique_name.guard():
        yield


class TinyNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 3), nn.Dropout(), nn.Linear(3, 2, bias_attr=False))
        self.gain = self.create_parameter([2], default_initializer=nn.initializer.Constant(2))
        self.register_buffer("shift", paddle.ones([2]))
        self.scratch = paddle.zeros([1])

    def forward(self, x, extra=0):
        return x * self.gain + self.shift + extra


def names(pairs):
    return [name for name, _ in pairs]


def test_attributes_are_registered_by_type():
    net = TinyNet()
    assert names(net.named_parameters()) == ["gain", "body.0.weight", "body.0.bias", "body.2.weight"]
    assert names(net.named_parameters("net", recurse=False)) == ["net.gain"]
    assert names(net.named_buffers()) == ["shift", "scratch"]
    assert names(net.named_sublayers()) == ["body", "body.0", "body.1", "body.2"]
    assert list(net.modules()) == [net, net.body, *net.body] == net.sublayers(include_self=True)
    assert {"gain", "body", "shift"} <= set(dir(net))
    assert net.get_parameter("body.0.bias") is net.body[0].bias
    assert net.get_buffer("shift") is net.shift


def test_parameter_names():
    assert [p.name for p in TinyNet().parameters()] == [
        "tiny_net_0.w_0",
        "linear_0.w_0",
        "linear_0.b_0",
        "linear_1.w_0",
    ]
    assert type("Conv2DTranspose", (nn.Layer,), {})().full_name() == "conv2d_transpose_0"
    assert paddle.create_parameter([1], "float32", is_bias=True).name == "create_parameter_0.b_0"
    assert nn.Linear(1, 1, "mine").weight.name == "mine"
    with pytest.warns(paddle.UpstreamWarning, match="'mine' has been used"):
        nn.Linear(1, 1, "mine")
    with paddle.utils.unique_name.guard():
        assert nn.Linear(1, 1, "mine").weight.name == "mine"


def test_param_attr_reaches_the_parameter():
    decay = paddle.regularizer.L2Decay(0.1)
    attr = paddle.ParamAttr(None, nn.initializer.Constant(3), 0.5, decay, trainable=False, need_clip=False)
    weight = nn.Linear(1, 2, attr).weight
    assert weight.tolist() == [[3, 3]]
    assert (weight.optimize_attr, weight.regularizer) == ({"learning_rate": 0.5}, decay)
    assert weight.stop_gradient and not weight.need_clip
    assert nn.Linear(1, 1, decay).weight.regularizer is decay


def test_reassigning_and_deleting():
    net = TinyNet()
    net.shift = paddle.zeros([2])
    assert "shift" in net.state_dict()
    net.scratch = nn.Parameter(paddle.ones([1]))
    net.body = None
    del net.gain
    assert list(net.state_dict()) == ["scratch", "shift"]
    assert names(net.named_buffers()) == ["shift"]
    assert not hasattr(net, "gain") and net.sublayers() == []
    net.later = None
    net.later = nn.Identity()
    assert list(net.children()) == [net.later]
    net.set_sublayer("later.inner", nn.Flatten())
    assert names(net.named_sublayers()) == ["later", "later.inner"]


def test_shared_parts_are_listed_once():
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    second.weight = first.weight
    net = nn.Sequential(first, second, first)
    assert names(net.named_parameters()) == ["0.weight", "0.bias", "1.bias"]
    assert len(list(net.named_parameters(remove_duplicate=False))) == len(net.state_dict()) == 6
    assert list(net.children()) == net.sublayers() == [first, second]


def test_layers_can_be_replaced_during_a_walk():
    net = TinyNet()
    for name, layer in net.named_sublayers():
        if isinstance(layer, nn.Linear):
            net.set_sublayer(name, nn.Identity())
    assert names(net.named_parameters()) == ["gain"]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda net: setattr(net, "gain", paddle.ones([2])), TypeError, "TinyNet.gain must be a Parameter"),
        (lambda net: setattr(net, "body", 1), TypeError, "must be a layer"),
        (lambda net: setattr(net, "shift", 1), TypeError, "must be a Tensor"),
        (lambda net: net.register_buffer("gain", None), KeyError, "already has"),
        (lambda net: net.register_buffer("b", net.gain), TypeError, "is a Parameter"),
        (lambda net: net.add_parameter("a.b", None), KeyError, "dot"),
        (lambda net: net.add_sublayer(0, nn.Identity()), TypeError, "string"),
        (lambda net: net.get_sublayer("gain"), AttributeError, "not a layer"),
        (lambda net: net.get_buffer("gain"), AttributeError, "not a buffer"),
        (lambda net: net.set_sublayer("new", nn.Identity(), strict=True), AttributeError, "new"),
        (lambda net: net.create_parameter([-1]), ValueError, "negative"),
        (lambda net: net.create_parameter([1], 3), TypeError, "ParamAttr"),
        (lambda net: net.create_parameter([1], dtype="int64"), TypeError, "XavierUniform cannot"),
        (lambda net: net.create_parameter([1], default_initializer=0), TypeError, "initializer"),
        (lambda net: net.train("yes"), ValueError, "True or False"),
        (lambda net: net.float("Linear"), TypeError, "excluded_layers"),
        (lambda net: net.register_forward_pre_hook(None), TypeError, "function"),
        (lambda net: nn.Layer()(1), NotImplementedError, "no forward"),
        (lambda net: nn.Linear(1, 1, bias=False), TypeError, "bias"),
        (lambda net: paddle.ParamAttr(initializer=nn.initializer.Normal), TypeError, "initializer must be"),
    ],
)
def test_mistakes_are_named_and_change_nothing(mistake, error, message):
    net = TinyNet()
    before = repr(net), list(net.state_dict())
    with pytest.raises(error, match=message):
        mistake(net)
    assert (repr(net), list(net.state_dict())) == before


@pytest.mark.parametrize(
    "use",
    [
        lambda layer: setattr(layer, "fc", nn.Identity()),
        lambda layer: setattr(layer, "x", paddle.ones([1])),
        lambda layer: layer.create_parameter([1]),
        lambda layer: layer.parameters(),
        lambda layer: layer(1),
    ],
)
def test_forgetting_super_init(use):
    forgetful = type("Forgetful", (nn.Layer,), {"__init__": lambda self: None})
    with pytest.raises((ValueError, AttributeError), match=r"must call super\(\).__init__\(\)"):
        use(forgetful())


def test_a_broken_property_shows_its_own_error():
    layer = type("Broken", (nn.Layer,), {"size": property(lambda self: self.absent)})()
    with pytest.raises(AttributeError, match="absent"):
        _ = layer.size


def test_train_eval_and_apply():
    net, visited = TinyNet(), []
    assert not any(layer.training for layer in net.eval().modules())
    assert all(layer.training for layer in net.train().modules())
    assert net.apply(visited.append) is net
    assert visited == [*net.body, net.body, net]


def test_gradients_of_the_whole_layer():
    net = TinyNet()
    net(paddle.ones([2])).sum().backward()
    net.clear_gradients()
    assert net.gain.grad.tolist() == [0, 0]
    net.zero_grad()
    assert net.gain.grad is None
    assert all(p.stop_gradient for p in net.requires_grad_(False).parameters())


def test_hooks_change_inputs_and_outputs_until_removed():
    net, x = TinyNet(), paddle.ones([2])
    handles = [
        net.register_forward_pre_hook(lambda layer, inputs: inputs[0] + 1),
        net.register_forward_pre_hook(lambda layer, inputs: (inputs[0] * 10,), prepend=True),
        net.register_forward_pre_hook(lambda layer, args, kwargs: (args, {"extra": 5}), with_kwargs=True),
        net.register_forward_post_hook(lambda layer, inputs, out: -out),
        net.register_forward_hook(lambda layer, args, kwargs, out: out * kwargs["extra"], with_kwargs=True),
        net.register_forward_post_hook(lambda layer, inputs, out: None),
    ]
    assert net(x).tolist() == [-((1 * 10 + 1) * 2 + 1 + 5) * 5] * 2
    for handle in handles * 2:
        handle.remove()
    assert net(x).tolist() == [3, 3]


def test_a_hook_may_remove_itself():
    layer, calls = nn.Identity(), []
    handle = layer.register_forward_pre_hook(lambda *_: calls.append(handle.remove()))
    assert (layer(1), layer(2), len(calls)) == (1, 2, 1)


def test_always_call_runs_once_even_after_an_error():
    layer, calls = nn.Linear(2, 2), []
    layer.register_forward_post_hook(lambda *_: calls.append("always"), always_call=True)
    layer.register_forward_post_hook(lambda *_: 1 / 0)
    with pytest.raises(ValueError, match="linear"):
        layer(paddle.ones([3]))
    with pytest.raises(ZeroDivisionError):
        layer(paddle.ones([2]))
    assert calls == ["always"] * 2


@pytest.mark.parametrize(
    ("convert", "dtype", "place"),
    [
        (lambda net: net.to(dtype="float64"), paddle.float64, "gpu:0"),
        (lambda net: net.to("npu:1", paddle.bfloat16), paddle.bfloat16, "npu:1"),
        (lambda net: net.half(), paddle.float16, "gpu:0"),
        (lambda net: net.bfloat16().npu(), paddle.bfloat16, "npu:0"),
        (lambda net: net.double().float().cpu(), paddle.float32, "cpu"),
        (lambda net: net.float16().cuda(2), paddle.float16, "gpu:2"),
    ],
)
def test_conversion_keeps_the_objects(convert, dtype, place):
    net = TinyNet()
    net(paddle.ones([2])).sum().backward()
    tensors = [*net.parameters(), *net.buffers(), net.gain.grad]
    assert convert(net) is net
    assert {(t.dtype, str(t.place)) for t in tensors} == {(dtype, f"Place({place})")}
    net(net.shift).sum().backward()
    assert net.gain.grad.tolist() == [2, 2]


def test_excluded_layers_keep_their_dtype():
    net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm(2), nn.BatchNorm2D(2))
    assert [layer.weight.dtype.name for layer in net.float16()] == ["FLOAT16", "FLOAT32", "FLOAT16"]
    assert [layer.weight.dtype.name for layer in net.bfloat16([nn.Linear])] == ["FLOAT16", *["BFLOAT16"] * 2]


@pytest.mark.parametrize(
    ("convert", "message"),
    [(lambda net: net.half(), "integer"), (lambda net: net.astype("float16"), "astype")],
)
def test_integer_buffers_are_never_cast(convert, message):
    net = TinyNet()
    net.register_buffer("ids", paddle.to_tensor([2049]))
    with pytest.warns(paddle.UpstreamWarning, match=message):
        convert(net)
    assert (net.gain.dtype, net.ids.item()) == (paddle.float16, 2049)


def test_a_dtype_in_place_of_the_device():
    with pytest.warns(paddle.UpstreamWarning, match="dtype="):
        assert TinyNet().to(paddle.float16).gain.dtype == paddle.float16


def test_a_move_that_cannot_finish_moves_nothing():
    net = TinyNet()
    net.body[2].bfloat16()
    with pytest.raises(TypeError, match="bfloat16"):
        net.to("ascend910a")
    assert all(p.place.is_gpu_place() for p in net.parameters())


def doubled(layer, inputs, out):
    return out * 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_is_independent_and_keeps_its_ties(duplicate):
    net = TinyNet()
    net.again = net.gain
    handle = net.register_forward_post_hook(doubled)
    twin = duplicate(net)
    handle.remove()
    net.gain.set_value(np.zeros(2))
    twin(paddle.ones([2])).sum().backward()
    assert twin.again is twin.gain and twin.gain.tolist() == twin.gain.grad.tolist() == [2, 2]
    assert net.gain.grad is None


def test_repr():
    assert repr(TinyNet()).splitlines() == [
        "TinyNet(",
        "  (body): Sequential(",
        "    (0): Linear(in_features=2, out_features=3, dtype=float32)",
        "    (1): Dropout(p=0.5, axis=None, mode=upscale_in_train, inplace=False)",
        "    (2): Linear(in_features=3, out_features=2, dtype=float32)",
        "  )",
        ")",
    ]
