"""The vector instructions that the compiler will not find by itself, written as LLVM IR.

Offsets count elements from the start of an array and are not checked. They may be negative.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .compiler import FEATURES

LANES = 16 if "avx512f" in FEATURES else 8 if "avx" in FEATURES else 4  # float32 values in a register

# A tile of sums stays in registers, and leaves a few of them (of 32, or of 16) for the operands.
WIDTH = 2 * LANES
HEIGHT = 8 if LANES == 16 else 6
CHUNK = min(16, WIDTH)  # the elements that one `move` copies

HAS_BFLOAT16_DOT = "avx512bf16" in FEATURES

_INT = ir.IntType(32)


class Emitter:
    """Builds the IR of one intrinsic. `args` are its arguments, with each array as a pointer to its data."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.builder = builder
        self.args = [
            context.make_array(kind)(context, builder, arg).data if isinstance(kind, types.Array) else arg
            for kind, arg in zip(signature.args, args, strict=True)
        ]

    def offset(self, first: Any, count: int, stride: Any = 1) -> Any:
        """`first + count * stride`."""
        step = first.type(stride) if isinstance(stride, int) else stride
        return self.builder.add(first, self.builder.mul(first.type(count), step))

    def load(self, data: Any, offset: Any, count: int) -> Any:
        address = self.builder.gep(data, [offset])
        vector = ir.VectorType(data.type.pointee, count)
        return self.builder.load(self.builder.bitcast(address, vector.as_pointer()), align=1)

    def store(self, data: Any, offset: Any, value: Any) -> None:
        address = self.builder.bitcast(self.builder.gep(data, [offset]), value.type.as_pointer())
        self.builder.store(value, address, align=1)

    def pick(self, first: Any, second: Any, lanes: Any) -> Any:
        """A vector of those lanes of two vectors laid end to end."""
        return self.builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(list(lanes)))

    def call(self, name: str, *args: Any, result: Any = None) -> Any:
        kind = ir.FunctionType(result or args[0].type, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), args)


def emitted(signature: Any, build: Callable[..., Any]) -> Any:
    """What an intrinsic returns, for a function that takes an Emitter and the arguments."""

    def emit(*site: Any) -> Any:
        emitter = Emitter(*site)
        return build(emitter, *emitter.args)

    return signature, emit


@intrinsic
def read(typing: Any, array: Any, offset: Any) -> Any:
    """One element, with no test for a negative index."""
    return emitted(
        array.dtype(array, types.intp), lambda e, data, i: e.builder.load(e.builder.gep(data, [i]), align=1)
    )


