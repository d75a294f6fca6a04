"""numba kernels: arrays in, arrays out. Each is a faster way to the result of a NumPy rule.

Importing numba is slow, so a submodule is imported when first used, as `kernels.convert`.
"""

import importlib
import os
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import ml_dtypes
import numpy as np

from minitensor._errors import one_of

_CHOICE = os.environ.get("MINITENSOR_KERNELS") or "numba"
ENABLED = one_of("minitensor", "MINITENSOR_KERNELS", _CHOICE, ("numba", "numpy")) == "numba"

IN_FLOAT32 = frozenset(map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32)))  # what most kernels take
FLOATS = IN_FLOAT32 | {np.dtype(np.float64)}  # any other format is left to the rules

_WARM = 4_000_000  # nanoseconds
_spent: defaultdict[Hashable, float] = defaultdict(float)


def worth_compiling(job: Hashable, nanoseconds: float) -> bool:
    """Whether to use a kernel for a call that would take NumPy about this long.

    Loading numba and compiling take seconds. A kernel and its rule give the same bits, so the rule is used
    until this kind of work has taken 4 ms or been asked for 40 times, and a short script compiles nothing.
    """
    spent = _spent[job]
    if spent < _WARM:
        spent = _spent[job] = spent + max(nanoseconds, _WARM / 40)
    return spent >= _WARM and ENABLED


def should_use_kernel(job: Hashable, first: Any, varies: bool) -> bool:
    """Whether to try an op's kernel, given its first input. They compute in float32, so float64 has none.

    Where the order of sums `varies`, a kernel varies it in its own way, so past use must have no say.
    """
    if type(first) is not np.ndarray:
        return not varies and worth_compiling(job, 0)
    if not first.size or first.dtype not in IN_FLOAT32:
        return False
    job = job, first.dtype
    return ENABLED if varies or _spent[job] >= _WARM else worth_compiling(job, 50 * first.size)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
