"""The names in Paddle's pickles."""

import functools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from minitensor._common.files.vocabulary import RefusedError, UnsupportedError, Vocabulary
from minitensor._common.missing import namespaces
from minitensor._tensor.dtypes import DType
from minitensor._tensor.generator import foreign_state
from minitensor.core.rounding import Array
from minitensor.device import CPUPlace, CUDAPlace, CustomPlace

DTYPE_NUMBERS = {
    "bool": 1, "uint8": 2, "int8": 3, "int16": 5, "int32": 7, "int64": 9,
    "float32": 10, "float64": 11, "float16": 15, "bfloat16": 16, "float8_e4m3fn": 17, "float8_e5m2": 18,
}  # fmt: skip

# These hold only numbers, under the same names as in Paddle. The two schedulers there keep methods.
_TRUSTED = ("paddle.optimizer.lr.", "paddle.regularizer.")
_UNLIKE = ("CyclicLR", "OneCycleLR")


def _dense_tensor(source: Any, names: Any = None) -> Array:
    """Paddle pickles a static graph's tensor as `eval("data", {"data": array})`. Nothing is evaluated."""
    if source != "data" or type(names) is not dict or type(names.get("data")) is not np.ndarray:
        raise RefusedError("it calls builtins.eval")
    return names["data"]


def _dtype(state: Any) -> DType:
    for name, number in DTYPE_NUMBERS.items():
        if number == state:
            return DType(name)
    raise UnsupportedError(f"Paddle's dtype number {state}")


_FUNCTIONS = {
    "builtins.eval": _dense_tensor,
    "paddle.dtype": _dtype,
    "paddle.CPUPlace": CPUPlace,
    "paddle.CUDAPlace": lambda index: CUDAPlace(int(index)),
    "paddle.CustomPlace": lambda kind, index: CustomPlace(str(kind), int(index)),
    "paddle.base.libpaddle.Size": lambda lengths: list(lengths),
    "paddle.base.dygraph.math_op_patch.TensorSize": lambda count, state=None: int(count),
    "paddle.base.libpaddle.GeneratorState": foreign_state,
}


@functools.cache
def _public() -> dict[str, Any]:
    found = {
        f"paddle{module.__name__.removeprefix('minitensor')}.{name}": value
        for module in namespaces(sys.modules["minitensor"])
        for name in module.__all__
        if callable(value := vars(module).get(name))
    }
    return dict(sorted(found.items(), key=lambda it: not it[0].endswith(getattr(it[1], "__name__", ""))))


class PaddleNames(Vocabulary):
    how_to_list = "paddle.load(..., safe_globals=[{}])"

    def __init__(self, functions: Mapping[str, Any] | None = None, safe_globals: Iterable[Any] = ()) -> None:
        super().__init__({**_FUNCTIONS, **(functions or {})}, safe_globals)

    def public(self) -> Mapping[str, Any]:
        return _public()

    def is_trusted(self, path: str, value: Any) -> bool:
        return path.startswith(_TRUSTED) and not path.endswith(_UNLIKE) and isinstance(value, type)
