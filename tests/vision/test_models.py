"""The image classifiers' sizes, options and trained weights. Nothing here is downloaded."""

import hashlib

import pytest

import minitensor as paddle
from minitensor.vision import models
from minitensor.vision.models import _weights


# The counts are those of the networks' papers and of torchvision's manual.
@pytest.mark.parametrize(
    ("name", "count"),
    [
        *[("LeNet", 61610), ("resnet18", 11689512), ("resnext50_32x4d", 25028904), ("mobilenet_v1", 4231976)],
        *[("mobilenet_v2", 3504872), ("mobilenet_v3_small", 2542856), ("mobilenet_v3_large", 5483032)],
    ],
)
def test_the_number_of_weights(name, count):
    model = getattr(models, name)()
    assert sum(p.size for p in model.parameters() if not p.stop_gradient) == count


@pytest.mark.parametrize("name", ["mobilenet_v1", "mobilenet_v2", "mobilenet_v3_small"])
@pytest.mark.parametrize(("options", "axes"), [({}, 2), ({"num_classes": 0, "with_pool": False}, 4)])
def test_every_weight_gets_a_gradient_at_o2(name, options, axes):
    model = paddle.amp.decorate(getattr(models, name)(scale=0.25, **options), level="O2")
    with paddle.amp.auto_cast(level="O2"):
        out = model(paddle.randn([2, 3, 40, 40]))
    out.mean().backward()
    assert (out.ndim, out.dtype) == (axes, paddle.float16)
    assert all(p.grad is not None for p in model.parameters() if not p.stop_gradient)


def test_trained_weights_come_from_the_cache(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr("minitensor.utils.download.fetch", lambda *_: pytest.fail("a download"))
    trained, path = (
        models.mobilenet_v3_small(),
        tmp_path / ".cache/paddle/hapi/weights/mobilenet_v3_small_x1.0.pdparams",
    )
    paddle.save(trained.state_dict(), path)
    monkeypatch.setitem(_weights.CHECKSUMS, path.stem, hashlib.md5(path.read_bytes()).hexdigest())
    assert models.mobilenet_v3_small(True, 1).conv[0].weight.tolist() == trained.conv[0].weight.tolist()
    with pytest.warns(UserWarning, match="classifier.3.weight"):  # as in fine-tuning
        assert models.mobilenet_v3_small(True, num_classes=3).classifier[3].weight.shape == [1024, 3]
    with pytest.raises(ValueError, match=r"no trained weights for mobilenet_v3_small_x0\.5"):
        models.mobilenet_v3_small(True, 0.5)
