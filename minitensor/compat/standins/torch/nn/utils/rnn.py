"""Batches of sequences of different lengths: padded to the longest, or packed with no padding."""

from collections.abc import Iterable
from functools import partialmethod
from typing import Any, NamedTuple, Self

import numpy as np

from minitensor import ops
from minitensor._errors import one_of
from minitensor.ops.arguments import integers

from ..._creation import tensor
from ..._tensor import Tensor
from .. import functional as F


class _Fields(NamedTuple):
    data: Any
    batch_sizes: Any
    sorted_indices: Any
    unsorted_indices: Any


class PackedSequence(_Fields):
    """The first step of every sequence, longest first, then the second of those that have one, and so on.

    `batch_sizes`, which stays on the host, counts the rows of `data` that belong to each step.
    """

    def __new__(
        cls, data: Any, batch_sizes: Any = None, sorted_indices: Any = None, unsorted_indices: Any = None
    ) -> Self:
        if batch_sizes is None:
            data, batch_sizes = data
        if not batch_sizes.is_cpu:
            raise ValueError("batch_sizes should always be on CPU; make it with pack_padded_sequence")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def _converted(self, method: str, *args: Any, **kwargs: Any) -> Self:
        """The same, after that method of `data`. The indices follow it to its device."""
        if (data := getattr(self.data, method)(*args, **kwargs)) is self.data:
            return self
        return type(self)(data, self.batch_sizes, *(x if x is None else x.to(data.device) for x in self[2:]))

    @property
    def is_cuda(self) -> bool:
        return self.data.is_cuda

    def is_pinned(self) -> bool:
        return self.data.is_pinned()


for _name in "to cuda cpu pin_memory double float half long int short char byte".split():  # noqa: SIM905
    setattr(PackedSequence, _name, partialmethod(PackedSequence._converted, _name))


def invert_permutation(permutation: Any) -> Any:
    """The indices that undo these, or None for None."""
    return None if permutation is None else permutation.argsort()


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding of [time, batch, ...]. With `enforce_sorted`, the lengths must not rise."""
    if isinstance(lengths, Tensor) and not lengths.is_cpu:
        raise RuntimeError(
            f"'lengths' argument should be a 1D CPU int64 tensor, but it is on {lengths.device}"
        )
    sizes = np.array(integers(lengths.long() if isinstance(lengths, Tensor) else tensor(lengths).long()))
    x = input.transpose(0, 1) if batch_first else input
    if not x.numel() or len(sizes) != x.shape[1] or not 0 < sizes.min() <= sizes.max() <= len(x):
        raise RuntimeError(
            f"pack_padded_sequence: expected {x.shape[1]} lengths from 1 to {len(x)}, got {sizes.tolist()}"
        )
    order = np.argsort(-sizes, kind="stable")
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise RuntimeError("`lengths` array must be sorted in decreasing order; or pass enforce_sorted=False")
    steps, rows = np.nonzero(np.arange(sizes.max())[:, None] < sizes[order])
    steps_there, rows_there, order_there = (tensor(i, device=x.device) for i in (steps, order[rows], order))
    batch_sizes = tensor(np.bincount(steps), device="cpu")
    return PackedSequence(x[steps_there, rows_there], batch_sizes, None if enforce_sorted else order_there)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Any, Any]:
    """The reverse of `pack_padded_sequence`: the padded batch in its first order, and the lengths."""
    data, sizes = sequence.data, sequence.batch_sizes.numpy()
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"Expected total_length to be at least {len(sizes)}, but got {total_length}")
    steps, rows = np.nonzero(np.arange(sizes[0]) < sizes[:, None])
    if sequence.sorted_indices is not None:
        rows = sequence.sorted_indices._read()[rows]
    padded = data.new_full((int(total_length or len(sizes)), int(sizes[0]), *data.shape[1:]), padding_value)
    padded[tensor(steps, device=data.device), tensor(rows, device=data.device)] = data
    return padded.transpose(0, 1) if batch_first else padded, tensor(np.bincount(rows), device="cpu")


def pack_sequence(sequences: list[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    return pack_padded_sequence(pad_sequence(sequences), [*map(len, sequences)], False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The reverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences, batch_first=True), batch_first=True)


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """The reverse of `pad_sequence`. Unlike torch's, it does not transpose its argument in place."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length].clone() for row, length in zip(rows, integers(lengths), strict=True)]


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Any:
    """Fill each up to the length of the longest, and stack them along axis 1, or with `batch_first` 0."""
    left = one_of("pad_sequence", "padding_side", padding_side, ("right", "left")) == "left"
    sequences = list(sequences)
    longest = max(map(len, sequences), default=0)

    def padded(x: Tensor) -> Tensor:
        sides = (longest - len(x), 0) if left else (0, longest - len(x))
        return F.pad(x, (0, 0) * (x.ndim - 1) + sides, value=padding_value)

    return ops.stack([padded(each) for each in sequences], 0 if batch_first else 1)
