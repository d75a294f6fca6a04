"""One step of a recurrent layer, in one pass. The formula is the rule's own, compiled."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import functions
from .compiler import inlined, kernel
from .lanes import Emitter, emitted, read, write

_BLOCK = 272  # elements of a row at a time


@intrinsic(prefer_literal=True)
def _read_column(typing: Any, array: Any, offset: Any, stride: Any, count: Any) -> Any:
    """A tuple of `count` elements, `stride` apart."""

    def build(e: Emitter, data: Any, at: Any, stride: Any, _: Any) -> Any:
        places = [e.builder.gep(data, [e.offset(at, i, stride)]) for i in range(count.literal_value)]
        return cgutils.pack_array(e.builder, [e.builder.load(place) for place in places])

    return emitted(
        types.UniTuple(array.dtype, count.literal_value)(array, types.intp, types.intp, count), build
    )


@intrinsic
def _write_column(typing: Any, array: Any, offset: Any, stride: Any, values: Any) -> Any:
    """The reverse of `_read_column`."""

    def build(e: Emitter, data: Any, at: Any, stride: Any, values: Any) -> None:
        for i, value in enumerate(cgutils.unpack_tuple(e.builder, values)):
            e.store(data, e.offset(at, i, stride), value)

    return emitted(types.void(array, types.intp, types.intp, types.UniTuple(array.dtype, len(values))), build)


@functools.cache
def _compiled(formula: Callable[..., Any], a_slots: int, b_slots: int) -> Any:
    inlined(formula)

    def loop(a: Any, b: Any, carry: Any, out: Any) -> None:
        rows, slots, width = out.shape
        staged = np.empty((slots + 1) * _BLOCK, np.float32)  # at a fixed stride, so that the loop vectorizes
        for row in range(rows):
            for first in range(0, width, _BLOCK):
                count = min(_BLOCK, width - first)
                for j in range(count):
                    kept, results = formula(
                        functions,
                        _read_column(a, row * a_slots * width + first + j, width, a_slots),
                        _read_column(b, row * b_slots * width + first + j, width, b_slots),
                        read(carry, row * width + first + j),
                    )
                    write(staged, j, kept)
                    _write_column(staged, _BLOCK + j, _BLOCK, results)
                for j in range(count):
                    write(carry, row * width + first + j, read(staged, j))
                for slot in range(slots):
                    for j in range(count):
                        write(
                            out,
                            (row * slots + slot) * width + first + j,
                            read(staged, (slot + 1) * _BLOCK + j),
                        )

    return kernel(loop, calls=formula)


def step(
    formula: Callable[..., Any], a: np.ndarray, b: np.ndarray, carry: np.ndarray, out: np.ndarray
) -> None:
    """The fast form of `ops.nn.cells.apply`, for C-contiguous float32 arrays."""
    _compiled(formula, a.shape[1], b.shape[1])(a, b, carry, out)
