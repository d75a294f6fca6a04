"""How Paddle puts tensors into a pickle, which knows only arrays.

Flat, for a dict of tensors and tensor-free dicts: each tensor is an array, and one more entry has the names.
General, for everything else: each tensor is a call of `tuple((name, array))`. Paddle cannot tell that from a
user's own tuple of a string and an array. We can, because we write the second as a call of `tuple` on a list.
"""

import copyreg
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from minitensor._common.conversion import as_bits
from minitensor._common.files import pickling
from minitensor._common.files.plain import replace, walk
from minitensor._common.files.unpickling import CallersError, Plan
from minitensor._common.files.vocabulary import MARKED_BITS, RefusedError
from minitensor._common.module import ModuleBase
from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Size, Tensor
from minitensor._tensor.creation import to_tensor
from minitensor._tensor.dtypes import DType
from minitensor._tensor.tensor import Count
from minitensor.core.formats import FORMAT_OF
from minitensor.core.rounding import Array
from minitensor.device import Place

from .names import DTYPE_NUMBERS, PaddleNames

_NAME_TABLE = "StructuredToParameterName@@"
_SPLIT_TABLE = "UnpackBigParamInfor@@"
_PADDLE_ENTERS = (dict, OrderedDict, list, tuple, set)  # it fails on most other iterables in those


def _is_pair(value: Any) -> bool:
    return (
        type(value) is tuple
        and len(value) == 2
        and isinstance(value[0], str)
        and type(value[1]) is np.ndarray
    )


def _values(x: Tensor) -> Array:
    array = np.asarray(x._read(), order="C")
    return array.view(MARKED_BITS[array.dtype]) if x._format.is_float8 else as_bits(array)


def _is_flat(obj: Any) -> bool:
    def is_free(value: Any) -> bool:
        return not any(isinstance(it, Tensor | ModuleBase) for it in walk(list(dict.values(value))))

    return isinstance(obj, dict) and all(
        isinstance(it, Tensor) or (isinstance(it, dict) and is_free(it)) for it in obj.values()
    )


class Writer(pickling.Pickler):
    """`obj`, pickled in the layout that Paddle would choose."""

    def __init__(self, obj: Any, protocol: int) -> None:
        super().__init__(PaddleNames(), protocol)
        self._general, self._trouble = not _is_flat(obj), ""
        self._pairs = {id(it) for it in walk(obj) if self._general and _is_pair(it)}
        if not self._general:
            tensors = {key: it for key, it in obj.items() if isinstance(it, Tensor)}
            arrays = {id(it): _values(it) for it in tensors.values()}  # tied weights are written once
            obj = {key: arrays.get(id(it), it) for key, it in obj.items()}
            obj[_NAME_TABLE] = {key: it.name for key, it in tensors.items()}
        self.dump(obj)
        if self._trouble:
            warn(f"save: Paddle {self._trouble}", UpstreamWarning)

    def _note(self, trouble: str) -> None:
        self._trouble = self._trouble or trouble.format(self.where())

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Size | Count):
            return (list, (tuple(obj),)) if isinstance(obj, Size) else (int, (int(obj),))
        seen = self._general and all(type(it) in _PADDLE_ENTERS for it in self.trail[:-1])  # by Paddle's walk
        if isinstance(obj, Tensor):
            if not seen:
                self._note("would load {}, a tensor inside an object, as a tuple of its name and an array")
            return tuple, ((obj.name, _values(obj)),)
        if isinstance(obj, np.ndarray) and any(obj.dtype is each for each in MARKED_BITS.values()):
            self._note("would load {}, which is float8, as int8; safetensors=True keeps the dtype")
        if id(obj) in self._pairs:
            self._note("would load {}, a (str, array) tuple, as one tensor; use a list")
            return tuple, (list(obj),)
        if isinstance(obj, DType):
            return copyreg.__newobj__, (DType,), DTYPE_NUMBERS[obj._format.name]  # type: ignore[attr-defined]
        if isinstance(obj, Place):
            self._note("cannot save {}, a place; save its name")
            if obj.is_custom_place():
                return pickling.Name("paddle.CustomPlace"), (obj._kind, obj._index)
            gpu = obj.is_gpu_place()
            return pickling.Name("paddle.CUDAPlace" if gpu else "paddle.CPUPlace"), (obj._index,) * gpu
        if seen and isinstance(obj, ModuleBase):
            raise RefusedError(
                f"is a {type(obj).__name__}, and Paddle does not save a Layer; save its state_dict()"
            )
        if (
            seen
            and isinstance(obj, Iterable)
            and type(obj) not in _PADDLE_ENTERS
            and not isinstance(obj, str | np.ndarray)
        ):
            self._note(f"cannot save or load {{}}, a {type(obj).__name__}")
        return super().reducer_override(obj)


def _tensor(array: Array, name: str | None = None) -> Any:
    """A tensor on the current device. An array that no tensor can hold, such as text, stays as it is."""
    if array.dtype != np.uint16 and array.dtype.newbyteorder("=") not in FORMAT_OF:
        return array
    tensor = to_tensor(array)
    tensor._name = name
    return tensor


def _join_split_arrays(data: dict[Any, Any]) -> None:
    """Under protocols 2 and 3, Paddle cuts an array of over 1 GiB into several entries."""
    for key, split in dict.pop(data, _SPLIT_TABLE, {}).items():
        data[key] = np.concatenate([data.pop(part) for part in split["slices"]]).reshape(split["OriginShape"])


def read(
    file: BinaryIO, name: str, return_numpy: bool, keep_name_table: bool, safe_globals: Iterable[Any]
) -> Any:
    """What was saved in the next pickle of `file`."""
    calls: dict[int, Any] = {}  # what calls of `tuple` on a string and an array gave

    def tensor(array: Array, name: str | None = None) -> Any:
        if return_numpy:
            return as_bits(array) if array.dtype in MARKED_BITS else array
        return _tensor(array, name)

    def call_of_tuple(items: Any = ()) -> Any:
        if not _is_pair(result := tuple(items)):
            return result
        try:
            result = tensor(result[1], result[0]) if type(items) is tuple else result
        except TypeError as error:  # the device lacks its dtype
            raise CallersError from error
        return calls.setdefault(id(result), result)

    data = Plan(file, name).build(PaddleNames({"builtins.tuple": call_of_tuple}, safe_globals))
    if isinstance(data, dict):
        _join_split_arrays(data)
        if _NAME_TABLE in data:
            for key, name in (data[_NAME_TABLE] if keep_name_table else data.pop(_NAME_TABLE)).items():
                if isinstance(data.get(key), np.ndarray):
                    data[key] = tensor(data[key], name)
            return data
    if calls or any(map(_is_pair, walk(data))):  # what went through pickle.load and dump has mere tuples
        return replace(data, lambda it: tensor(it[1], it[0]) if _is_pair(it) and id(it) not in calls else it)
    # As in Paddle, the arrays of a file with no tensor in it are taken for tensors.
    return replace(data, lambda it: tensor(it) if isinstance(it, np.ndarray) else it)
