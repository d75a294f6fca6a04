"""Making a batch of sequences of different lengths."""

from collections.abc import Iterable
from typing import Any

from minitensor import ops
from minitensor._errors import one_of

from ..._missing import getattr_of
from ..._tensor import Tensor
from .. import functional as F

__getattr__ = getattr_of(__name__)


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
