"""Moving the matrix product's operands between strided arrays and small contiguous panels."""

from typing import Any

from .compiler import inner
from .halves import load, store
from .lanes import WIDTH, gather, read, read_lanes, write

HEIGHT = 6  # rows in a tile: 12 registers of sums, which leaves AVX2 four for the operands


@inner
def fill_offsets(axes: Any, first: Any, count: Any, offsets: Any) -> None:
    """Offsets of `count` positions of a group of (size, stride) axes, innermost first.

    Positions wrap round. The rest of `offsets` repeats the last one, so that the spare lanes of an
    edge tile read valid memory.
    """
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
    for i in range(count, min(count + WIDTH, len(offsets))):
        write(offsets, i, read(offsets, count - 1))


@inner
def _adjacent(offsets: Any, first: Any) -> bool:
    """Whether WIDTH offsets name neighbouring elements, so that one vector move serves."""
    gaps = 0
    for lane in range(WIDTH):
        gaps |= read(offsets, first + lane) - read(offsets, first) - lane
    return gaps == 0


@inner
def pack_a(a: Any, base: Any, rows: Any, count: Any, ks: Any, depth: Any, panels: Any) -> None:
    """panels[i // HEIGHT, k, i % HEIGHT] = a[i, k]"""
    for i in range(0, count, HEIGHT):
        for k in range(depth):
            offset = base + read(ks, k)
            for lane in range(HEIGHT):
                write(panels, i * depth + k * HEIGHT + lane, read(a, offset + read(rows, i + lane)))


@inner
def pack_b(b: Any, base: Any, columns: Any, j: Any, ks: Any, depth: Any, panel: Any) -> None:
    """panel[k, lane] = b[k, j + lane]"""
    if _adjacent(columns, j):
        base += read(columns, j)
        for k in range(depth):
            write(panel, k * WIDTH, read_lanes(b, base + read(ks, k)))
    else:
        for k in range(depth):
            write(panel, k * WIDTH, gather(b, base + read(ks, k), columns, j))


@inner
def unpack(strip: Any, out: Any, base: Any, rows: Any, count: Any, columns: Any, j: Any, width: Any) -> None:
    """out[i, j + lane] = strip[i, lane]"""
    adjacent = width == WIDTH and _adjacent(columns, j)
    for i in range(count):
        offset = base + read(rows, i)
        if adjacent:
            write(out, offset + read(columns, j), read_lanes(strip, i * WIDTH))
        else:
            for lane in range(width):
                write(out, offset + read(columns, j + lane), read(strip, i * WIDTH + lane))


@inner
def convert(source: Any, target: Any, count: Any) -> None:
    for i in range(count):
        store(target, i, load(source, i))
