"""A row of WIDTH numbers held in vector registers, as a numba type.

Offsets count elements from the start of an array and are not checked. They may be negative.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from .compiler import FEATURES

WIDTH = 32 if "avx512f" in FEATURES else 16 if "avx" in FEATURES else 8  # two registers of float32


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of element args[1] of the array args[0]."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@intrinsic
def read(typing: Any, array: Any, offset: Any) -> Any:
    """One element."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=1)

    return array.dtype(array, types.intp), emit


@intrinsic
def write(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Store one element, or WIDTH neighbours."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), args[2].type.as_pointer())
        builder.store(args[2], address, align=1)

    return types.void(array, types.intp, value), emit


@intrinsic
def read_lanes(typing: Any, array: Any, offset: Any) -> Any:
    """WIDTH neighbouring elements."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.bitcast(_address(context, builder, signature, args), pointer), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def gather(typing: Any, array: Any, base: Any, offsets: Any, first: Any) -> Any:
    """`array[base + offsets[first + lane]]` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        origin = _address(context, builder, signature, args)
        table = builder.gep(context.make_array(offsets)(context, builder, args[2]).data, [args[3]])
        row = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane in map(ir.IntType(32), range(WIDTH)):
            element = builder.load(builder.gep(origin, [builder.load(builder.gep(table, [lane]))]), align=1)
            row = builder.insert_element(row, element, lane)
        return row

    return Lanes(array.dtype)(array, types.intp, offsets, types.intp), emit


@intrinsic
def multiply_add(typing: Any, scalar: Any, row: Any, total: Any) -> Any:
    """`scalar * row + total` in every lane, rounded once: a fused multiply-add."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[1].type
        first = builder.insert_element(ir.Constant(vector, None), args[0], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))
        name = f"llvm.fma.v{WIDTH}f{scalar.bitwidth}"
        fma = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)
        return builder.call(fma, [spread, args[1], args[2]])

    return total(scalar, row, total), emit
