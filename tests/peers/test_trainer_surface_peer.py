"""What trainers reach for beside the public API, against real Paddle."""

import collections
import inspect

import numpy as np
import pytest

import minitensor

paddle = pytest.importorskip("paddle")

SIZES = {"embed_dim": 8, "d_model": 8, "nhead": 2, "num_heads": 2, "num_groups": 2, "padding": 1}
LAYERS = """Linear Embedding Conv2D Conv2DTranspose Conv3D BatchNorm BatchNorm2D LayerNorm GroupNorm
AdaptiveAvgPool2D AdaptiveMaxPool2D MaxPool2D AvgPool2D PixelShuffle ChannelShuffle Dropout NLLLoss L1Loss
InstanceNorm2D CrossEntropyLoss MultiHeadAttention TransformerEncoderLayer Upsample LeakyReLU"""
# These choose among Paddle's kernels, or serve its parameter server.
UNKEPT = {"_device", "_fuse_with_relu", "_in_place", "_is_distributed", "_remote_prefetch"}


@pytest.mark.parametrize("name", LAYERS.split())
def test_a_subclass_finds_the_options_under_paddles_attributes(name):
    listed = list(inspect.signature(getattr(paddle.nn, name).__init__).parameters.values())[1:]
    required = [SIZES.get(each.name, 4) for each in listed if each.default is each.empty]
    theirs, ours = (getattr(framework.nn, name)(*required) for framework in (paddle, minitensor))
    own = vars(theirs).keys() - vars(paddle.nn.Layer()).keys() - UNKEPT
    plain = {key: it for key in own if isinstance(it := vars(theirs)[key], int | float | str | list | None)}
    assert {key: getattr(ours, key, "absent") for key in plain} == plain


@pytest.mark.parametrize("padding", [1, [1, 2], [0, 1, 2, 3], [1, 1, 2, 2], "same", "VALID"])
def test_a_convolution_keeps_its_padding_as_paddle_does(padding):
    theirs, ours = (framework.nn.Conv2D(1, 1, 3, padding=padding) for framework in (paddle, minitensor))
    assert ours._updated_padding == theirs._updated_padding
    assert ours._padding_algorithm == theirs._padding_algorithm


def weights_swapped_in_place(framework):
    layer, other = (
        framework.nn.Linear(2, 3),
        framework.to_tensor(np.arange(6.0, dtype="float32").reshape(2, 3)),
    )
    weight = layer.weight
    weight.value().get_tensor()._share_data_with(other.get_tensor())
    layer.bias.get_tensor().set(np.float32([1, 2, 3]), framework.CPUPlace())
    other.scale_(2)
    layer._apply(layer._transform, None, "float64", True)
    copy = weight._copy_to(framework.CPUPlace(), True)
    layer(framework.ones([1, 2], "float64")).sum().backward()
    shapes = weight.get_tensor().shape(), weight._numel()
    return (
        layer.weight is weight,
        str(weight.dtype),
        copy.tolist(),
        layer.bias.tolist(),
        weight.grad.tolist(),
        shapes,
    )


def test_weights_can_be_swapped_in_place():
    with minitensor.device.simulate("cpu"):
        assert weights_swapped_in_place(minitensor) == weights_swapped_in_place(paddle)


def test_nested_structures():
    nest = {"b": [1, (2, "text")], "a": collections.namedtuple("Pair", "x y")(3, {"z": 4})}
    assert minitensor.utils.flatten(nest) == paddle.utils.flatten(nest)
    ours, theirs = (it.utils.map_structure(lambda a, b: a + b, nest, nest) for it in (minitensor, paddle))
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize("bounds", [["2.5"], ["3.3.1", "3.3.1"], ["3.4"], ["2", "3.3"], ["3.3.1.1"]])
def test_require_version(bounds):
    def passes(framework):
        try:
            framework.utils.require_version(*bounds)
        except Exception:
            return False
        return True

    assert passes(minitensor) == passes(paddle)


def test_paddles_random_state_loads_and_restarts_from_its_seed(tmp_path):
    paddle.seed(5)
    paddle.save({"rng": paddle.get_rng_state()}, str(tmp_path / "state"))
    with pytest.warns(UserWarning, match="real Paddle's"):
        minitensor.set_rng_state(minitensor.load(tmp_path / "state")["rng"])
    drawn = minitensor.rand([3]).tolist()
    assert minitensor.seed(5).initial_seed() == 5 and minitensor.rand([3]).tolist() == drawn
