"""From a list of samples to one array for each field."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.rounding import Array
from minitensor.ops.typing import Tensor

from ._datasets import Subset, TensorDataset


def _values(field: Any) -> Any:
    return field._read() if isinstance(field, Tensor) else field


def _alike(what: str, found: list[Any], where: str) -> None:
    if odd := [each for each in found if each != found[0]]:
        raise ValueError(
            f"DataLoader: {where} has {what} {found[0]} in one sample and {odd[0]} in another; "
            "make them alike, or pass a collate_fn"
        )


def collate(samples: Sequence[Any], where: str = "sample") -> Any:
    """Stack arrays, tensors and numbers, list strings, and do so for each field of dicts and sequences."""
    first = samples[0]
    if isinstance(first, str | bytes):
        return list(samples)
    if isinstance(first, np.bool_):
        warn(f"DataLoader: {where} is a NumPy bool, which Paddle refuses; use bool()", UpstreamWarning)
    if isinstance(first, numbers.Number | np.bool_):
        return np.array(samples)
    if isinstance(first, np.ndarray | Tensor):
        arrays = [_values(sample) for sample in samples]
        _alike("shape", [list(np.shape(array)) for array in arrays], where)
        if isinstance(first, Tensor):
            _alike("dtype", [np.asarray(array).dtype for array in arrays], where)
        return np.stack(arrays)
    if isinstance(first, Mapping):
        _alike("keys", [list(first), *([key for key in first if key in it] for it in samples)], where)
        return {key: collate([sample[key] for sample in samples], f"{where}[{key!r}]") for key in first}
    if isinstance(first, Sequence):
        _alike("length", [len(sample) for sample in samples], where)
        return [collate(field, f"{where}[{i}]") for i, field in enumerate(zip(*samples, strict=True))]
    raise TypeError(
        f"DataLoader: {where} is a {type(first).__name__}, which cannot be batched; have the dataset or its "
        "transform give tensors, arrays, numbers or strings, or pass a collate_fn"
    )


def gather_rows(dataset: Any, indices: Sequence[int]) -> list[Array] | None:
    """What `collate` would give for a `TensorDataset` or a subset of one, without visiting each sample."""
    lookup = getattr(type(dataset), "__getitem__", None)  # a subclass may have its own
    if lookup is Subset.__getitem__:
        return gather_rows(dataset.dataset, [dataset.indices[i] for i in indices])
    if lookup is not TensorDataset.__getitem__:
        return None
    columns, rows = [_values(tensor) for tensor in dataset.tensors], np.asarray(indices)
    if all(isinstance(column, np.ndarray) and column.dtype.kind not in "OSU" for column in columns):
        return [column.take(rows, axis=0) for column in columns]
    return None
