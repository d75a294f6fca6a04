"""Running code as if in a process of its own."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from minitensor._common.adapters import ADAPTERS
from minitensor._tensor.dtypes import get_default_dtype, set_default_dtype
from minitensor._tensor.names import guard
from minitensor.amp.policy import last_dtype
from minitensor.core import random as engine_random
from minitensor.core.mode import fresh_mode
from minitensor.device import DeviceLike, block, chosen_switches, deterministic, simulate
from minitensor.distributed import fleet
from minitensor.vision import get_image_backend, set_image_backend

from ._arguments import check_count


def random_states() -> dict[str, Any]:
    return {
        "paddle": engine_random.get_state(),
        "NumPy": np.random.get_state(),
        "Python": random.getstate(),
    }


def set_random_states(states: dict[str, Any]) -> None:
    engine_random.set_state(states["paddle"])
    np.random.set_state(states["NumPy"])
    random.setstate(states["Python"])


def _reset_dialects() -> None:
    for adapter in ADAPTERS:  # the block itself may have imported one
        adapter.reset()


@block
def isolated(profile: DeviceLike = None, *, seed: int = 0) -> Iterator[None]:
    """Give a `with` block or decorated function a fresh start, so that tests cannot affect each other.

    Inside, the float status is clear, `auto_cast` and deterministic mode are off, the default dtype is
    float32, the switches for TF32 and HF32 have their defaults, parameter names count from 0, and fleet and
    APEX are not initialized. All is put back afterwards.

    Args:
        profile: The device to run on, as for `device.simulate`. By default it stays the current one.
        seed: Starts the random numbers of minitensor, NumPy and Python, and the varying order of sums.

    >>> from minitensor import testing
    >>> @testing.isolated("ascend910b", seed=1)
    ... def draw():
    ...     return paddle.get_device(), paddle.rand([3]).tolist()
    >>> draw() == draw(), draw()[0], paddle.get_device()
    (True, 'npu:0', 'gpu:0')
    """
    check_count("isolated", "seed", seed, 0)
    with contextlib.ExitStack() as stack:
        stack.callback(set_random_states, random_states())
        stack.callback(set_default_dtype, get_default_dtype())
        stack.callback(set_image_backend, get_image_backend())
        stack.callback(last_dtype.reset, last_dtype.set("float16"))
        for context in simulate(profile, order_seed=seed), deterministic(False), guard(), fresh_mode():
            stack.enter_context(context)
        stack.enter_context(chosen_switches.covered({}))
        stack.enter_context(fleet.uninitialized())
        for adapter in ADAPTERS:
            stack.callback(adapter.set_aside())
        stack.callback(_reset_dialects)
        set_default_dtype("float32")
        set_image_backend("pil")
        random.seed(seed)
        np.random.seed(seed)
        engine_random.seed(seed)
        yield
