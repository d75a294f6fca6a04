"""The numbers that the fused optimizers produce."""

import math

import numpy as np
import pytest

import minitensor as paddle
from minitensor import kernels, nn
from minitensor import optimizer as optim

OPTIONS = {
    "SGD": {"lr": 0.1, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1},
    "Adam": {"lr": 0.1, "eps": 1e-4, "weight_decay": 0.1, "amsgrad": True},
    "AdamW": {"lr": 0.1, "eps": 1e-4},
    "AdamP": {"lr": 0.1, "eps": 1e-4, "weight_decay": 0.1, "delta": 1.0},
    "Adadelta": {"weight_decay": 0.1},
    "RMSprop": {"eps": 1e-4, "momentum": 0.5, "centered": True},
    "RMSpropTF": {"eps": 1e-4, "momentum": 0.5, "weight_decay": 0.1},
    "Lamb": {"lr": 0.1, "weight_decay": 0.1},
    "BertAdam": {"lr": 0.1, "warmup": 0.3, "t_total": 6},
}
SHAPES = [(3, 4), (5,), (), (2, 3, 4)]


def parameter(values, dtype="float32"):
    return nn.Parameter(paddle.to_tensor(np.asarray(values, "float32")).astype(dtype))


def fused(name, params, **options):
    return getattr(optim, f"NpuFused{name}")(params, **options)


def draws(steps=6):
    """First weights, and each step's gradients."""
    rng = np.random.default_rng(0)
    first, *grads = ([rng.normal(size=shape).astype("float32") for shape in SHAPES] for _ in range(steps + 1))
    return first, grads


def trained(name, options, weights, grads, dtype="float32"):
    params = [parameter(each, dtype) for each in weights]
    optimizer = fused(name, params, **options)
    for each in grads:
        for param, grad in zip(params, each, strict=True):
            param.grad = paddle.to_tensor(grad)
        optimizer.step()
    return [param.numpy() for param in params]


@pytest.mark.parametrize(
    ("name", "options", "sums"),
    [
        (
            "AdamP",
            {"lr": 2e-3, "eps": 1e-5, "weight_decay": 0.05},
            [14.8851, 65.7142, 14.8828, 65.75, 104.6152, 152.75],
        ),
        ("Lamb", {"lr": 0.01, "eps": 1e-5}, [13.4073, 62.6834, 13.4141, 62.625, 101.2584, 149.0]),
        (
            "BertAdam",
            {"lr": 0.01, "warmup": 0.1, "t_total": 20, "max_grad_norm": -1},
            [12.9824, 61.5372, 13.0234, 61.5625, 99.3051, 146.125],
        ),
        (
            "RMSpropTF",
            {"lr": 0.01, "eps": 1e-3, "weight_decay": 1e-5},
            [14.9797, 65.9111, 15.0, 66.0, 104.8588, 153.0],
        ),
    ],
)
def test_sums_recorded_from_torch_npu(name, options, sums):
    dtypes = ["float32", "float32", "float16", "float16", "float32", "float16"]
    params = [
        parameter(np.arange(3 * n).reshape(n, 3), dtype)
        for n, dtype in zip([2, 4, 2, 4, 5, 6], dtypes, strict=True)
    ]
    for param in params:
        param.grad = param.detach() / 100
    optimizer = fused(name, params, **options)
    for _ in range(10):
        optimizer.step()
    assert [param.sum().item() for param in params] == pytest.approx(sums, abs=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", OPTIONS)
def test_the_kernel_equals_the_numpy_rule(name, dtype, monkeypatch):
    fast = trained(name, OPTIONS[name], *draws(3), dtype)
    monkeypatch.setattr(kernels, "ENABLED", False)
    for ours, plain in zip(fast, trained(name, OPTIONS[name], *draws(3), dtype), strict=True):
        assert np.isfinite(ours).all()
        np.testing.assert_array_equal(ours, plain)


# ---- In float64, the optimizers that PyTorch does not have. Each updates one parameter in place.


def moments(state, g, b1=0.9, b2=0.999):
    state["m"] = b1 * state.get("m", 0) + (1 - b1) * g
    state["v"] = b2 * state.get("v", 0) + (1 - b2) * g * g
    return state["m"], state["v"]


def joint_norm(grads):
    return math.sqrt(sum(np.square(each, dtype="float64").sum() for each in grads))


def lamb(p, g, state, t, norm, lr, weight_decay=0, adam=False, use_global_grad_norm=False):
    m, v = moments(state, g / max(norm, 1) if use_global_grad_norm else g)
    u = m / (np.sqrt(v) + 1e-6) + weight_decay * p
    p -= lr * (1 if adam else min(joint_norm([p]), 10) / joint_norm([u])) * u


def bert_adam(p, g, state, t, norm, lr, warmup=-1, t_total=-1, schedule="warmup_linear", max_grad_norm=1):
    m, v = moments(state, g * min(max_grad_norm / norm, 1) if max_grad_norm > 0 else g)
    x = (t - 1) / t_total
    after = {"linear": max((x - 1) / (warmup - 1), 0), "constant": 1, "poly": max(1 - x, 0) ** 0.5}
    after["cosine"] = (1 + math.cos(math.pi * x)) / 2
    f = 1 if t_total == -1 else x / warmup if x < warmup else after[schedule.removeprefix("warmup_")]
    p -= lr * f * (m / (np.sqrt(v) + 1e-6) + 0.01 * p)


def rmsprop_tf(p, g, state, t, norm, lr, weight_decay, momentum=0, decoupled_decay=False, **flags):
    if decoupled_decay:
        p -= weight_decay * p
    else:
        g = g + weight_decay * p
    state["s"] = 0.9 * state.get("s", 1) + 0.1 * g * g
    state["c"] = 0.9 * state.get("c", 0) + 0.1 * g if flags.get("centered") else 0
    q = g / np.sqrt(state["s"] - state["c"] ** 2 + 1e-10)
    inside = flags.get("lr_in_momentum", True)
    state["b"] = momentum * state.get("b", 0) + (lr * q if inside else q)
    p -= state["b"] if inside else lr * state["b"]


def adamp(p, g, state, t, norm, lr, weight_decay, delta, nesterov=False):
    m, v = moments(state, g)
    u, k = (0.9 * m + 0.1 * g if nesterov else m) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8), 1
    for rows in (len(p), 1) if p.ndim > 1 else ():
        ps, gs, us = (each.reshape(rows, -1) for each in (p, g, u))
        cosines = [abs(a @ b) / (joint_norm([a]) * joint_norm([b])) for a, b in zip(ps, gs, strict=True)]
        if max(cosines) < delta / math.sqrt(ps.shape[1]):
            u, k = np.reshape([b - a * (a @ b) / (a @ a) for a, b in zip(ps, us, strict=True)], p.shape), 0.1
            break
    p *= 1 - lr * weight_decay * k
    p -= lr / (1 - 0.9**t) * u


