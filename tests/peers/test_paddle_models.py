"""Paddle's own ResNet and MobileNet sources, unchanged, under `minitensor run` and in real Paddle."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

paddle = pytest.importorskip("paddle")

import paddle_models  # noqa: E402

SOURCES = Path(paddle.vision.models.__file__).parent
MODELS = {
    "resnet18": ("resnet", {}),
    "mobilenet_v1": ("mobilenetv1", {"scale": 0.5}),
    "mobilenet_v2": ("mobilenetv2", {"scale": 0.5}),
    "mobilenet_v3_small": ("mobilenetv3", {}),
}
# What is left in float64 comes from Paddle's float32 attributes.
TOLERANCES = {
    "float32": {"logits": 5e-6, "statistics": 5e-6, "gradients": 3e-5},
    "float64": {"logits": 1e-5, "statistics": 1e-5, "gradients": 1e-5},
}


@pytest.fixture(scope="module", params=TOLERANCES)
def runs(request, tmp_path_factory):
    """For each model, what Paddle gave and what minitensor gave from the same weights; and the dtype."""
    dtype, folder, expected = request.param, tmp_path_factory.mktemp("cases"), {}
    images, labels = np.random.default_rng(0).standard_normal((4, 3, 64, 64)).astype(dtype), np.arange(4)
    paddle.set_default_dtype(dtype)
    try:
        for name, (file, options) in MODELS.items():
            paddle.seed(0)
            options = options | {"num_classes": 10}
            model = paddle_models.comparable(getattr(paddle.vision.models, name)(**options))
            paddle.save(model.state_dict(), str(folder / f"{name}.pdparams"))
            (folder / f"{name}.case").write_bytes(pickle.dumps((file, name, options, images, labels)))
            expected[name] = paddle_models.one_step(model, images, labels)
    finally:
        paddle.set_default_dtype("float32")
    command = [sys.executable, "-m", "minitensor", "run", paddle_models.__file__, SOURCES, folder]
    subprocess.run(command, check=True, timeout=600)
    found = {name: pickle.loads((folder / f"{name}.result").read_bytes()) for name in MODELS}
    return expected, found, dtype


@pytest.mark.parametrize("part", ["logits", "gradients", "statistics"])
@pytest.mark.parametrize("name", MODELS)
def test_the_same_source_gives_the_same(runs, name, part):
    expected, found, dtype = runs
    theirs, ours = expected[name][part], found[name][part]
    assert found[name]["engine"] == "minitensor" and theirs and list(ours) == list(theirs)
    typical = np.median([np.linalg.norm(each) for each in theirs.values()])
    for key, values in theirs.items():
        assert (ours[key].shape, ours[key].dtype) == (values.shape, values.dtype), key
        size = np.linalg.norm(values)
        # Some are zero but for rounding, such as the gradient of a bias that the next BatchNorm cancels.
        if part != "logits" and size < 1e-3 * typical:
            size = typical if dtype == "float32" else 1e-3 * typical
        assert np.linalg.norm(ours[key] - values) / size <= TOLERANCES[dtype][part], key
