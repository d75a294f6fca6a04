"""Optimizers, beyond the recordings in test_golden_optimizers.py."""

import copy

import numpy as np
import pytest

import minitensor as paddle
from minitensor import kernels, nn
from minitensor import optimizer as optim
from minitensor.regularizer import L1Decay, L2Decay

pytestmark = pytest.mark.filterwarnings("ignore:.*no float32 master")

BUILDERS = {
    "sgd": lambda params: optim.SGD(0.1, params, weight_decay=0.1),
    "sgd_l1": lambda params: optim.SGD(0.1, params, weight_decay=L1Decay(0.1)),
    "momentum": lambda params: optim.Momentum(0.1, 0.9, params, use_nesterov=True, weight_decay=0.1),
    "adam": lambda params: optim.Adam(0.1, parameters=params, weight_decay=0.1, amsgrad=True),
    "adamw": lambda params: optim.AdamW(0.1, parameters=params),
    "lamb": lambda params: optim.Lamb(0.1, parameters=params),
    "rmsprop": lambda params: optim.RMSProp(0.1, momentum=0.5, centered=True, parameters=params),
    "adagrad": lambda params: optim.Adagrad(0.1, parameters=params),
    "adadelta": lambda params: optim.Adadelta(0.1, parameters=params),
}


def parameter(values, dtype="float32"):
    return nn.Parameter(paddle.to_tensor(np.asarray(values, "float32")).astype(dtype))


def step(optimizer, *pairs):
    for param, grad in pairs:
        param.grad = paddle.to_tensor(np.asarray(grad, "float32"))
    optimizer.step()


def trained(build, dtype, master, shape):
    rng = np.random.default_rng(0)
    param = parameter(rng.normal(size=shape), dtype)
    optimizer = build([param])
    optimizer._multi_precision = master
    for _ in range(3):
        step(optimizer, (param, rng.normal(size=shape)))
    state = optimizer.state_dict()
    return [each.numpy() for each in (param, *state.pop("master_weights", {}).values(), *state.values())]


KERNEL_CASES = [(name, "float16", True, (3, 101)) for name in BUILDERS] + [
    ("adamw", "float16", True, (300_001,)),
    ("adamw", "bfloat16", True, (77,)),
    ("adam", "float32", False, ()),
    ("adam", "float64", False, (77,)),
    ("momentum", "float16", False, (77,)),
    ("sgd", "bfloat16", False, (0,)),
]


@pytest.mark.parametrize(("name", "dtype", "master", "shape"), KERNEL_CASES)
def test_the_kernel_equals_its_numpy_rule(name, dtype, master, shape, monkeypatch, always_kernels):
    fast = trained(BUILDERS[name], dtype, master, shape)
    monkeypatch.setattr(kernels, "ENABLED", False)
    for ours, rule in zip(fast, trained(BUILDERS[name], dtype, master, shape), strict=True):
        np.testing.assert_array_equal(ours, rule, strict=True)


def rmsprop(w, g, s):
    s["square"], s["mean"] = 0.95 * s["square"] + 0.05 * g * g, 0.95 * s["mean"] + 0.05 * g
    s["v"] = 0.5 * s["v"] + 0.1 * g / np.sqrt(s["square"] - s["mean"] ** 2 + 1e-6)
    return w - s["v"]


def adagrad(w, g, s):
    s["square"] += g * g
    return w - 0.1 * g / (np.sqrt(s["square"]) + 1e-6)


def adadelta(w, g, s):
    s["square"] = 0.95 * s["square"] + 0.05 * g * g
    delta = g * np.sqrt((s["v"] + 1e-6) / (s["square"] + 1e-6))
    s["v"] = 0.95 * s["v"] + 0.05 * delta**2
    return w - 0.1 * delta


@pytest.mark.parametrize("formula", [rmsprop, adagrad, adadelta])
def test_the_published_formula_in_float64(formula, monkeypatch):
    monkeypatch.setattr(kernels, "ENABLED", False)
    w, state = np.array([1.0, -2.0]), dict.fromkeys(["square", "mean", "v"], 0.0)
    param = parameter(w)
    optimizer = BUILDERS[formula.__name__]([param])
    for g in np.array([[0.5, -1], [2, 0.25], [-1, 4]]):
        step(optimizer, (param, g))
        w = formula(w, g, state)
    np.testing.assert_allclose(param.numpy(), w, rtol=1e-5)


@pytest.mark.parametrize(("master", "expected"), [(False, 1.0), (True, 0.99)])
def test_small_updates_add_up_only_in_a_master(master, expected):
    param = parameter([1.0], "float16")
    optimizer = optim.SGD(1e-4, [param], multi_precision=master)
    for _ in range(100):
        step(optimizer, (param, [1.0]))
    assert param.item() == np.float16(expected)


def test_a_half_parameter_without_a_master_warns():
    param = parameter([1.0], "float16")
    with pytest.warns(UserWarning, match="multi_precision"):
        step(optim.SGD(0.1, [param]), (param, [1.0]))


def test_that_warning_names_only_an_argument_that_exists():
    param = parameter([1.0], "float16")
    with pytest.warns(UserWarning, match=r"to amp\.decorate\.$"):
        step(optim.RMSProp(0.1, parameters=[param]), (param, [1.0]))


def test_the_master_follows_what_is_written_to_the_parameter():
    param = parameter([1.0, 1.0], "float16")
    optimizer = optim.SGD(1e-4, [param], multi_precision=True)
    step(optimizer, (param, [1.0, 1.0]))
    param.set_value(np.array([5.0, 1.0], "float16"))
    step(optimizer, (param, [0.0, 0.0]))
    assert optimizer.state_dict()["master_weights"][param.name].tolist() == [5.0, np.float32(0.9999)]


