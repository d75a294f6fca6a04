"""Moving the matrix product's operands between strided arrays and small contiguous panels.

A block of an operand is two lists of offsets: its rows or columns, and its ks. Packing copies it in chunks
along whichever list has longer runs of neighbours, widens the copy, and turns it if the tile needs the other
way round.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .compiler import inner
from .halves import load, store
from .lanes import (
    CHUNK,
    LANES,
    move,
    move_half_chunk,
    pair_neighbours,
    pair_rows,
    prefetch,
    read,
    transpose,
    write,
)


@inner
def round_up(count: Any, unit: Any) -> Any:
    return (count + unit - 1) // unit * unit


@inner
def fill_offsets(axes: Any, first: Any, count: Any, offsets: Any) -> None:
    """Offsets of `count` positions of a group of (size, stride) axes, innermost first. They wrap round."""
    done = 0
    while done < count:
        position, offset = first + done, 0
        run = min(count - done, axes[0, 0] - position % axes[0, 0])
        for axis in range(len(axes)):
            offset += position % axes[axis, 0] * axes[axis, 1]
            position //= axes[axis, 0]
        for i in range(run):
            write(offsets, done + i, offset + i * axes[0, 1])
        done += run


@inner
def find_chunks(offsets: Any, count: Any, starts: Any) -> Any:
    """Cut offsets into runs of at most CHUNK neighbours. Note where each starts, and return their number."""
    chunks, start = 0, -CHUNK
    for i in range(count):
        if i - start == CHUNK or read(offsets, i) != read(offsets, start) + i - start:
            write(starts, chunks, i)
            chunks, start = chunks + 1, i
    write(starts, chunks, count)
    return chunks


@inner
def _copy_rows(
    operand: Any, rows: Any, count: Any, columns: Any, starts: Any, chunks: Any, staging: Any, stride: Any
) -> None:
    """staging[row, column] = the element at those two offsets. A short chunk is copied whole, with whatever
    follows it, if that is inside the array: the next chunk overwrites the excess."""
    source, base, last = operand
    width, farthest = read(starts, chunks), read(columns, 0)
    for chunk in range(chunks):
        farthest = max(farthest, read(columns, read(starts, chunk)))
    for row in range(count):
        origin = base + read(rows, row)
        if origin + farthest + CHUNK - 1 > last or 2 * chunks > width:
            for column in range(width):
                write(staging, row * stride + column, read(source, origin + read(columns, column)))
            continue
        for chunk in range(chunks):
            start = read(starts, chunk)
            move(source, origin + read(columns, start), staging, row * stride + start)
        prefetch(source, origin + farthest + 3 * CHUNK)


@inner
def convert(source: Any, target: Any, count: Any) -> None:
    for i in range(count):
        store(target, i, load(source, i))


def _first_stop(staging: Any, words: Any) -> Any:
    """Where to copy to: what needs no widening goes straight to the words."""
    raise TypeError("_first_stop can only be called from a kernel")


@overload(_first_stop, jit_options={"_nrt": False})
def _choose_stop(staging, words):  # type: ignore[no-untyped-def]
    return (
        (lambda staging, words: words) if staging.dtype == words.dtype else (lambda staging, words: staging)
    )


def _to_words(staging: Any, words: Any, rows: Any, stride: Any, depth: Any, along_k: Any) -> Any:
    """Widen what was staged or, for the dot instruction, put each two ks of bfloat16 into one word.

    In that case, return the exponent bits of the smallest size that is not zero.
    """
    raise TypeError("_to_words can only be called from a kernel")


@overload(_to_words, jit_options={"_nrt": False})
def _choose_words(staging, words, rows, stride, depth, along_k):  # type: ignore[no-untyped-def]
    needed = staging.dtype != words.dtype

    def widen(staging, words, rows, stride, depth, along_k):  # type: ignore[no-untyped-def]
        if needed:
            convert(staging, words, rows * stride)
        return 255

    def pair(staging, words, rows, stride, depth, along_k):  # type: ignore[no-untyped-def]
        for i in range((rows if along_k else stride) if depth % 2 else 0):  # the last k's partner
            write(staging, i * stride + depth if along_k else rows * stride + i, 0)
        if along_k:
            for i in range(0, rows * stride, 2 * CHUNK):
                pair_neighbours(staging, i, i + CHUNK, words, i // 2)
        else:
            for row in range(0, rows, 2):
                for i in range(0, stride, CHUNK):
                    pair_rows(staging, row * stride + i, (row + 1) * stride + i, words, row // 2 * stride + i)
        least = np.uint16(0x7FFE)
        for i in range(rows * stride):
            least = min(least, np.uint16((read(staging, i) & 0x7FFF) - 1))  # zero wraps round to the top
        return (least + 1) >> 7

    return pair if words.dtype == types.uint32 else widen


@inner
def pack(
    operand: Any,
    others: Any,
    count: Any,
    depths: Any,
    along_k: Any,
    stride: Any,
    scratch: Any,
    panel: Any,
) -> Any:
    """panel[other, k] if `along_k`, or else panel[k, other], with rows `stride` words apart.

    `operand` is the array, the offset of the batch, and that of the last element in memory.
    `depths` is the offsets of the ks and their count, then the same for their chunks.
    """
    (staging, turned, starts, terms), (ks, depth, k_starts, k_chunks) = scratch, depths
    chunks = find_chunks(others, count, starts)
    moves_along_k, moves_across = k_chunks * count, chunks * depth
    staged_along_k = moves_along_k <= 2 * moves_across if along_k else 2 * moves_along_k < moves_across
    words, direct = round_up(depth, terms) // terms, staged_along_k == along_k
    length = stride if direct else round_up(words if staged_along_k else count, CHUNK)
    if staged_along_k:
        rows, columns, starts, chunks, height, gap = others, ks, k_starts, k_chunks, count, length * terms
    else:
        rows, columns, height, gap = ks, others, depth, length
    target = panel if direct else turned
    _copy_rows(operand, rows, height, columns, starts, chunks, _first_stop(staging, target), gap)
    least = _to_words(staging, target, height, gap, depth, staged_along_k)
    if not direct:
        for i in range(0, count if staged_along_k else words, LANES):
            for j in range(0, words if staged_along_k else count, LANES):
                transpose(turned, i * length + j, length, panel, j * stride + i, stride)
    return least


@inner
def unpack(
    strip: Any, stride: Any, out: Any, base: Any, rows: Any, count: Any, columns: Any, width: Any, starts: Any
) -> None:
    """out[row, column] = strip[row, column]. Nothing else of `out` is touched."""
    for chunk in range(find_chunks(columns, width, starts)):
        start = read(starts, chunk)
        length, origin = read(starts, chunk + 1) - start, base + read(columns, start)
        for row in range(count):
            i, j = row * stride + start, origin + read(rows, row)
            prefetch(out, j + 4 * CHUNK)
            if length == CHUNK:
                move(strip, i, out, j)
            elif length >= CHUNK // 2:
                move_half_chunk(strip, i, out, j)
                move_half_chunk(strip, i + length - CHUNK // 2, out, j + length - CHUNK // 2)
            else:
                for lane in range(length):
                    write(out, j + lane, read(strip, i + lane))
