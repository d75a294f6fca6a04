"""Asserting that tensors are close."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from minitensor.core.formats import bfloat16, float16, float32, float64

from ._creation import tensor
from ._tensor import Tensor

_TOLERANCES = {
    float16: (1e-3, 1e-5),
    bfloat16: (1.6e-2, 1e-5),
    float32: (1.3e-6, 1e-5),
    float64: (1e-7, 1e-7),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless `abs(actual - expected) <= atol + rtol * abs(expected)` everywhere.

    It takes tensors, arrays, numbers, and sequences and mappings of them. The default tolerances go by dtype.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("Both 'rtol' and 'atol' must be either specified or omitted.")
    checks = {"shape": True, "device": check_device, "dtype": check_dtype, "stride": check_stride}
    for where, a, b in _pairs(actual, expected, ""):
        problem = a if isinstance(a, str) else _unlike(a, b, checks) or _apart(a, b, rtol, atol, equal_nan)
        if problem:
            problem += f"\n\nThe failure occurred for item {where}" if where else ""
            raise AssertionError(msg(problem) if callable(msg) else msg or problem)


def _pairs(a: Any, b: Any, where: str) -> list[tuple[str, Any, Any]]:
    """The tensors to compare, and their places. Containers that do not match give a message instead."""
    if all(isinstance(each, Sequence) and not isinstance(each, str) for each in (a, b)):
        a, b = dict(enumerate(a)), dict(enumerate(b))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        if a.keys() != b.keys():
            return [(where, f"The keys or lengths do not match: {list(a)} != {list(b)}", None)]
        return [pair for key in a for pair in _pairs(a[key], b[key], f"{where}[{key!r}]")]
    if a is None and b is None:
        return []
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return [(where, a, b)]
    if any(isinstance(a, kind) and isinstance(b, kind) for kind in (np.ndarray, int | float | np.generic)):
        return [(where, *(tensor(np.asarray(each), device="cpu") for each in (a, b)))]  # type: ignore[list-item]
    raise TypeError(f"No comparison pair was able to handle inputs of type {type(a)} and {type(b)}.")


def _unlike(a: Tensor, b: Tensor, checks: dict[str, bool]) -> str | None:
    for name in filter(checks.get, checks):
        ours, theirs = (x.stride() if name == "stride" else getattr(x, name) for x in (a, b))
        if ours != theirs:
            return f"The values for attribute '{name}' do not match: {ours} != {theirs}."
    return None


def _apart(a: Tensor, b: Tensor, rtol: Any, atol: Any, equal_nan: bool) -> str | None:
    if rtol is None:
        rtol, atol = map(max, *(_TOLERANCES.get(x._format, (0, 0)) for x in (a, b)))
    ours, theirs = (x._real_values().astype(np.float64) for x in (a, b))
    exact = not (rtol or atol or a._format.is_float)  # float64 cannot tell large integers apart
    wrong = a._read() != b._read() if exact else ~np.isclose(ours, theirs, rtol, atol, equal_nan)
    if not wrong.any():
        return None
    with np.errstate(invalid="ignore"):
        gaps = np.where(wrong, abs(ours - theirs), 0)
    worst = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        f"{'Tensor-likes' if a.ndim else 'Scalars'} are not {'close' if rtol or atol else 'equal'}!\n\n"
        f"Mismatched elements: {wrong.sum()} / {wrong.size} ({wrong.mean():.1%})\n"
        f"Greatest absolute difference: {gaps[worst]} at index {worst} (rtol={rtol}, atol={atol})"
    )
