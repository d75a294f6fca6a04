"""The environment variables that decide which devices a script sees, and how an NPU overflows.

As upstream, they are read when a kind of device is first used, so a script may set them after its imports.
"""

import itertools
import os
import re
from collections.abc import Callable, Mapping

VISIBLE = {"gpu": "CUDA_VISIBLE_DEVICES", "npu": "ASCEND_RT_VISIBLE_DEVICES"}
FLOAT_MODE = "INF_NAN_MODE_FORCE_DISABLE", "INF_NAN_MODE_ENABLE"

at_first_use: dict[str, Mapping[str, str]] = {}  # for each kind of device that has been used


def variables(kind: str) -> Mapping[str, str]:
    """Those that are set, or that were when this kind of device was first used."""
    if kind in at_first_use:
        return at_first_use[kind]
    return {name: os.environ[name] for name in (*VISIBLE.values(), *FLOAT_MODE) if name in os.environ}


def visible_count(kind: str, installed: int) -> int:
    """How many of the `installed` devices a script sees. A list ends at its first bad entry."""
    if (text := variables(kind).get(VISIBLE.get(kind, ""))) is None:
        return installed
    if kind == "gpu" and text.startswith(("GPU-", "MIG-")):  # any such id is taken to be a device's
        return min(len(set(text.split(","))), installed)
    entries = text.split(",") if kind == "gpu" else re.split(r"[^\d,]", text)[0].split(",")
    numbers = itertools.takewhile(bool, (re.match(r"\s*\+?\d+", entry) for entry in entries))
    indices = list(itertools.takewhile(installed.__gt__, (int(each[0]) for each in numbers if each)))
    in_order = kind == "gpu" or indices == sorted(indices)
    return len(indices) if in_order and len(set(indices)) == len(indices) else 0


def set_aside() -> Callable[[], None]:
    """Have every device be unused again. Return what undoes that."""
    before = dict(at_first_use)
    at_first_use.clear()
    return lambda: at_first_use.update(before)
