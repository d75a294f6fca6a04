"""How Paddle puts tensors into a pickle, which knows only arrays.

Flat, for a dict of tensors and tensor-free dicts: each tensor is an array, and one more entry has the names.
General, for everything else: each tensor is a call of `tuple((name, array))`.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from minitensor._common.files.plain import NotPlainError, check_plain, rebuild
from minitensor._common.files.unpickling import UnsupportedError, pickled_class
from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Size, Tensor
from minitensor._tensor.creation import to_tensor
from minitensor._tensor.dtypes import DType
from minitensor._tensor.generator import foreign_state
from minitensor._tensor.tensor import Count
from minitensor.core.formats import FORMAT_OF
from minitensor.core.rounding import Array

_NAME_TABLE = "StructuredToParameterName@@"
_SPLIT_TABLE = "UnpackBigParamInfor@@"
_DTYPES = {
    1: "bool", 2: "uint8", 3: "int8", 5: "int16", 7: "int32", 9: "int64",
    10: "float32", 11: "float64", 15: "float16", 16: "bfloat16",
}  # fmt: skip
_PADDLE_WALKS = (dict, OrderedDict, list, tuple, set, np.ndarray)  # it fails on other iterables but strings


@dataclass(eq=False)
class _Named:
    """A tensor in the general layout, or a user's own tuple of a string and an array.

    Paddle cannot tell them apart. We can, because the second is written as a call of `tuple` on a list.
    """

    name: str
    array: Array
    is_tensor: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ((self.name, self.array) if self.is_tensor else [self.name, self.array],)


def _is_pair(value: Any) -> bool:
    return (
        type(value) is tuple
        and len(value) == 2
        and isinstance(value[0], str)
        and type(value[1]) is np.ndarray
    )


def _call_of_tuple(items: Any = ()) -> Any:
    return _Named(items[0], items[1], type(items) is tuple) if _is_pair(tuple(items)) else tuple(items)


def _dense_tensor(source: Any, names: Any = None) -> Array:
    """Paddle pickles a static graph's tensor as `eval("data", {"data": array})`. Nothing is evaluated."""
    if source != "data" or type(names) is not dict or type(names.get("data")) is not np.ndarray:
        raise NotPlainError("it refers to builtins.eval, which is not plain data")
    return names["data"]


def _dtype(number: Any = 10) -> DType:
    if number not in _DTYPES:
        raise UnsupportedError(f"Paddle's dtype number {number}")
    return DType(_DTYPES[number])


FUNCTIONS = {
    "builtins.tuple": _call_of_tuple,
    "builtins.eval": _dense_tensor,
    "paddle.dtype": pickled_class(_dtype),
    "paddle.base.libpaddle.Size": list,
    "paddle.base.dygraph.math_op_patch.TensorSize": pickled_class(lambda count, state=None: int(count)),
    "paddle.base.libpaddle.GeneratorState": pickled_class(foreign_state),
}


def _find(root: Any, wanted: Callable[[Any], bool]) -> list[tuple[Any, str]]:
    """The values under `root` that are `wanted`, and where they are."""
    found = []

    def look(value: Any, where: str) -> Any:
        if wanted(value):
            found.append((value, where))
        return value

    rebuild(root, look)
    return found


def _stored(value: Any, where: str) -> Any:
    if isinstance(value, Tensor):
        return _Named(value.name, value.numpy(), is_tensor=True)
    if isinstance(value, Size | Count):
        return list(value) if isinstance(value, Size) else int(value)
    if _is_pair(value):
        return _Named(value[0], value[1], is_tensor=False)
    return check_plain(np.asarray(value) if isinstance(value, np.memmap) else value, where)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, _Named) and value.is_tensor


def encode(obj: Any) -> Any:
    """What to pickle for `obj`. It raises for anything that could not be loaded again."""
    data = rebuild(obj, _stored)
    if type(data) in (dict, OrderedDict) and all(
        _is_tensor(value) or (isinstance(value, dict) and not _find(value, _is_tensor))
        for value in data.values()
    ):
        tensors = {key: value for key, value in data.items() if _is_tensor(value)}
        names = {key: tensor.name for key, tensor in tensors.items()}
        return {**data, **{key: tensor.array for key, tensor in tensors.items()}, _NAME_TABLE: names}
    for value, where in _find(data, _trips_paddle)[:1]:
        if isinstance(value, _Named):
            warn(
                f"save: Paddle would load {where}, a (str, array) tuple, as one tensor; use a list",
                UpstreamWarning,
            )
        else:
            warn(f"save: Paddle cannot save or load {where}, a {type(value).__name__}", UpstreamWarning)
    return data


def _trips_paddle(value: Any) -> bool:
    if isinstance(value, _Named):
        return not value.is_tensor
    return isinstance(value, Iterable) and type(value) not in _PADDLE_WALKS and not isinstance(value, str)


def _tensor(array: Array, name: str | None = None) -> Any:
    """A tensor on the current device. An array that no tensor can hold, such as text, stays as it is."""
    if array.dtype != np.uint16 and array.dtype.newbyteorder("=") not in FORMAT_OF:
        return array
    tensor = to_tensor(array)
    tensor._name = name
    return tensor


def _join_split_arrays(data: dict[Any, Any]) -> None:
    """Under protocols 2 and 3, Paddle cuts an array of over 1 GiB into several entries."""
    for key, split in data.pop(_SPLIT_TABLE, {}).items():
        data[key] = np.concatenate([data.pop(part) for part in split["slices"]]).reshape(split["OriginShape"])


def decode(data: Any, return_numpy: bool, keep_name_table: bool) -> Any:
    """What was saved, from what `unpickle` gave."""
    names = None
    if isinstance(data, dict):
        _join_split_arrays(data)
        names = data.get(_NAME_TABLE) if keep_name_table else data.pop(_NAME_TABLE, None)
    general = names is None
    # As in Paddle, the arrays of a file with no tensor in it are taken for tensors.
    bare = general and not _find(data, lambda value: isinstance(value, _Named) or _is_pair(value))

    def tensor(array: Array, name: str | None = None) -> Any:
        return array if return_numpy else _tensor(array, name)

    def restored(value: Any, where: str) -> Any:
        if isinstance(value, _Named):
            return tensor(value.array, value.name) if value.is_tensor else (value.name, value.array)
        return tensor(value) if bare and isinstance(value, np.ndarray) else value

    if general:  # a checkpoint that went through pickle.load and pickle.dump has mere tuples
        data = rebuild(data, lambda it, where: _Named(it[0], it[1], is_tensor=True) if _is_pair(it) else it)
    data = rebuild(data, restored)
    for key, name in (names or {}).items():
        if isinstance(data.get(key), np.ndarray):
            data[key] = tensor(data[key], name)
    return data