@intrinsic
def write(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Store one element."""
    return emitted(types.void(array, types.intp, array.dtype), Emitter.store)


@intrinsic
def multiply_add(typing: Any, x: Any, y: Any, total: Any) -> Any:
    """`x * y + total` in float32, rounded once."""
    return emitted(types.float32(*[types.float32] * 3), lambda e, *args: e.call("llvm.fma.f32", *args))


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring an element into the second-level cache. Any offset is safe."""

    def build(e: Emitter, data: Any, i: Any) -> None:
        e.call(
            "llvm.prefetch.p0",
            e.builder.bitcast(e.builder.gep(data, [i]), cgutils.voidptr_t),
            _INT(0),
            _INT(2),
            _INT(1),
            result=ir.VoidType(),
        )

    return emitted(types.void(array, types.intp), build)


def _mover(count: int) -> Any:
    @intrinsic
    def move(typing: Any, source: Any, i: Any, target: Any, j: Any) -> Any:
        signature = types.void(source, types.intp, target, types.intp)
        return emitted(
            signature, lambda e, source, i, target, j: e.store(target, j, e.load(source, i, count))
        )

    return move


move, move_half_chunk, move_lanes = _mover(CHUNK), _mover(CHUNK // 2), _mover(LANES)


@intrinsic
def transpose(typing: Any, source: Any, i: Any, source_stride: Any, target: Any, j: Any, stride: Any) -> Any:
    """Copy a square of LANES x LANES elements, turned. Zipping its halves log2(LANES) times does that."""

    def build(e: Emitter, source: Any, i: Any, source_stride: Any, target: Any, j: Any, stride: Any) -> None:
        rows, half = (
            [e.load(source, e.offset(i, row, source_stride), LANES) for row in range(LANES)],
            LANES // 2,
        )
        zips = [[lane // 2 + start + lane % 2 * LANES for lane in range(LANES)] for start in (0, half)]
        for _ in range(LANES.bit_length() - 1):
            rows = [e.pick(rows[row], rows[row + half], lanes) for row in range(half) for lanes in zips]
        for row, values in enumerate(rows):
            e.store(target, e.offset(j, row, stride), values)

    return emitted(types.void(source, types.intp, types.intp, target, types.intp, types.intp), build)


@intrinsic
def sum_in_eight_lanes(typing: Any, row: Any, start: Any, count: Any) -> Any:
    """The sum of `count` >= 1 runs of eight: first lane by lane, then neighbouring lanes in pairs."""

    def build(e: Emitter, row: Any, start: Any, count: Any) -> Any:
        builder, total = e.builder, cgutils.alloca_once_value(e.builder, e.load(row, start, 8))
        with cgutils.for_range(builder, count, start=count.type(1)) as loop:
            builder.store(
                builder.fadd(builder.load(total), e.load(row, e.offset(start, 8, loop.index), 8)), total
            )
        lanes = builder.load(total)
        for distance in 1, 2, 4:
            lanes = builder.fadd(lanes, e.pick(lanes, lanes, [lane ^ distance for lane in range(8)]))
        return builder.extract_element(lanes, _INT(0))

    return emitted(row.dtype(row, types.intp, types.intp), build)


def _pairer(lanes: list[int]) -> Any:
    @intrinsic
    def pair(typing: Any, halves: Any, first: Any, second: Any, words: Any, j: Any) -> Any:
        def build(e: Emitter, halves: Any, first: Any, second: Any, words: Any, j: Any) -> None:
            e.store(words, j, e.pick(e.load(halves, first, CHUNK), e.load(halves, second, CHUNK), lanes))

        return emitted(types.void(halves, types.intp, types.intp, words, types.intp), build)

    return pair


# Two chunks of bfloat16 become one of words. The dot instruction adds a word's upper half first, so the
# earlier k goes there.
pair_neighbours = _pairer([lane ^ 1 for lane in range(2 * CHUNK)])
pair_rows = _pairer([lane // 2 + (1 - lane % 2) * CHUNK for lane in range(2 * CHUNK)])


class _Tile(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Tile({dtype})")


@register_model(_Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: _Tile) -> None:
        register = ir.VectorType(manager.lookup(tile.dtype).get_value_type(), LANES)
        super().__init__(manager, tile, ir.ArrayType(register, 2 * HEIGHT))


@intrinsic
def read_tile(typing: Any, sums: Any, offset: Any) -> Any:
    """HEIGHT rows of WIDTH sums, into registers."""

    def build(e: Emitter, sums: Any, at: Any) -> Any:
        return cgutils.pack_array(
            e.builder, [e.load(sums, e.offset(at, i * LANES), LANES) for i in range(2 * HEIGHT)]
        )

    return emitted(_Tile(sums.dtype)(sums, types.intp), build)


@intrinsic
def write_tile(typing: Any, sums: Any, offset: Any, tile: Any) -> Any:
    """The reverse of `read_tile`."""

    def build(e: Emitter, sums: Any, at: Any, tile: Any) -> None:
        for i in range(2 * HEIGHT):
            e.store(sums, e.offset(at, i * LANES), e.builder.extract_value(tile, i))

    return emitted(types.void(sums, types.intp, tile), build)


def _adder(steps: int) -> Any:
    @intrinsic
    def add_products(typing: Any, tile: Any, a: Any, i: Any, stride: Any, b: Any, j: Any) -> Any:
        """`tile[row, lane] += a[i + row * stride] * b[j + lane]`, rounded once: a fused multiply-add.

        Each further step takes the next column of `a`, and the next row of `b`.
        If the operands are words, each holds two bfloat16 terms, which are added one after the other.
        """

        def add_product(e: Emitter, total: Any, x: Any, y: Any) -> Any:
            if a.dtype != types.uint32:
                return e.call(f"llvm.fma.v{LANES}f{a.dtype.bitwidth}", x, y, total)
            return e.call("llvm.x86.avx512bf16.dpbf16ps.512", total, x, y)

        def build(e: Emitter, tile: Any, a: Any, i: Any, stride: Any, b: Any, j: Any) -> Any:
            sums = [e.builder.extract_value(tile, index) for index in range(2 * HEIGHT)]
            for step in range(steps):
                halves = [e.load(b, e.offset(j, step * WIDTH + half * LANES), LANES) for half in range(2)]
                for row in range(HEIGHT):
                    element = e.load(a, e.offset(e.offset(i, row, stride), step), 1)
                    spread = e.pick(element, element, [0] * LANES)
                    for half in range(2):
                        sums[2 * row + half] = add_product(e, sums[2 * row + half], spread, halves[half])
            return cgutils.pack_array(e.builder, sums)

        return emitted(tile(tile, a, types.intp, types.intp, b, types.intp), build)

    return add_products


add_products, add_four_products = _adder(1), _adder(4)
