"""Profiles, places and the float status."""

import dataclasses
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import minitensor as paddle
from minitensor import device


@pytest.fixture(autouse=True)
def _restore_the_device():
    with device.simulate("gpu"):
        yield


def overflow():
    return paddle.full([1], 60000, "float16") * 2


def test_npu_means_the_chip_that_was_chosen_last():
    assert paddle.set_device("npu:1") == paddle.CustomPlace("npu", 1)
    assert (paddle.get_device(), str(overflow().place), overflow().item()) == (
        "npu:1",
        "Place(npu:1)",
        np.inf,
    )
    paddle.set_device("ascend910a")
    paddle.set_device("npu:1")
    assert overflow().item() == 65504


def test_moving_keeps_every_bit():
    x = paddle.to_tensor([np.inf, 1.5], "float16")
    with device.simulate("ascend910a"):
        moved = x.npu().to("npu:1").cpu().npu(2)
        assert (moved.tolist(), str(moved.place)) == ([np.inf, 1.5], "Place(npu:2)")
        assert not any(device.get_float_status(f"npu:{i}") for i in range(3))


def test_a_cpu_input_follows_the_accelerator_and_two_accelerators_do_not_mix():
    x = paddle.ones([1])
    assert str((x.cpu() + x.npu()).place) == "Place(npu:0)"
    with pytest.raises(RuntimeError, match=r"same device.*npu:0.*npu:1"):
        x.npu(0) + x.npu(1)


def test_each_device_has_one_sticky_flag_that_all_threads_see():
    with device.simulate("ascend910b:1"):
        thread = threading.Thread(target=overflow)
        thread.start()
        thread.join()
        paddle.ones([1]) + 1
        assert [device.get_float_status(name) for name in (None, "npu:1", "npu:0")] == [True, True, False]
        device.clear_float_status("npu:1")
        assert not device.get_float_status()


def test_simulate_starts_clean_and_restores_everything():
    with device.simulate("ascend910b"):
        overflow()
        with pytest.raises(KeyError), device.simulate("ascend910b"):
            assert not device.get_float_status()
            paddle.set_device("ascend910a:3")
            paddle.npu.enable_deterministic_with_backward(paddle.ones([1]))
            raise KeyError
        assert (device.get_float_status(), device.is_deterministic()) == (True, False)
        assert (paddle.get_device(), overflow().item()) == ("npu:0", np.inf)


def test_get_device_of_a_tensor_is_its_index():
    x = paddle.ones([1])
    assert (paddle.get_device(x.cpu()), paddle.get_device(input=x.npu(3)), x.get_device()) == (-1, 3, 0)
    with pytest.raises(TypeError, match="Tensor or None"):
        paddle.get_device("gpu")


def test_a_new_chip_is_data(monkeypatch):
    monkeypatch.setattr(device._registry, "_profiles", device.profiles())  # a copy, which goes with the test
    chip = device.register(
        device.Profile("toy", kind="tpu", count=2, saturates=True, matmul_dtype="bfloat16")
    )
    assert device.profiles()["toy"] is chip
    with device.simulate("toy"):
        x = paddle.full([1, 1], 1.001)
        assert (paddle.get_device(), device.device_count(), (x @ x).item()) == ("tpu:0", 2, 1.0)
        assert (overflow().item(), device.get_float_status()) == (65504, True)
    with pytest.raises(ValueError, match="already"):
        device.register(dataclasses.replace(chip, saturates=False))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: paddle.set_device("ascend"), ValueError, "ascend910a"),
        (lambda: paddle.set_device("npu:8"), ValueError, "0 to 7"),
        (lambda: paddle.ones([1]).npu(-1), ValueError, "0 to 7"),
        (lambda: paddle.ones([1], "bfloat16").to("ascend910a"), TypeError, "float16, float32"),
        (lambda: paddle.ones([1]).to("ascend910a").astype("bfloat16"), TypeError, "float16, float32"),
        (device.get_float_status, RuntimeError, "ascend910"),
        (lambda: device.clear_float_status("cpu"), RuntimeError, "ascend910"),
        (lambda: device.Profile("x", matmul_dtype="int8"), ValueError, "bfloat16"),
    ],
)
def test_an_error_lists_what_is_valid(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_bfloat16_amp_warns_and_stays_off_where_there_is_none():
    with device.simulate("ascend910a"), pytest.warns(UserWarning, match="bfloat16"):
        assert not paddle.amp.is_bfloat16_supported()
        model = paddle.amp.decorate(paddle.nn.Linear(1, 1), level="O2", dtype="bfloat16")
        with paddle.amp.auto_cast(dtype="bfloat16"):
            assert model(paddle.ones([1])).dtype is paddle.float32


def test_the_environment_picks_the_starting_profile():
    code = "import minitensor as p; print(p.get_device(), (p.full([1], 6e4, 'float16') * 2).item())"
    environment = {**os.environ, "MINITENSOR_DEVICE": "ascend910a"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "npu:0 65504.0\n"
    )


def test_a_profile_that_could_have_no_effect_is_refused():
    with pytest.raises(ValueError, match="type of place"):
        device.register(device.Profile("npu"))
    with pytest.raises(ValueError, match="takes pairs"):
        device.Profile("chip", missing_kernels=["mean"])
    with pytest.raises(TypeError, match="by its name"):
        device.Profile("chip", varying_ops=[paddle.matmul])
    assert device.Profile("chip", matmul_dtype=paddle.float16).matmul_dtype == "float16"


@pytest.mark.parametrize(
    ("named", "found"), [("", True), ("gpu", False), ("cpu", False), ("ascend910a", True)]
)
def test_a_script_that_probes_for_an_npu_stays_on_the_device_that_was_named(named, found, monkeypatch):
    monkeypatch.setenv("MINITENSOR_DEVICE", named)
    with device.simulate(named or "gpu"):
        assert paddle.is_compiled_with_custom_device("npu") is found
        paddle.set_device("npu")
        assert "npu" in device.get_all_custom_device_type()
