"""Weighted sums along one axis. Average pooling, resizing, fold and the gradient of padding are these."""

from typing import NamedTuple

import numpy as np

from minitensor.core.rounding import Array
from minitensor.core.summation import total


class Mix(NamedTuple):
    """A sparse matrix of `shape`: `out[rows[i]] += weights[i] * x[columns[i]]`. No weights means ones."""

    shape: tuple[int, int]
    rows: Array
    columns: Array
    weights: Array | None = None

    @classmethod
    def picking(cls, columns: Array, size: int) -> "Mix":
        """`out[i] = x[columns[i]]`, or zero where that is outside an `x` of length `size`."""
        (rows,) = np.nonzero((columns >= 0) & (columns < size))
        return cls((len(columns), size), rows, columns[rows])

    @classmethod
    def summing(cls, starts: Array, stops: Array, size: int) -> "Mix":
        """`out[i] = sum(x[starts[i]:stops[i]])`"""
        rows, offsets = np.nonzero(np.arange((stops - starts).max(initial=0)) < (stops - starts)[:, None])
        return cls((len(starts), size), rows, starts[rows] + offsets)

    def transposed(self) -> "Mix":
        """The matrix that sends a gradient back."""
        return Mix((self.shape[1], self.shape[0]), self.columns, self.rows, self.weights)

    def along(self, axis: int, x: Array) -> Array:
        """Apply the matrix to one axis of `x`."""
        shape = (*x.shape[:axis], self.shape[0], *x.shape[axis + 1 :])
        if not len(self.rows):
            return np.zeros(shape, x.dtype)
        table = self._table()
        terms = np.empty((len(table), *shape), x.dtype)
        for term, columns in zip(terms, self.columns[table], strict=True):
            x.take(columns, axis, term, mode="clip")  # the one mode that writes straight to `term`
        if self.weights is not None:
            spread = (len(table), *(size if i == axis else 1 for i, size in enumerate(shape)))
            terms *= self.weights[table].astype(x.dtype).reshape(spread)
        np.moveaxis(terms, axis + 1, 1)[table < 0] = 0  # a weight of zero would turn inf into NaN
        return terms[0] if len(terms) == 1 else total(terms, (0,))

    def _table(self) -> Array:
        """table[t, row] says which entry is term t of that row, or is -1 if the row has fewer terms."""
        order = np.argsort(self.rows, kind="stable")
        rows = self.rows[order]
        turns = np.arange(len(rows)) - np.searchsorted(rows, rows)
        table = np.full((turns.max() + 1, self.shape[0]), -1)
        table[turns, rows] = order
        return table