def test_groups_scale_the_rate_and_choose_their_own_decay_and_clipping():
    a, b, c = (parameter([1.0]) for _ in range(3))
    groups = [
        {"params": [a]},
        {"params": b, "learning_rate": 0.5, "weight_decay": 0.0},
        {"params": (c,), "weight_decay": None, "grad_clip": nn.ClipGradByValue(0.5)},
    ]
    step(optim.SGD(0.25, groups, weight_decay=1.0), (a, [2.0]), (b, [2.0]), (c, [2.0]))
    assert [a.item(), b.item(), c.item()] == [0.25, 0.75, 0.625]  # None stands for the optimizer's decay


def test_a_parameters_own_rate_and_regularizer_win():
    attr = paddle.ParamAttr(
        initializer=nn.initializer.Constant(1), learning_rate=2.0, regularizer=L2Decay(0.5)
    )
    param = paddle.create_parameter([1], "float32", attr=attr)
    step(optim.SGD(0.125, [param], weight_decay=9.0), (param, [1.0]))
    assert param.item() == 1 - 0.25 * 1.5


def test_frozen_and_unused_parameters_stay_and_a_shared_one_moves_once():
    frozen, unused, shared = (parameter([1.0]) for _ in range(3))
    frozen.stop_gradient = True
    with pytest.warns(paddle.UpstreamWarning, match="twice"):
        step(optim.SGD(0.5, [frozen, unused, shared, shared]), (frozen, [1.0]), (shared, [1.0]))
    assert [frozen.item(), unused.item(), shared.item()] == [1.0, 1.0, 0.5]


def test_a_transposed_parameter_is_updated_in_place():
    param = parameter(np.zeros((3, 2)))
    param.data = paddle.arange(6.0).reshape([2, 3]).T
    step(optim.Momentum(1.0, 0.5, [param]), (param, [[0, 3], [1, 4], [2, 5]]))
    assert not param.numpy().any()


def test_backward_refuses_a_weight_that_a_step_has_changed():
    param = parameter([2.0])
    loss = (param * param).sum()
    step(optim.SGD(0.1, [param]), (param, [1.0]))
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


def test_clear_grad_zeroes_and_zero_grad_drops():
    param = parameter([1.0])
    optimizer = optim.SGD(0.1, [param])
    step(optimizer, (param, [1.0]))
    optimizer.clear_grad()
    assert param.grad.tolist() == [0.0]
    optimizer.zero_grad()
    assert param.grad is None


def stepped_adam(rate=0.1):
    layer = nn.Linear(2, 2)
    optimizer = optim.Adam(rate, parameters=layer.parameters())
    layer(paddle.ones([2])).sum().backward()
    optimizer.step()
    return optimizer


def test_a_checkpoint_under_other_names_is_refused():
    with pytest.raises(AssertionError, match=r"unique_name\.guard"):
        stepped_adam().set_state_dict(stepped_adam().state_dict())


def test_a_failed_load_changes_nothing_and_a_good_one_copies():
    optimizer = stepped_adam()
    before = copy.deepcopy(optimizer.state_dict())
    doubled = {key: value * 2 for key, value in before.items()}
    with pytest.raises(ValueError, match=list(before)[-1]):
        optimizer.set_state_dict(doubled | {list(before)[-1]: paddle.ones([7])})
    assert all(paddle.equal_all(value, before[key]) for key, value in optimizer.state_dict().items())
    optimizer.set_state_dict(before)
    optimizer.step()
    assert all(paddle.equal_all(value * 2, doubled[key]) for key, value in before.items())


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda p: optim.SGD(0.1), AttributeError, r"model\.parameters"),
        (lambda p: optim.SGD(0.1, p), TypeError, "list of Tensors"),
        (lambda p: optim.SGD([p]), AttributeError, "parameters"),
        (lambda p: optim.SGD(0.1, []), ValueError, "empty"),
        (lambda p: optim.SGD("0.1", [p]), TypeError, "learning_rate"),
        (lambda p: optim.SGD(0.1, [p, 3]), TypeError, "Tensor, got int"),
        (lambda p: optim.SGD(0.1, [p], grad_clip=1.0), TypeError, "grad_clip"),
        (lambda p: optim.SGD(0.1, [{"params": [p]}, {"params": [p]}]), ValueError, "more than one"),
        (lambda p: optim.Adam(beta1=1.0, parameters=[p]), ValueError, "beta1"),
        (lambda p: optim.AdamW(parameters=[p], weight_decay=L2Decay(0.1)), TypeError, "float"),
        (lambda p: optim.SGD(optim.lr.StepDecay(0.1, 1), [p]).set_lr(0.1), RuntimeError, "LRScheduler"),
    ],
)
def test_bad_arguments(build, error, words):
    with pytest.raises(error, match=words):
        build(parameter([1.0]))


def test_a_misspelt_group_option_warns():
    with pytest.warns(UserWarning, match="'lr' has no effect"):
        optim.SGD(0.1, [{"params": [parameter([1.0])], "lr": 0.5}])


@pytest.mark.parametrize("kind", [paddle.optimizer.Adam, paddle.optimizer.AdamW])
@pytest.mark.parametrize(("sparse", "lazy"), [(True, True), (True, False), (False, True)])
def test_lazy_mode_warns_only_where_paddle_would_skip_rows(kind, sparse, lazy, recwarn):
    table = paddle.nn.Embedding(4, 2, sparse=sparse)
    table(paddle.to_tensor([1])).sum().backward()
    kind(parameters=table.parameters(), lazy_mode=lazy).step()
    assert [each.category for each in recwarn] == [paddle.UpstreamWarning] * (sparse and lazy)
