"""The safetensors format, through its own library."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from minitensor._tensor import Tensor
from minitensor._tensor.conversion import to_array
from minitensor._tensor.creation import to_tensor
from minitensor.core.dtypes import BY_NUMPY

from .plain import NotPlainError

_DTYPES = {
    "BOOL": "bool", "U8": "uint8", "U16": "uint16", "U32": "uint32", "U64": "uint64",
    "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64",
    "BF16": "bfloat16", "F16": "float16", "F32": "float32", "F64": "float64", "C64": "complex64",
}  # fmt: skip


def _library() -> ModuleType:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError("safetensors files need their library: pip install safetensors") from error
    return safetensors


def serialize(obj: Any) -> bytes:
    """The file for a flat dict of tensors or arrays."""
    if not isinstance(obj, Mapping):
        raise NotPlainError(f"safetensors holds a dict of tensors, got a {type(obj).__name__}")
    for key, value in obj.items():
        if not isinstance(key, str) or key == "__metadata__" or not isinstance(value, Tensor | np.ndarray):
            raise NotPlainError(
                f"safetensors holds only tensors under names, so not checkpoint[{key!r}], a "
                f"{type(value).__name__}; leave out safetensors=True"
            )
    return _library().numpy.save({key: to_array(value) for key, value in obj.items()})


def deserialize(content: bytes, name: str, return_numpy: bool) -> dict[str, Any]:
    """The entries of a file, sorted by key. One that no tensor can hold stays an array."""
    library = _library()
    try:
        entries = dict(library.deserialize(content))
    except library.SafetensorError as error:
        raise ValueError(f"{name} is cut short, damaged or not in the safetensors format ({error})") from None
    loaded: dict[str, Any] = {}
    for key, entry in sorted(entries.items()):
        if entry["dtype"] not in _DTYPES:
            raise ValueError(f"{name}: {key!r} has dtype {entry['dtype']}, which minitensor lacks")
        array = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"])
        if return_numpy or array.dtype not in BY_NUMPY:
            loaded[key] = np.array(array.view(np.uint16) if entry["dtype"] == "BF16" else array)
        else:
            loaded[key] = to_tensor(array)
    return loaded
