"""A block restores its own setting and no other, whatever the order of entering and leaving."""

import contextlib
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minitensor as paddle
from minitensor import kernels
from minitensor.device import deterministic, is_deterministic, simulate
from minitensor.utils import unique_name

BLOCKS = [  # how to make it, its setting, and the value inside it
    (paddle.no_grad, "grad", False),
    (paddle.enable_grad, "grad", True),
    (lambda: paddle.set_grad_enabled(False), "grad", False),
    (paddle.amp.auto_cast, "autocast", True),
    (lambda: paddle.amp.auto_cast(False), "autocast", False),
    (deterministic, "deterministic", True),
    (lambda: deterministic(False), "deterministic", False),
    (lambda: simulate("ascend910a:1"), "device", "npu:1"),
    (lambda: simulate("gpu:2"), "device", "gpu:2"),
    (lambda: unique_name.guard("a"), "names", "a"),
    (lambda: unique_name.guard("b"), "names", "b"),
]


def state():
    return {
        "grad": paddle.is_grad_enabled(),
        "autocast": paddle.amp.is_autocast_enabled(),
        "deterministic": is_deterministic(),
        "device": paddle.get_device(),
        "names": unique_name.generate("").partition("_")[0],
    }


def inside(block):
    with block:
        yield


@settings(max_examples=200)
@given(st.lists(st.sampled_from(BLOCKS) | st.integers(0, 9), max_size=14))
def test_each_setting_is_that_of_its_latest_open_block(moves):
    start, suspended = state(), []
    for move in [*moves, *[0] * len(moves)]:
        if not isinstance(move, int):
            suspended.append((generator := inside(move[0]()), *move[1:]))
            next(generator)
        elif suspended:
            suspended.pop(move % len(suspended))[0].close()
        assert state() == start | {setting: value for _, setting, value in suspended}


def test_a_plain_call_outlasts_the_blocks_of_other_settings():
    with paddle.amp.auto_cast():
        paddle.set_grad_enabled(False)
    assert not paddle.is_grad_enabled()
    with paddle.enable_grad():
        with paddle.amp.auto_cast():
            paddle.set_grad_enabled(False)
        assert not paddle.is_grad_enabled()
        paddle.set_grad_enabled(True)
    assert not paddle.is_grad_enabled()


def in_a_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start(), thread.join()
    return results[0]


def test_a_generator_from_another_thread_closes_none_of_this_ones_blocks():
    generator = inside(paddle.enable_grad())
    in_a_thread(lambda: next(generator))
    with paddle.no_grad():
        generator.close()
        assert not paddle.is_grad_enabled()
    assert paddle.is_grad_enabled()


def test_two_threads_keep_their_own_chips_and_flags():
    entered, go_on, seen = threading.Event(), threading.Event(), []

    def work():
        with simulate("ascend910a"):
            paddle.full([1], 6e4, "float16") * 2
            entered.set(), go_on.wait()
            seen.append((paddle.ones([1])._device.profile.name, paddle.device.get_float_status()))

    (thread := threading.Thread(target=work)).start()
    entered.wait()
    with simulate("ascend910b"):
        go_on.set(), thread.join()
        assert not paddle.device.get_float_status("ascend910a")
        assert in_a_thread(paddle.get_device) == paddle.get_device() == "npu:0"
    assert seen == [("ascend910a", True)] and paddle.get_device() == "gpu:0"


def test_a_decorated_generator_cleans_up_inside_its_block():
    seen = []

    @paddle.no_grad()
    def batches():
        try:
            yield
        except KeyError:
            seen.append(paddle.is_grad_enabled())
            yield
        finally:
            seen.append(paddle.is_grad_enabled())

    next(generator := batches()), generator.throw(KeyError()), generator.close()
    assert seen == [False, False] and paddle.is_grad_enabled()


@pytest.mark.parametrize(
    "make", [paddle.no_grad, paddle.amp.auto_cast, deterministic, lambda: simulate("npu")]
)
def test_ctrl_c_at_any_call_or_return_leaves_the_settings_as_they_were(make, monkeypatch):
    monkeypatch.setattr(kernels, "ENABLED", False)  # numba's compiler would not survive this
    x, start = paddle.to_tensor([1.0], stop_gradient=False), state()

    def step():
        loss = x.tanh()
        with make():
            loss.backward()

    step()
    for moment in range(10_000):
        countdown = iter(range(moment))

        def interrupt(frame, event, argument, countdown=countdown):
            if event in ("call", "c_return") and next(countdown, None) is None:  # as a signal would
                raise KeyboardInterrupt

        with contextlib.suppress(KeyboardInterrupt):
            sys.setprofile(interrupt)
            step()
            sys.setprofile(None)
            break
        assert state() == start, moment
    assert moment > 100
