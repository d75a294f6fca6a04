"""The named GPUs add as their tensor cores do, in every kind of product, and float32 follows its switches."""

import dataclasses
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import exact_units
import minitensor as paddle
from exact_units import CHIPS, hard_operands, same_bits
from minitensor import device, kernels, testing
from minitensor.nn import functional as F

# It tells a unit from an ordered sum at once, even in float16: each term keeps only 7 bits.
COARSE = device.Profile("coarse", kind="gpu", tensor_cores={"float16": (4, 6)}, composed_ops=())
LONG = 1 + 2.0**-10 + 2.0**-11 + 2.0**-12 + 2.0**-13  # it has bits that TF32 and HF32 lack
AS_TF32, AS_HF32 = 1 + 2.0**-10, 1 + 2.0**-9


def draw(*shape, dtype="float16", seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


@pytest.fixture(params=["rules", "kernels"])
def either_way(request, monkeypatch, always_kernels):
    monkeypatch.setattr(kernels, "ENABLED", request.param == "kernels")


@pytest.fixture
def coarse(monkeypatch, either_way):
    """The reference product of the chip that the test runs on."""
    monkeypatch.setitem(CHIPS, ("coarse", "float16"), (4, 6, -132))
    with device.simulate(COARSE):
        yield lambda a, b: exact_units.product("coarse", np.float16(a), np.float16(b))


@pytest.mark.parametrize(("chip", "dtype"), CHIPS)
def test_a_product_is_the_exact_model_rounded_once(chip, dtype, monkeypatch):
    monkeypatch.setattr(kernels, "ENABLED", False)
    paddle.set_flags({"FLAGS_cublas_allow_tf32": True})
    for name, (a, b) in hard_operands(np.dtype(dtype), 2, 45, 3).items():
        if name not in ("inf and NaN", "huge", "whole range"):
            with np.errstate(over="ignore"):
                expected = exact_units.product(chip, a, b).astype(dtype)
            assert same_bits(
                np.asarray(paddle.to_tensor(a, place=chip) @ paddle.to_tensor(b, place=chip)), expected
            )


@pytest.mark.parametrize(
    ("profile", "kept"), [("gpu", 0), ("v100", 0), ("a100", 2), ("l40s", 2), ("h100", 2.5)]
)
def test_each_generation_keeps_one_more_bit(profile, kept):
    x = paddle.to_tensor([[4096, 1, 1, 0.5, 0, 0, 0, 0]], "float16", profile)
    y = paddle.to_tensor([4096, 1, 1, 1, 0, 0, 0, 0], "float16", profile)
    x[0, 3], y[3], x[0, 4], y[4] = (0.5, 1, -4096, 4096) if profile != "v100" else (-4096, 4096, 0, 0)
    assert (x @ y).item() == kept


@pytest.mark.parametrize(
    "product",
    [
        paddle.matmul,
        F.linear,
        lambda x, w: paddle.addmm(paddle.zeros([1], "float16"), x, w),
        lambda x, w: paddle.bmm(x[None], w[None])[0],
        lambda x, w: paddle.einsum("mk,kn->mn", x, w),
        lambda x, w: F.conv2d(x[..., None, None], w.T[..., None, None]).reshape([9, 7]),
        lambda x, w: F.conv2d_transpose(x[..., None, None], w[..., None, None]).reshape([9, 7]),
    ],
)
def test_both_passes_use_the_unit(coarse, product):
    a, b, grad = draw(9, 12), draw(12, 7, seed=1), draw(9, 7, seed=2)
    x, w = (paddle.to_tensor(each, stop_gradient=False) for each in (a, b))
    (out := product(x, w)).backward(paddle.to_tensor(grad))
    for found, expected in (out, coarse(a, b)), (x.grad, coarse(grad, b.T)), (w.grad, coarse(a.T, grad)):
        np.testing.assert_array_equal(found.numpy(), expected.astype("float16"))


def test_a_depthwise_convolution_uses_it(coarse):
    x, weight = draw(1, 2, 9), draw(2, 1, 9, seed=1)
    out = F.conv1d(paddle.to_tensor(x), paddle.to_tensor(weight), groups=2)
    assert out.flatten().tolist() == [coarse(x[:, i], weight[i].T).item() for i in range(2)]


def test_attention_uses_it_in_both_passes(coarse):
    q, k, v, grad = (draw(8, 16, seed=seed) for seed in range(4))
    tensors = [paddle.to_tensor(each[None, :, None], stop_gradient=False) for each in (q, k, v)]
    (out := F.scaled_dot_product_attention(*tensors)).backward(paddle.to_tensor(grad[None, :, None]))
    scores = coarse(q, k.T) / 4
    powers = np.exp((scores - scores.max(1, keepdims=True)).astype(float)).astype("float32")
    sums = powers.sum(1, keepdims=True)
    weights, back = np.float32(np.float16(powers / sums)), coarse(grad, v.T)
    of_scores = weights * (back - (weights * back).sum(1, keepdims=True))
    expected = (
        coarse(powers, v) / sums,
        coarse(of_scores, k) / 4,
        coarse(of_scores.T, q) / 4,
        coarse(weights.T, grad),
    )
    for found, each in zip([out, *(x.grad for x in tensors)], expected, strict=True):
        np.testing.assert_array_equal(found.numpy()[0, :, 0], each.astype("float16"))


def test_a_recurrent_layer_uses_it_at_every_step(coarse):
    zeros = paddle.nn.initializer.Constant(0)
    layer = paddle.nn.SimpleRNN(8, 8, activation="relu", bias_ih_attr=zeros, bias_hh_attr=zeros)
    layer.to(dtype="float16")
    x, h = draw(3, 2, 8), np.zeros((3, 8))
    for step in range(2):
        h = np.maximum(
            coarse(x[:, step], layer.weight_ih_l0.numpy().T) + coarse(h, layer.weight_hh_l0.numpy().T), 0
        )
    np.testing.assert_array_equal(layer(paddle.to_tensor(x))[0].numpy()[:, 1], h.astype("float16"))


def matmul_and_conv():
    """What the two make of `LONG`, which must be the same in both passes."""
    found = []
    for function in paddle.matmul, F.conv2d:
        x, w = (paddle.full([1, 1, 1, 1], value, requires_grad=True) for value in (LONG, 1.0))
        (out := function(x, w)).backward()
        assert out.item() == w.grad.item()
        found.append(out.item())
    return found


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("profile", "short"),
    [
        *((name, LONG) for name in ("gpu", "cpu", "v100")),
        *((name, AS_TF32) for name in ("a100", "l40s", "h100")),
    ],
)
def test_paddles_flags_decide_about_tf32(profile, short, monkeypatch):
    names = ["FLAGS_cublas_allow_tf32", "FLAGS_cudnn_allow_tf32"]
    with testing.isolated(profile):
        assert (matmul_and_conv(), [*paddle.get_flags(names).values()]) == ([LONG, short], [False, True])
        paddle.set_flags(dict(zip(names, [True, False], strict=True)))
        assert (matmul_and_conv(), [*paddle.get_flags(names).values()]) == ([short, LONG], [True, False])
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
        assert matmul_and_conv() == [LONG, LONG]
    assert [*paddle.get_flags(names).values()] == [False, True]


