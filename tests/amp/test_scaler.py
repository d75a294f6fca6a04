"""The scaler's protocol. Its scales and counts are in test_golden_scaler.py."""

import numpy as np
import pytest

import minitensor as paddle
from minitensor.amp import GradScaler, auto_cast


def weight_and_optimizer(dtype="float32"):
    weight = paddle.nn.Parameter(paddle.ones([1], dtype))
    return weight, paddle.optimizer.SGD(0.25, [weight], multi_precision=True)


def test_a_scaled_half_loss_is_float32_of_shape_one():
    scaled = GradScaler().scale(paddle.to_tensor(2.0, "float16"))
    assert (scaled.dtype, scaled.tolist()) == (paddle.float32, [131072.0])


@pytest.mark.parametrize(("scale", "survives"), [(1.0, False), (1024.0, True)])
def test_scaling_saves_a_gradient_that_float16_would_flush(scale, survives):
    (weight, optimizer), scaler = weight_and_optimizer(), GradScaler(init_loss_scaling=scale)
    scaler.scale(weight.astype("float16").astype("float32") * 2.0**-26).backward()
    scaler.unscale_(optimizer)
    assert weight.grad.item() == (2.0**-26 if survives else 0)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_graph_that_saved_a_gradient_notices_that_it_was_unscaled(dtype):
    (weight, optimizer), scaler = weight_and_optimizer(dtype), GradScaler(init_loss_scaling=8.0)
    scaler.scale(weight).backward()
    factor = paddle.to_tensor([1.0], dtype, stop_gradient=False)
    product = factor * weight.grad
    assert paddle.grad(product, factor, retain_graph=True)[0].item() == 8
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match=r"in.?place"):  # or it would give 1, where 8 is right
        product.backward()


def test_an_overflow_skips_the_step_and_says_so(capsys):
    (weight, optimizer), scaler = weight_and_optimizer("float16"), GradScaler()
    scaler.scale(weight).backward()
    scaler.step(optimizer)
    scaler.update()
    assert (weight.item(), bool(scaler._found_inf), scaler._scale.tolist()) == (1, True, [32768])
    assert (
        capsys.readouterr().out == "Found inf or nan, current scale is: 65536.0, decrease to: 65536.0*0.5\n"
    )


def test_each_optimizer_has_its_own_verdict():
    (a, first), (b, second), scaler = weight_and_optimizer(), weight_and_optimizer(), GradScaler()
    scaler.scale(a * np.inf).backward()
    scaler.scale(b).backward()
    scaler.unscale_(first)
    scaler.unscale_(second)
    scaler.step(first)
    scaler.step(second)
    scaler.update()
    assert (a.item(), b.item(), scaler._scale.item()) == (1, 0.75, 32768)


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ("step step", r"step\(\) has already"),
        ("step unscale_", "after step"),
        ("unscale_ unscale_", "on this optimizer"),
    ],
)
def test_calls_out_of_order(calls, words):
    (weight, optimizer), scaler = weight_and_optimizer(), GradScaler()
    scaler.scale(weight).backward()
    first, second = (getattr(scaler, name) for name in calls.split())
    first(optimizer)
    with pytest.raises(RuntimeError, match=words):
        second(optimizer)


def test_minimize_unscales_steps_and_updates():
    (weight, optimizer), scaler = weight_and_optimizer(), GradScaler(incr_every_n_steps=1)
    scaled = scaler.scale(weight)
    scaled.backward()
    ops, [(param, grad)] = scaler.minimize(optimizer, scaled)
    assert (ops, param.item(), grad.item(), scaler._scale.item()) == ([], 0.75, 1, 131072)


def test_it_switches_itself_off_after_bfloat16():
    scaler, loss = GradScaler(), paddle.ones([])
    with auto_cast(dtype="bfloat16"), pytest.warns(UserWarning, match="bfloat16"):
        assert scaler.scale(loss) is loss
    assert (scaler.is_enable(), scaler.state_dict()) == (False, {})


