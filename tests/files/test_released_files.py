"""What each release saved opens, and goes on as it did in the process that saved it, bit for bit."""

import json
import pickle

import pytest

import minitensor as paddle
from minitensor.testing import isolated
from released import RELEASES
from sample_runs import Run, as_lists


def name_of(path):
    return f"{path.parent.name}/{path.name}"


def files(*patterns):
    found = [file for folder in RELEASES for pattern in patterns for file in sorted(folder.glob(pattern))]
    assert found
    return pytest.mark.parametrize("file", found, ids=name_of)


def expected(file):
    return json.loads(file.with_name("paddle.json").read_text())[file.stem]


@files("*.pdparams", "*.safetensors")
def test_training_resumes(file):
    with isolated("gpu", seed=1):
        run = Run(file.stem)
        run.load(file)
        assert run.train() == expected(file)


@files("*.mtjit")
def test_a_saved_model_runs(file):
    inputs = [
        paddle.to_tensor(items, dtype).reshape(shape) for dtype, shape, items in expected(file)["inputs"]
    ]
    assert as_lists(paddle.jit.load(file.with_suffix(""))(*inputs)) == expected(file)["results"]


@files("tensor.pickle")
def test_a_pickled_tensor(file):
    x = pickle.loads(file.read_bytes())
    assert (type(x), x.dtype, x.stop_gradient) == (paddle.Tensor, paddle.bfloat16, True)
    assert x.place.is_gpu_place() and (x + paddle.ones_like(x)).tolist() == [[2.5, -1]]
    assert x.scale_(2.0).tolist() == [[3, -4]]


@files("parameter.pickle")
def test_a_pickled_parameter(file):
    weight = pickle.loads(file.read_bytes())
    assert (type(weight), weight.name, weight.grad.tolist()) == (paddle.nn.Parameter, "weight", [3, 3])
    (weight * weight).sum().backward()
    paddle.optimizer.SGD(0.5, [weight]).step()
    assert weight.tolist() == [1 - 5 / 2, 2 - 7 / 2]


@files("dtype.pickle")
def test_a_pickled_dtype(file):
    assert pickle.loads(file.read_bytes()) is paddle.float16