def test_the_flags_can_come_from_the_environment():
    code = f"import minitensor as p; print((p.full([1, 1], {LONG}) @ p.ones([1, 1])).item())"
    environment = os.environ | {"MINITENSOR_DEVICE": "a100", "FLAGS_cublas_allow_tf32": "1"}
    assert float(subprocess.check_output([sys.executable, "-c", code], env=environment)) == AS_TF32


def test_a_bias_is_not_shortened():
    paddle.set_flags({"FLAGS_cublas_allow_tf32": True})
    with device.simulate("a100"):
        assert F.linear(paddle.zeros([1, 1]), paddle.ones([1, 1]), paddle.full([1], LONG)).item() == LONG


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("profile", ["ascend910b", "ascend910b-saturate"])
def test_the_910b_convolves_in_hf32(profile):
    step = 2.0**-11
    values = {1 + step: 1 + step, 1 + step / 2: 1, 1 + 3 * step / 2: 1 + 2 * step, -1e-39: 0, 2 - step / 4: 2}
    with device.simulate(profile):
        assert matmul_and_conv() == [LONG, AS_HF32]
        assert F.conv1d(paddle.to_tensor([[[*values]]]), paddle.ones([1, 1, 1])).tolist() == [
            [[*values.values()]]
        ]


def test_each_gpu_says_what_it_has():
    capabilities = {"gpu": (8, 0), "v100": (7, 0), "a100": (8, 0), "l40s": (8, 9), "h100": (9, 0)}
    for name, capability in capabilities.items():
        with device.simulate(name):
            assert (paddle.get_device(), device.cuda.get_device_capability()) == ("gpu:0", capability)
            assert paddle.amp.is_bfloat16_supported() == (name != "v100")
    with pytest.raises(TypeError, match=r"v100.*does not support bfloat16"):
        paddle.ones([1], "bfloat16", device="v100")


def test_a_script_that_asks_for_a_gpu_keeps_the_chosen_one_but_simulate_goes_by_name():
    with device.simulate("h100"):
        paddle.set_device("gpu:1")
        assert device.get_device_name() == "simulated h100"
        with device.simulate("gpu"):
            assert device.get_device_name() == "simulated gpu"


def test_a_profile_survives_copies_and_an_old_pickle_of_one_is_todays_chip():
    h100, npu = device.profiles()["h100"], device.profiles()["ascend910b"]
    assert pickle.loads(pickle.dumps(h100)) == dataclasses.replace(h100) == h100
    old = dataclasses.replace(npu)
    del vars(old)["short_float32"]
    assert pickle.loads(pickle.dumps(old)) == npu


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"tensor_cores": "a100"}, TypeError, "a dict such as"),
        ({"tensor_cores": {"float16": 8}}, TypeError, "a dict such as"),
        ({"tensor_cores": {"int8": (8, 24)}}, ValueError, "'bfloat16'"),
        ({"tensor_cores": {"float16": (3, 24)}}, ValueError, "a block of 1, 2, 4"),
        ({"tensor_cores": {"float16": (8, 53)}}, ValueError, "fraction bits"),
        ({"tensor_cores": {"tf32": (8, 24)}}, ValueError, "short_float32='tf32'"),
        ({"short_float32": "bf16"}, ValueError, "'hf32'"),
        ({"capability": "8.0"}, ValueError, "a pair"),
    ],
)
def test_a_bad_matrix_unit_is_refused(fields, error, words):
    with pytest.raises(error, match=words):
        device.Profile("chip", **fields)
