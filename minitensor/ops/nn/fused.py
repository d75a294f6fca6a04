"""What Paddle's fused ops share: each has kernels for only some dtypes, and most have none for a CPU."""

from collections.abc import Collection
from typing import Any

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.basics import implicit_cast
from minitensor.core.dialect import engine_error
from minitensor.core.formats import Format, bfloat16, float16, float32, float64
from minitensor.core.mode import current_mode, switch
from minitensor.ops.typing import Tensor

from .operands import check_optional

HALVES = float16, bfloat16
FLOATS = *HALVES, float32, float64

uncast = switch(policy=None)  # for the steps around a kernel, since `auto_cast` chooses once for the whole


def kernel_inputs(
    op: str, formats: Collection[Format], on_cpu: Collection[Format] = (), **inputs: Tensor | None
) -> list[Any]:
    """The inputs as `auto_cast` hands them to a kernel, which takes the first only in one of `formats`.

    `on_cpu` are those that its CPU kernel takes.
    """
    check_optional(**inputs)
    values, policy = [*inputs.values()], current_mode().policy
    tensors = [x for x in values if x is not None]
    device = tensors[0]._common_device(tensors)
    for i, target in enumerate(policy.input_formats(op, values, device) if policy else ()):
        if target and (x := values[i]) is not None and x._format is not target:
            values[i] = implicit_cast(x, dtype=target)
    first, on_host = next(x._format for x in values if x is not None), device.place.is_cpu_place()
    if first not in formats and not (on_host and first in on_cpu):
        problem = f"Paddle's {op} has no kernel for {first}, only for {', '.join(map(str, formats))}; "
        raise engine_error(TypeError, problem, "convert with {convert}")
    if on_host and first not in on_cpu:
        warn(f"Paddle's {op} has no CPU kernel for {first}; use a GPU", UpstreamWarning)
    return values


def check_same_dtype(**inputs: Tensor | None) -> None:
    """Each of these is None, or has the dtype of the first."""
    (name, first), *others = ((name, x._format) for name, x in inputs.items() if x is not None)
    for other, found in others:
        if found is not first:
            problem = f"{other} must have the dtype of {name}, {first}, got {found}; "
            raise engine_error(ValueError, problem, "convert with {convert}")
