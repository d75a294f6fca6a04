import pytest

import minitensor as paddle
from minitensor import nn
from minitensor.vision.ops import ConvNormActivation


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
