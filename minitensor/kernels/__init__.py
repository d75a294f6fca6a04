"""numba kernels: arrays in, arrays out. Each is a faster way to the result of a NumPy rule.

Importing numba is slow, so a submodule is imported when first used, as `kernels.convert`.
"""

import importlib
import os
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from minitensor._errors import one_of

_CHOICE = os.environ.get("MINITENSOR_KERNELS") or "numba"
ENABLED = one_of("minitensor", "MINITENSOR_KERNELS", _CHOICE, ("numba", "numpy")) == "numba"

_WARM = 4_000_000  # nanoseconds
_spent: defaultdict[Hashable, float] = defaultdict(float)


def is_worthwhile(job: Hashable, nanoseconds: float) -> bool:
    """Whether to use a kernel for a call that would take NumPy about this long.

    Loading numba and compiling take seconds. A kernel and its rule give the same bits, so the rule serves
    until the job has cost a few milliseconds or come up forty times, and a short script compiles nothing.
    """
    spent = _spent[job]
    if spent < _WARM:
        spent = _spent[job] = spent + max(nanoseconds, _WARM / 40)
    return spent >= _WARM and ENABLED


def suits(job: Hashable, first: Any, varies: bool) -> bool:
    """Whether to try an op's kernel, given its first input. They compute in float32, so float64 has none.

    Where the order of sums `varies`, a kernel varies it in its own way, so past use must have no say.
    """
    if not isinstance(first, np.ndarray):
        return not varies and is_worthwhile(job, 0)
    if not first.size or first.dtype.kind not in "fV" or first.itemsize == 8:  # bfloat16's kind is V
        return False
    return ENABLED if varies else is_worthwhile((job, first.dtype), 50 * first.size)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