REFERENCES = {"Lamb": lamb, "BertAdam": bert_adam, "RMSpropTF": rmsprop_tf, "AdamP": adamp}
CASES = [
    ("Lamb", {"weight_decay": 0.1}),
    ("Lamb", {"adam": True, "use_global_grad_norm": True}),
    ("BertAdam", {}),
    *(
        ("BertAdam", {"warmup": 0.3, "t_total": 4, "schedule": f"warmup_{shape}", "max_grad_norm": -1})
        for shape in ("linear", "constant", "poly", "cosine")
    ),
    ("RMSpropTF", {"weight_decay": 0.1, "momentum": 0.5, "centered": True}),
    ("RMSpropTF", {"weight_decay": 0.1, "momentum": 0.5, "decoupled_decay": True, "lr_in_momentum": False}),
    *(("AdamP", {"weight_decay": 0.1, "delta": delta, "nesterov": delta > 1}) for delta in (0.0, 0.9, 3.0)),
]


@pytest.mark.parametrize(("name", "options"), CASES)
def test_against_the_formula_in_float64(name, options):
    weights, grads = draws()
    weights[-1] *= 4  # a norm above Lamb's limit of 10
    expected, states = [each.astype("float64") for each in weights], [{} for _ in weights]
    for t, each in enumerate(grads, 1):
        for p, g, state in zip(expected, each, states, strict=True):
            REFERENCES[name](p, g.astype("float64"), state, t, joint_norm(each), lr=0.05, **options)
    for ours, exact in zip(trained(name, options | {"lr": 0.05}, weights, grads), expected, strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("name", ["SGD", "AdamW", "Lamb"])
def test_a_late_parameter_counts_its_own_steps(name):
    weights, grads = draws()
    params = [parameter(each) for each in weights]
    optimizer = fused(name, params, **OPTIONS[name])
    for t, each in enumerate(grads):
        for index, (param, grad) in enumerate(zip(params, each, strict=True)):
            param.grad = None if index == 1 and t < 3 else paddle.to_tensor(grad)
        optimizer.step()
    for index, param in enumerate(params):
        own = [[each[index]] for each in grads[3 if index == 1 else 0 :]]
        np.testing.assert_array_equal(param.numpy(), trained(name, OPTIONS[name], [weights[index]], own)[0])


@pytest.mark.parametrize(("profile", "expected"), [("ascend910a", 65504), ("ascend910b", math.inf)])
def test_an_overflowing_update_follows_the_device(profile, expected):
    with paddle.device.simulate(profile):
        params = [parameter([60000], "float16"), parameter([1], "float16")]
        params[0].grad, params[1].grad = paddle.to_tensor([-60000.0]), paddle.to_tensor([0.5])
        assert not paddle.device.get_float_status()
        fused("SGD", params, lr=1.0).step()
        assert [param.item() for param in params] == [expected, 0.5]
        assert paddle.device.get_float_status()


def test_an_epsilon_that_float16_cannot_hold_is_reported():
    with pytest.warns(paddle.UpstreamWarning, match="eps=1e-08 is 0 in float16"):
        assert trained("Adam", {}, [[1.0]], [[[0.0]]], "float16") == [1]