def test_on_the_cpu_it_just_steps():
    with paddle.device.simulate("cpu"), pytest.warns(UserWarning, match="disabled"):
        (weight, optimizer), scaler = weight_and_optimizer(), GradScaler()
    scaler.scale(weight).backward()
    scaler.step(optimizer)
    scaler.update()
    assert weight.item() == 0.75


def test_a_collapsing_scale_warns():
    (weight, optimizer), scaler = weight_and_optimizer(), GradScaler(init_loss_scaling=1.0)
    scaler.scale(weight * np.nan).backward()
    scaler.step(optimizer)
    with pytest.warns(UserWarning, match="below 1"):
        scaler.update()


@pytest.mark.parametrize(
    ("name", "value", "bad"),
    [
        ("init_loss_scaling", 8.0, 0.0),
        ("incr_ratio", 3.0, 1.0),
        ("decr_ratio", 0.25, 1.0),
        ("incr_every_n_steps", 7, 0),
        ("decr_every_n_nan_or_inf", 3, 0),
    ],
)
def test_accessors(name, value, bad):
    scaler = GradScaler()
    getattr(scaler, f"set_{name}")(value)
    with pytest.raises((AssertionError, ValueError)):
        getattr(scaler, f"set_{name}")(bad)
    assert getattr(scaler, f"get_{name}")() == value == scaler.state_dict().get(name, scaler._scale.item())


@pytest.mark.parametrize(("state", "error"), [({}, RuntimeError), ({"scale": np.ones(1)}, KeyError)])
def test_a_bad_state_dict_changes_nothing(state, error):
    scaler = GradScaler()
    with pytest.raises(error):
        scaler.load_state_dict(state)
    assert scaler._scale.item() == 65536


# ---------------------------------------------------------------- by the float status


@pytest.fixture(params=["ascend910a", "ascend910b-saturate"])
def saturating(request):
    with paddle.device.simulate(request.param):
        yield


def overflow():
    paddle.full([1], 60000, "float16") * 2


def test_the_flag_skips_a_step_whose_gradients_look_fine(saturating):
    (weight, optimizer), scaler = weight_and_optimizer("float16"), GradScaler()
    scaler.scale(weight).backward()
    assert weight.grad.item() == 65504
    scaler.step(optimizer)
    scaler.update()
    assert (weight.item(), scaler._scale.item()) == (1, 32768)


@pytest.mark.parametrize(("overflow_before_batch", "skipped"), [(0, False), (1, True), (2, True)])
@pytest.mark.parametrize("dynamic", [True, False])
def test_only_the_first_scale_of_an_iteration_clears_it(saturating, overflow_before_batch, skipped, dynamic):
    (weight, optimizer), scaler = weight_and_optimizer(), GradScaler(use_dynamic_loss_scaling=dynamic)
    for iteration in range(2):
        for batch in range(3):
            if (iteration, batch) == (0, overflow_before_batch):
                overflow()
            scaler.scale(weight).backward()
        scaler.step(optimizer)
        if dynamic:
            scaler.update()
        optimizer.clear_grad()
    assert weight.item() == 1 - 0.75 * (1 if skipped else 2)


def test_once_seen_it_skips_every_optimizer_stepped_until_update(saturating):
    weights, optimizers = zip(*(weight_and_optimizer() for _ in range(3)), strict=True)
    scaler = GradScaler()
    scaler.scale(sum(weights)).backward()
    scaler.step(optimizers[0])
    scaler.unscale_(optimizers[1])
    overflow()
    scaler.step(optimizers[2])
    paddle.device.clear_float_status()
    scaler.step(optimizers[1])
    scaler.update()
    assert ([weight.item() for weight in weights], scaler._scale.item()) == ([0.75, 1, 1], 32768)


def test_a_device_that_gives_inf_goes_by_the_values():
    with paddle.device.simulate("ascend910b"):
        (weight, optimizer), scaler = weight_and_optimizer(), GradScaler()
        scaler.scale(weight).backward()
        overflow()
        scaler.step(optimizer)
        assert (paddle.device.get_float_status(), weight.item()) == (True, 0.75)
