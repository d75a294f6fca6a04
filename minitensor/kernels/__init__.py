"""numba kernels: arrays in, arrays out. Each is a faster way to the result of a NumPy rule.

Importing numba is slow, so a submodule is imported when first used, as `kernels.convert`.
"""

import importlib
import os
from typing import Any

from minitensor._errors import one_of

_CHOICE = os.environ.get("MINITENSOR_KERNELS") or "numba"
ENABLED = one_of("minitensor", "MINITENSOR_KERNELS", _CHOICE, ("numba", "numpy")) == "numba"


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
