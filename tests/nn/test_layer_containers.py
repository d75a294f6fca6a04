"""The containers, against Python's own list and dict."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from minitensor import nn


class Add(nn.Layer):
    def __init__(self, text):
        super().__init__()
        self.text = text

    def forward(self, x):
        return x + self.text


def keys(container):
    return [name for name, _ in container.named_children()]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([Add("a"), Add("b")], ["0", "1"]),
        ([("x", Add("a")), ("y", Add("b"))], ["x", "y"]),
        ([{"x": Add("a"), "y": Add("b")}], ["x", "y"]),
    ],
)
def test_sequential(arguments, expected):
    net = nn.Sequential(*arguments)
    assert (net(""), net[::-1](""), keys(net), len(net)) == ("ab", "ba", expected, 2)
    assert net[-1] is net[1] is net[expected[1]] is getattr(net, expected[1])
    net[0] = Add("c")
    assert net.insert(1, Add("d")).append(Add("e"))("") == "cdbe"


def test_appending_after_a_deletion_loses_no_layer():
    net = nn.Sequential(*map(Add, "abc"))
    del net[0]
    assert net.extend(map(Add, "de"))("") == "bcde"
    assert keys(net) == ["1", "2", "3", "4"]


@given(st.lists(st.tuples(st.sampled_from(["insert", "set", "pop", "cut", "extend"]), st.integers(-3, 2))))
def test_layer_list_acts_as_a_list(steps):
    plain, layers = [], nn.ModuleList()
    for action, i in steps:
        fresh = [nn.Identity() for _ in range(3)]
        for each in plain, layers:
            if action == "extend" or len(each) < 3:
                each += fresh
            elif action == "insert":
                each.insert(i, fresh[0])
            elif action == "set":
                each[i] = fresh[0]
            elif action == "pop":
                each.pop(i)
            else:
                del each[i::2]
    assert list(layers) == plain
    assert list(layers[1:] + layers[:1]) == plain[1:] + plain[:1]
    assert keys(layers) == [str(i) for i in range(len(plain))]


def test_a_list_can_be_extended_by_itself():
    layers = nn.LayerList([Add("a")])
    assert len(layers.extend(layers)) == 2


def test_layer_dict():
    a, b, c = map(Add, "abc")
    layers = nn.LayerDict({"z": a})
    layers["y"] = b
    layers.update(nn.LayerDict([("x", c)]))
    assert list(layers.items()) == [("z", a), ("y", b), ("x", c)]
    assert layers.pop("z") is a and "z" not in layers and "y" in layers
    del layers["y"]
    assert (list(layers.keys()), list(layers.values()), layers["x"]) == (["x"], [c], c)
    layers.clear()
    assert len(layers) == 0


def test_parameter_containers():
    a, b = (nn.Parameter(paddle.zeros([1])) for _ in range(2))
    listed = nn.ParameterList([a]).append(b)
    listed[-1] = paddle.ones([1])
    assert list(listed.state_dict()) == ["0", "1"] and listed[1] is b and b.item() == 1
    named = nn.ParameterDict({"a": a})
    named["b"] = b
    assert list(named) == list(named.state_dict()) == ["a", "b"] and named.b is b


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda layers: layers[1], IndexError, "out of range"),
        (lambda layers: layers.insert(2, Add("b")), IndexError, "cannot insert"),
        (lambda layers: layers.insert(0, "b"), TypeError, "must be a layer"),
        (lambda layers: layers.extend([Add("b"), len]), TypeError, "must be a layer"),
        (lambda layers: nn.Sequential([Add("a"), Add("b")]), TypeError, r"Sequential\(\*layers\)"),
        (lambda layers: nn.LayerDict([Add("a")]), ValueError, "pair"),
        (lambda layers: nn.ParameterList([paddle.ones([1])]), TypeError, "must be a Parameter"),
    ],
)
def test_mistakes_change_nothing(mistake, error, message):
    layers = nn.LayerList([Add("a")])
    with pytest.raises(error, match=message):
        mistake(layers)
    assert [layer.text for layer in layers] == ["a"]
