"""The image classifiers have real Paddle's names, load its files, and then give its outputs."""

import importlib

import numpy as np
import pytest

import minitensor
from minitensor.vision.models import _weights

real = pytest.importorskip("paddle")

pytestmark = pytest.mark.filterwarnings("ignore:When training")


def build(paddle, expr):
    with paddle.utils.unique_name.guard():
        return eval(expr, vars(paddle.vision.models).copy())


def layout(model):
    return [(key, p.name, list(p.shape), p.stop_gradient) for key, p in model.state_dict().items()]


@pytest.mark.parametrize(
    "expr",
    [
        *[
            "LeNet()",
            "LeNet(0)",
            "resnet18(num_classes=7)",
            "resnext50_32x4d(num_classes=0, with_pool=False)",
        ],
        *["mobilenet_v1(scale=0.3)", "mobilenet_v2(scale=0.35, num_classes=0)", "mobilenet_v3_small()"],
        "mobilenet_v3_large(scale=0.75, num_classes=5)",
        *["vgg11(batch_norm=True, num_classes=0)", "vgg19(num_classes=0, with_pool=False)"],
    ],
)
def test_names_and_outputs(expr, tmp_path):
    ours, theirs = build(minitensor, expr), build(real, expr)
    assert layout(ours) == layout(theirs)
    assert repr(ours).replace("ResidualV3", "Residual") == repr(theirs)
    x = np.random.default_rng(0).standard_normal(
        (4, 1, 28, 28) if "LeNet" in expr else (4, 3, 40, 36), "float32"
    )
    norms = [layer for layer in theirs.sublayers() if isinstance(layer, real.nn.BatchNorm2D)]
    assert [each._momentum for each in norms] == [
        each._momentum for each in ours.sublayers() if "_mean" in dir(each)
    ]
    for layer in norms:  # take the batch's statistics, or else the signal dies away
        layer._momentum = 0.0
    theirs(real.to_tensor(x))
    real.save(theirs.state_dict(), path := str(tmp_path / "model.pdparams"))
    assert ours.set_state_dict(minitensor.load(path)) == ([], [])
    ours.eval()
    theirs.eval()
    expected = theirs(real.to_tensor(x)).numpy()
    assert expected.std(0).mean() > 0.01
    np.testing.assert_allclose(
        ours(minitensor.to_tensor(x)).numpy(), expected, atol=2e-3 * abs(expected).max()
    )


@pytest.mark.parametrize(
    "name", [name for name in minitensor.vision.models.__all__ if "resne" in name and name != "resnet"]
)
def test_each_resnet_asks_for_paddles_blocks(name, monkeypatch):
    def asked(paddle):
        monkeypatch.setattr(paddle.vision.models.resnet, "ResNet", lambda *args, **options: (*args, options))
        block, *rest = getattr(paddle.vision.models, name)(num_classes=3)
        return block.__name__, rest

    assert asked(minitensor) == asked(real)


def test_the_trained_weights_are_paddles():
    modules = "resnet", "mobilenetv1", "mobilenetv2", "mobilenetv3", "vgg"
    tables = (importlib.import_module(f"paddle.vision.models.{name}").model_urls for name in modules)
    ours = {_weights.URL.format(name): md5 for name, md5 in _weights.CHECKSUMS.items()}
    assert ours == dict(source for table in tables for source in table.values())
