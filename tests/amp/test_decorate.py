import copy

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn
from minitensor.amp import auto_cast, decorate


def dtypes(layer):
    return {each.dtype for each in layer.state_dict().values()}


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("with_optimizers", [False, True])
def test_a_decorated_convolution_gives_float16(count, with_optimizers):
    models = [nn.Conv2D(3, 2, 3, bias_attr=False) for _ in range(count)]
    optimizers = [paddle.optimizer.Adam(parameters=model.parameters()) for model in models]
    given = (models, optimizers) if count == 2 else (models[0], optimizers[0])
    if with_optimizers:
        assert decorate(*given, level="O2") == given
    else:
        assert decorate(given[0], level="O2") is given[0]
    with auto_cast(level="O2"):
        assert {model(paddle.rand([2, 3, 8, 8])).dtype for model in models} == {paddle.float16}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_norms_stay_float32_and_the_rest_are_rounded_in_place(dtype):
    kept = nn.Sequential(nn.BatchNorm(2), nn.BatchNorm2D(2), nn.LayerNorm(2), nn.InstanceNorm1D(2))
    cast = nn.Sequential(nn.GroupNorm(1, 2), nn.Embedding(2, 2), nn.Linear(2, 2))
    cast.register_buffer("table", paddle.ones([1], "float64"))
    kept.register_buffer("count", paddle.ones([1], "int64"))
    weight = cast[2].weight
    decorate(nn.Sequential(kept, cast), level="O2", dtype=dtype)
    assert dtypes(kept) == {paddle.float32, paddle.int64}
    assert dtypes(cast) == {getattr(paddle, dtype)}
    assert cast[2].weight is weight


def test_o1_and_the_cpu_change_nothing():
    model = nn.Linear(2, 2)
    decorate(model, save_dtype="float64")
    with paddle.device.simulate("cpu"):
        decorate(model, level="O2")
    assert dtypes(model) == {paddle.float32}


def test_an_excluded_layer_covers_its_sublayers_and_a_class_does_not():
    inner, other = nn.Sequential(nn.Linear(2, 2)), nn.LayerList([nn.Linear(2, 2)])
    decorate(nn.Sequential(inner, other), level="O2", excluded_layers=[inner, nn.LayerList])
    assert (dtypes(inner), dtypes(other)) == ({paddle.float32}, {paddle.float16})


@pytest.mark.filterwarnings("ignore:.*no float32 master")
@pytest.mark.parametrize("master_weight", [None, True, False])
def test_masters_start_from_the_rounded_weights(master_weight):
    model = nn.Linear(1, 1, nn.initializer.Constant(1.0001), bias_attr=False)
    optimizer = paddle.optimizer.SGD(0.0, model.parameters(), multi_precision=master_weight is False)
    decorate(model, optimizer, "O2", master_weight=master_weight)
    model.weight.sum().backward()
    optimizer.step()
    masters = [each.item() for each in optimizer.state_dict().get("master_weights", {}).values()]
    assert masters == ([] if master_weight is False else [1.0])


def test_save_dtype_changes_the_state_dict_of_that_model_alone():
    first, model = nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2))
    decorate(model, level="O2", save_dtype="float64")
    assert dtypes(model) == dtypes(copy.deepcopy(model)) == {paddle.float64}
    assert model.state_dict()["0.weight"].name == model[0].weight.name
    assert nn.Sequential(first, model).state_dict()["0.weight"].dtype is paddle.float32
    with pytest.warns(paddle.UpstreamWarning, match="cast"):
        model.set_state_dict({key: value * 0 for key, value in model.state_dict().items()})
    assert (model[0].weight.dtype, model[0].weight.numpy().any()) == (paddle.float16, False)


@pytest.mark.parametrize(("master_grad", "expected"), [(False, np.inf), (True, 80000)])
def test_master_grad_accumulates_in_float32(master_grad, expected):
    model = decorate(nn.Linear(1, 1), level="O2", master_grad=master_grad)
    for _ in range(2):
        (model.bias * 40000).backward()
    assert model.bias.grad.item() == expected


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"level": "o2"}, ValueError),
        ({"dtype": paddle.float16}, ValueError),
        ({"save_dtype": "int8"}, ValueError),
        ({"optimizers": "adam"}, TypeError),
        ({"optimizers": [None]}, RuntimeError),
        ({"excluded_layers": (nn.Linear,)}, TypeError),
    ],
)
def test_a_bad_argument_leaves_the_model_as_it_was(options, error):
    model = nn.Linear(2, 2)
    with pytest.raises(error, match=next(iter(options))):
        decorate(model, **{"level": "O2", **options})
    assert dtypes(model) == {paddle.float32}
