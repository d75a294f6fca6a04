"""The fast form of `core.tensor_cores.block_product`, on the panels that `matmul.py` packs.

A tile of sums is first tried in float32 and int32 lanes. That is exact while every block's exponent is
moderate. A tile that meets inf, NaN or the ends of float32's range is done again in float64.

Exponents are kept beside the panels, two 16-bit ones to a word: in b's, those of the columns `lane` and
`lane + LANES`, and in a's the same one twice. So one addition serves a whole row of the tile.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import inlined, inner
from .lanes import LANES, WIDTH, Emitter, emitted, read, write

ROWS = 4 if LANES == 16 else 2  # of a tile. Each takes four registers: two of scales and two of sums.

# b's exponents carry float32's bias and a's none, so that a product's compares with a sum's bits.
BIAS = 127
_OF_ZERO, _OF_NON_FINITE = -2000, 8000
_LOWEST, _HIGHEST = BIAS - 100, BIAS + 120  # between these, no product that counts leaves float32's range

_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_PAIRS = ir.VectorType(ir.IntType(16), WIDTH)


@inlined
def _exponent(value: Any, least: Any, bias: Any) -> Any:
    field = np.float32(value).view(np.int32) >> 23 & 0xFF
    exponent = _OF_NON_FINITE if field == 0xFF else max(field - BIAS, least) + bias
    return np.int32(_OF_ZERO if value == 0 else exponent)


@inner
def note_rows(panel: Any, stride: Any, rows: Any, depth: Any, least: Any, exponents: Any) -> None:
    """Find the exponents of a's panel, and fill its last tile with zeros."""
    for i in range(rows * stride, (rows + ROWS - 1) // ROWS * ROWS * stride):
        write(panel, i, 0)
    for row in range(rows + -rows % ROWS):
        for i in range(row * stride, row * stride + depth):
            write(exponents, i, (_exponent(read(panel, i), least, 0) & 0xFFFF) * 0x10001)


@inner
def note_columns(panel: Any, width: Any, depth: Any, least: Any, exponents: Any) -> None:
    """The same for b's panel."""
    for k in range(depth):
        for column in range(width, WIDTH):
            write(panel, k * WIDTH + column, 0)
        for lane in range(LANES):
            low = _exponent(read(panel, k * WIDTH + lane), least, BIAS)
            high = _exponent(read(panel, k * WIDTH + LANES + lane), least, BIAS)
            write(exponents, k * LANES + lane, low & 0xFFFF | high << 16)


class _QuickTile:
    """Builds the IR for one tile. It works on variables, which LLVM keeps in registers."""

    def __init__(self, e: Emitter, fraction_bits: Any) -> None:
        self.e, self.ir = e, e.builder
        self.fraction_bits = self.spread(self.ir.trunc(fraction_bits, _WORDS.element))
        self.variable = functools.partial(cgutils.alloca_once_value, self.ir)
        self.highest, self.lowest = self.variable(_PAIRS(0)), self.variable(_PAIRS(-1))
        self.widest = self.variable(_WORDS(0))

    def spread(self, element: Any, lanes: int = LANES) -> Any:
        one = self.ir.insert_element(ir.VectorType(element.type, 1)(None), element, _WORDS.element(0))
        return self.e.pick(one, one, [0] * lanes)

    def element(self, data: Any, offset: Any) -> Any:
        return self.spread(self.ir.load(self.ir.gep(data, [offset])))

    def extreme(self, name: str, x: Any, y: Any) -> Any:
        return self.e.call(f"llvm.{name}.v{x.type.count}i{x.type.element.width}", x, y)

    def keep(self, name: str, variable: Any, value: Any) -> None:
        self.ir.store(self.extreme(name, self.ir.load(variable), value), variable)

    def scales(self, of_products: Any, sums: list[Any]) -> list[Any]:
        """2 ** (fraction bits - the block's exponent), for both halves of a row."""
        b = self.ir
        self.keep("umin", self.lowest, b.sub(of_products, _PAIRS(_OF_ZERO // 2)))  # zeros wrap to the top
        low, high = (b.bitcast(each, _WORDS) for each in sums)
        of_sums = b.or_(b.lshr(low, _WORDS(16)), b.and_(high, _WORDS(-1 << 16)))
        of_sums = b.lshr(b.shl(b.bitcast(of_sums, _PAIRS), _PAIRS(1)), _PAIRS(8))
        largest = self.extreme("smax", self.extreme("smax", of_products, _PAIRS(_LOWEST)), of_sums)
        self.keep("smax", self.highest, largest)
        top = b.mul(b.add(self.fraction_bits, _WORDS(2 * BIAS)), _WORDS(0x10001))
        pair = b.bitcast(b.shl(b.sub(b.bitcast(top, _PAIRS), largest), _PAIRS(7)), _WORDS)
        return [
            b.bitcast(each, _FLOATS) for each in (b.shl(pair, _WORDS(16)), b.and_(pair, _WORDS(-1 << 16)))
        ]

    def cut(self, value: Any, scale: Any) -> Any:
        """How many whole steps a term has."""
        return self.ir.fptosi(self.ir.fmul(value, scale), _WORDS)

    def as_float(self, steps: Any, scale: Any) -> Any:
        """The way back, toward zero."""
        b = self.ir
        size = self.e.call(f"llvm.abs.v{LANES}i32", steps, cgutils.false_bit)
        self.keep("umax", self.widest, size)
        # Without the bit after its first 24, a number rounds down.
        whole = b.bitcast(b.sitofp(b.and_(size, b.not_(b.lshr(size, _WORDS(24)))), _FLOATS), _WORDS)
        dropped = self.extreme("smax", b.sub(_WORDS(23), self.fraction_bits), _WORDS(0))
        whole = b.bitcast(b.and_(whole, b.shl(_WORDS(-1), dropped)), _FLOATS)
        step = b.sub(_WORDS(2 * BIAS << 23), b.bitcast(scale, _WORDS))
        return b.fmul(whole, b.bitcast(b.or_(step, b.and_(steps, _WORDS(-1 << 31))), _FLOATS))

    def add_block(self, sums: list[Any], a: Any, b: Any, rows: list[Any], first: Any, last: Any) -> None:
        (a, a_exponents), (b, b_exponents), build = a, b, self.ir
        largest = [self.variable(_PAIRS(_OF_ZERO)) for _ in rows]
        with cgutils.for_range(build, last, start=first) as loop:
            columns = self.e.load(b_exponents, build.mul(loop.index, first.type(LANES)), LANES)
            for row, each in zip(rows, largest, strict=True):
                own = self.element(a_exponents, build.add(row, loop.index))
                self.keep("smax", each, build.add(build.bitcast(own, _PAIRS), build.bitcast(columns, _PAIRS)))
        before = [*map(build.load, sums)]
        scales = [s for i, x in enumerate(largest) for s in self.scales(build.load(x), before[2 * i :][:2])]
        steps = [*map(self.variable, map(self.cut, before, scales))]
        with cgutils.for_range(build, last, start=first) as loop:
            start = build.mul(loop.index, first.type(WIDTH))
            halves = [self.e.load(b, self.e.offset(start, half * LANES), LANES) for half in range(2)]
            factors = [self.element(a, build.add(row, loop.index)) for row in rows]
            for i, each in enumerate(steps):
                term = self.cut(build.fmul(factors[i // 2], halves[i % 2]), scales[i])
                build.store(build.add(build.load(each), term), each)
        for each, count, scale in zip(sums, steps, scales, strict=True):
            build.store(self.as_float(build.load(count), scale), each)

    def was_exact(self) -> Any:
        b = self.ir
        wrapped = b.sub(_WORDS(-1 << 31), b.shl(_WORDS(2), self.fraction_bits))  # no sum that wrapped is less
        doubts = (
            b.icmp_signed(">", b.load(self.highest), _PAIRS(_HIGHEST)),
            b.icmp_unsigned("<", b.load(self.lowest), _PAIRS(_LOWEST - _OF_ZERO // 2)),
            b.icmp_unsigned(">=", b.load(self.widest), wrapped),
        )
        masks = [b.bitcast(each, ir.IntType(each.type.count)) for each in doubts]
        return functools.reduce(b.and_, [b.icmp_unsigned("==", mask, mask.type(0)) for mask in masks])


@intrinsic
def _add_quickly(
    typing: Any, a: Any, a_exponents: Any, b: Any, b_exponents: Any, sums: Any, place: Any, sizes: Any
) -> Any:
    """Add to one tile of `sums`, and return True; or leave it as it was, if that might not be exact."""

    def build(e: Emitter, a: Any, a_exponents: Any, b: Any, b_exponents: Any, sums: Any, *tuples: Any) -> Any:
        (top, stride, depth), (block, bits) = (cgutils.unpack_tuple(e.builder, each) for each in tuples)
        tile, corner = _QuickTile(e, bits), e.builder.mul(top, top.type(WIDTH))
        rows = [e.offset(e.builder.mul(top, stride), row, stride) for row in range(ROWS)]
        places = [e.offset(corner, i * LANES) for i in range(2 * ROWS)]
        values = [tile.variable(e.load(sums, each, LANES)) for each in places]
        with cgutils.for_range_slice(e.builder, depth.type(0), depth, block) as (first, _):
            last = e.call(f"llvm.smin.i{depth.type.width}", e.builder.add(first, block), depth)
            tile.add_block(values, (a, a_exponents), (b, b_exponents), rows, first, last)
        with e.builder.if_then(exact := tile.was_exact()):
            for each, value in zip(places, values, strict=True):
                e.store(sums, each, e.builder.load(value))
        return exact

    return emitted(types.boolean(a, a_exponents, b, b_exponents, sums, place, sizes), build)


@inlined
def _power_of_two(exponent: Any) -> Any:
    return np.int64(exponent + 1023 << 52).view(np.float64)


@inner
def _add_carefully(
    a: Any, b: Any, sums: Any, row: Any, stride: Any, depth: Any, adder: Any, work: Any
) -> None:
    """The rule itself, for one row of a tile."""
    (a, a_exponents), (b, _), (block, bits, floor, _, b_least), (largest, scales, steps) = a, b, adder, work
    for first in range(0, depth, block):
        last, numbers = min(first + block, depth), False
        for lane in range(WIDTH):
            before = read(sums, row * WIDTH + lane)
            numbers |= before == before
            write(largest, lane, max(_exponent(before, 1 - BIAS, 0), floor))
        if not numbers:  # as in a step that has overflowed: NaN stays NaN
            return
        for k in range(first, last):
            own = read(a_exponents, row * stride + k) >> 16
            for lane in range(WIDTH):
                exponent = np.int32(own + _exponent(read(b, k * WIDTH + lane), b_least, 0))
                write(largest, lane, max(read(largest, lane), exponent))
        for lane in range(WIDTH):
            scale = _power_of_two(bits - min(read(largest, lane), 2 * BIAS))
            write(scales, lane, scale)
            write(steps, lane, np.trunc(read(sums, row * WIDTH + lane) * scale))
        for k in range(first, last):
            factor = np.float64(read(a, row * stride + k))
            for lane in range(WIDTH):
                term = np.trunc(factor * read(b, k * WIDTH + lane) * read(scales, lane))
                write(steps, lane, read(steps, lane) + term)
        for lane in range(WIDTH):
            total = read(steps, lane) / read(scales, lane)
            field: Any = np.float64(total).view(np.int64) >> 52 & 0x7FF
            last_bit = max(field - 1023, 1 - BIAS) - min(bits, 23)
            cut = np.trunc(total * _power_of_two(-last_bit)) * _power_of_two(last_bit)
            write(sums, row * WIDTH + lane, cut + 0.0)


@inner
def add_strip(a: Any, stride: Any, rows: Any, b: Any, depth: Any, sums: Any, adder: Any, work: Any) -> None:
    """`sums += a @ b`, where each is a panel with its exponents.

    `adder` is the three fields of one, then the least exponents of a's format and of b's.
    """
    block, bits, floor, _, _ = adder
    fits = block << bits + 2 <= 1 << 31 and bits <= 26 and floor <= _LOWEST - BIAS  # in int32 and float32
    for top in range(0, rows, ROWS):
        tiny = False
        for i in range(top * WIDTH, (top + ROWS) * WIDTH):
            tiny |= (read(sums, i) != 0) & (abs(read(sums, i)) < 2.0 ** (_LOWEST - BIAS))
        place = top, stride, depth
        if tiny or not fits or not _add_quickly(a[0], a[1], b[0], b[1], sums, place, (block, bits)):
            for row in range(top, min(top + ROWS, rows)):
                _add_carefully(a, b, sums, row, stride, depth, adder, work)
