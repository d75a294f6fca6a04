"""The safetensors format, through its own library."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np

from minitensor._common.conversion import as_bits, to_array
from minitensor._common.files.vocabulary import RefusedError
from minitensor._tensor import Tensor
from minitensor._tensor.creation import leaf
from minitensor.core.formats import FORMAT_OF

_DTYPES = {
    "BOOL": "bool", "U8": "uint8", "U16": "uint16", "U32": "uint32", "U64": "uint64",
    "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64",
    "BF16": "bfloat16", "F16": "float16", "F32": "float32", "F64": "float64", "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2",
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
        raise RefusedError(f"safetensors holds a dict of tensors, got a {type(obj).__name__}")
    for key, value in obj.items():
        if not isinstance(key, str) or key == "__metadata__" or not isinstance(value, Tensor | np.ndarray):
            raise RefusedError(
                f"safetensors holds only tensors under names, so not checkpoint[{key!r}], a "
                f"{type(value).__name__}; leave out safetensors=True"
            )
    return _library().numpy.save({key: to_array(value) for key, value in obj.items()})


def _numpy_dtype(name: str, key: str, dtype: str) -> str:
    if dtype not in _DTYPES:
        raise ValueError(f"{name}: {key!r} has dtype {dtype}, which minitensor lacks")
    return _DTYPES[dtype]


def _arrays(source: str | BinaryIO, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each entry in memory of its own. From a path they come one by one, so nothing is held twice."""
    if isinstance(source, str):
        with _library().safe_open(source, "numpy") as file:
            keys = sorted(file.keys())
            dtypes = [_numpy_dtype(name, key, file.get_slice(key).get_dtype()) for key in keys]
            if not any(each.startswith("float8") for each in dtypes):  # which it cannot give to NumPy
                yield from ((key, file.get_tensor(key)) for key in keys)
                return
    entries = _library().deserialize(Path(source).read_bytes() if isinstance(source, str) else source.read())
    for key, entry in sorted(dict(entries).items()):
        yield (
            key,
            np.frombuffer(entry["data"], _numpy_dtype(name, key, entry["dtype"])).reshape(entry["shape"]),
        )


def read_arrays(source: str | BinaryIO, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The entries of a file, sorted by key."""
    library = _library()
    try:
        for key, array in _arrays(source, name):
            yield key, np.require(array, requirements=["A", "W"])  # a copy only if the library's is read-only
    except library.SafetensorError as error:
        raise ValueError(f"{name} is cut short, damaged or not in the safetensors format ({error})") from None


def deserialize(source: str | BinaryIO, name: str, return_numpy: bool) -> dict[str, Any]:
    """The entries as tensors. One that no tensor can hold stays an array."""
    loaded = dict[str, Any]()
    for key, array in read_arrays(source, name):
        dtype = FORMAT_OF.get(array.dtype)
        if return_numpy or dtype is None:
            loaded[key] = as_bits(array)
        else:
            loaded[key] = leaf(array.view(dtype.storage), None, False)
    return loaded
