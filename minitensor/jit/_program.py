"""A traced program as plain data, and running it. docs/jit.md describes the format.

Values are numbered in order: the inputs, the parameters, then the results of each step.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor._tensor import Tensor
from minitensor.core.formats import as_format
from minitensor.core.mode import switch
from minitensor.core.op import EVERY_OP
from minitensor.core.rounding import Array, round_to
from minitensor.device import Device
from minitensor.ops.indexing import assign, setitem

FORMAT, VERSION, SUFFIX = "minitensor.jit", 1, ".mtjit"


def known_ops() -> dict[str, Any]:
    return {op.id: op for op in reversed(EVERY_OP)}


def decode(data: Any, values: Sequence[Any]) -> Any:
    """An attribute, operand or result from its JSON form."""
    if isinstance(data, list):
        return tuple(decode(item, values) for item in data)
    match data:
        case {"value": number}:
            return values[number]
        case {"lengths": lengths, "times": times, "over": over, "plus": plus}:
            return math.prod(values[number].shape[axis] for number, axis in lengths) * times // over + plus
        case {"float": whole}:
            return float(decode(whole, values))
        case {"list": items}:
            return list(decode(items, values))
        case {"dict": pairs}:
            return dict(decode(pairs, values))
        case {"slice": ends}:
            return slice(*decode(ends, values))
        case {"dtype": name}:
            return as_format(name)
        case {"ellipsis": _}:
            return ...
    return data


def _constant(step: dict[str, Any], values: Sequence[Any], arrays: Sequence[Array]) -> Array:
    if "array" in step:
        return arrays[step["array"]].copy()  # a later step may write to it
    shape, dtype = decode(step["shape"], values), as_format(step["dtype"])
    if "items" in step:
        return round_to(np.reshape(decode(step["items"], values), shape), dtype)
    first, stride = decode(step["ramp"], values)
    return round_to(np.reshape(first + stride * np.arange(math.prod(shape)), shape), dtype)


def run(program: dict[str, Any], tensors: Sequence[Tensor], arrays: Sequence[Array], device: Device) -> Any:
    """Run the steps through the dispatcher, on the inputs followed by the parameters."""
    ops, values = known_ops(), list[Any](tensors)
    with switch(policy=None):  # the casts that tracing saw are steps
        for step in program["steps"]:
            if "write" in step:
                setitem(decode(step["write"], values), ..., decode(step["from"], values))
            elif "op" not in step:
                values.append(Tensor._wrap(_constant(step, values, arrays), device))
            else:
                op, inputs, attrs = (
                    ops[step["op"]],
                    decode(step["inputs"], values),
                    decode(step["attrs"], values),
                )
                result = assign(*inputs, **attrs) if op.name == "set_value" else op(*inputs, **attrs)
                values += result if op.returns_several else [result]
    return decode(program["result"], values)
