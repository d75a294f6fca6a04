"""Assertions about closeness, overflow and determinism."""

import contextlib
import dataclasses
import zlib
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from minitensor._tensor.names import guard
from minitensor.core.formats import FORMAT_OF, DTypeLike, as_format, bfloat16
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call
from minitensor.core.rounding import Array, comparable_bytes, round_to, widen
from minitensor.core.tensor import Tensor
from minitensor.doctor import Report, diagnose
from minitensor.doctor.tracker import Site, Tracker

from ._arguments import check_count, check_functions
from ._isolation import random_states, set_random_states

_OVERFLOWS = {
    "forward_overflow",
    "vanished_value",
    "hidden_saturation",
    "unscalable_gradient",
    "stale_gradient",
    "scale_search",
}


def _array(value: Any) -> Array:
    return value._array if isinstance(value, Tensor) else np.asarray(value)


def _numbers(name: str, value: Any) -> Array:
    array = _array(value)
    if array.dtype.kind not in "biuf" and array.dtype not in FORMAT_OF:
        raise TypeError(f"assert_close: {name} must be one tensor, array or number, got {value!r:.80}")
    return array.view(bfloat16.storage) if array.dtype == np.uint16 else array  # as `Tensor.numpy` gives it


def _ordinals(array: Array) -> Array:
    """Each float's place among all those of its dtype, with both zeros at 0."""
    bits = np.array(array).view(f"i{array.itemsize}")
    return np.where(bits < 0, np.iinfo(bits.dtype).min - bits, bits).astype(
        object if array.itemsize == 8 else int
    )


def assert_close(actual: Any, expected: Any, ulps: float = 1, *, dtype: DTypeLike | None = None) -> None:
    """Assert that each element is as close to what is expected as its dtype allows, give or take `ulps`.

    An inf, a NaN or a value too large for `dtype` matches only itself.

    Args:
        actual: A tensor, an array or a number.
        expected: The same, in the shape of `actual`, or one number for every element.
        ulps: How many units in the last place they may differ by. Neighbouring floats are 1 apart.
        dtype: The dtype that both are rounded to and counted in, by default that of `actual`. Name the half
            dtype for a float32 result that was computed in half.

    Between 1024 and 2048, the float16 numbers are the whole numbers:

    >>> from minitensor import testing
    >>> x = paddle.to_tensor([1026.0], "float16")
    >>> testing.assert_close(x, 1024, ulps=2)
    >>> testing.assert_close(x, 1024)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: 1 of 1 elements are more than 1 ulp of float16 ... is 1026.0 for 1024: 2 ulp.
    """
    __tracebackhide__ = True
    ours, theirs = _numbers("actual", actual), _numbers("expected", expected)
    unit = as_format(ours.dtype if dtype is None else dtype)
    if not (unit.is_float and isinstance(ulps, Real) and ulps >= 0):
        raise ValueError(f"assert_close: expected a float dtype and ulps >= 0, got {unit.name} and {ulps!r}")
    if theirs.ndim and ours.shape != theirs.shape:
        raise AssertionError(f"the shape is {list(ours.shape)}, but {list(theirs.shape)} was expected")
    x, y = (widen(each).ravel() for each in np.broadcast_arrays(ours, theirs))
    a, b = round_to(x, unit), round_to(y, unit)
    fits = np.isfinite(widen(a)) & np.isfinite(widen(b))
    special = np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, np.inf)
    apart = np.where(fits, np.abs(_ordinals(a) - _ordinals(b)).astype(float), special)
    if count := np.count_nonzero(apart > ulps):
        worst = int(apart.argmax())
        raise AssertionError(
            f"{count} of {apart.size} elements are more than {ulps} ulp of {unit} from what was "
            f"expected. The worst, at {list(map(int, np.unravel_index(worst, ours.shape)))}, is {x[worst]} "
            f"for {y[worst]}: {apart[worst]:g} ulp."
        )


@contextlib.contextmanager
def assert_no_overflow(*, allow_scale_search: bool = False) -> Iterator[Report]:
    """Assert that nothing overflows inside a `with` block or decorated function, on saturating chips too.

    The failure names the first cause.

    Args:
        allow_scale_search: Let a gradient overflow if the loss scale alone made it too large, and a dynamic
            scaler skips that step. This is normal early in a run.

    This chip gives 65504 for 60000 * 2, so a search for inf would find nothing:

    >>> from minitensor import testing
    >>> with paddle.device.simulate("ascend910a"), testing.assert_no_overflow():  # doctest: +ELLIPSIS
    ...     _ = paddle.full([1], 60000, "float16") * 2
    Traceback (most recent call last):
    AssertionError: error: hidden_saturation: scale, forward, step 0...
    """
    __tracebackhide__ = True
    with diagnose(ranks=False) as report:
        yield report
    for finding in report.findings:
        if finding.kind in _OVERFLOWS and not (allow_scale_search and finding.severity == "info"):
            raise AssertionError(str(finding))


def fingerprints(value: Any, name: str) -> dict[str, Any]:
    """Each leaf of nested lists and dicts by its path, in a form that is equal only if the bits are."""
    if isinstance(value, Mapping | list | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        return {k: v for key, item in items for k, v in fingerprints(item, f"{name}[{key!r}]").items()}
    if isinstance(value, Tensor | np.ndarray | np.generic):
        array = _array(value)
        return {name: (array.dtype, array.shape, comparable_bytes(array))}
    if callable(getattr(value, "state_dict", None)):
        return fingerprints(value.state_dict(), name)
    if dataclasses.is_dataclass(value):  # its repr would round the tensors in it, and leave most out
        return fingerprints(
            {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}, name
        )
    return fingerprints(vars(value), name) if isinstance(value, SimpleNamespace) else {name: repr(value)}


def differences(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    return [name for name in first | second if first.get(name) != second.get(name)]


class _Checksums(Tracker):
    def __init__(self) -> None:
        super().__init__()
        self.ops: list[tuple[Site, int]] = []

    def on_op(self, call: Call) -> None:
        super().on_op(call)
        if not current_mode().derivative_of:  # its inner steps are gone once a kernel has taken over
            bits = b"".join(comparable_bytes(out._array) for out in call.results)
            self.ops.append((self.site(call.op), zlib.crc32(bits)))


def assert_deterministic(function: Callable[[], Any], runs: int = 5) -> None:
    """Assert that `function()` returns the same bits each time, from the same random state.

    The failure names the first op whose result varied. Of the built-in devices, only the NPUs vary.

    Args:
        function: Returns what to compare: tensors, arrays, numbers or things with a `state_dict`, alone or
            in lists, dicts and dataclasses.
        runs: How many times to call it, at least 2. More runs catch rarer differences.

    >>> from minitensor import testing
    >>> def column_sums():
    ...     return paddle.randn([1000, 64]).sum(0)
    >>> with paddle.device.simulate("ascend910b"), paddle.device.deterministic():
    ...     testing.assert_deterministic(column_sums)
    >>> with paddle.device.simulate("ascend910b"):  # doctest: +ELLIPSIS
    ...     testing.assert_deterministic(column_sums)
    Traceback (most recent call last):
    AssertionError: result differs between run 1 and run 2. The first op to vary is reduce_sum, ...
    """
    __tracebackhide__ = True
    check_functions("assert_deterministic", function=function)
    check_count("assert_deterministic", "runs", runs, 2)
    states, outcomes = random_states(), list[Any]()
    for run in range(runs):
        set_random_states(states)
        with guard(), _Checksums() as checksums:
            result = function()
        if result is None:
            raise TypeError("assert_deterministic: the function must return what is to be compared, got None")
        outcomes[1:] = [(fingerprints(result, "result"), checksums.ops)]
        (first, first_ops), (latest, ops) = outcomes[0], outcomes[-1]
        if opaque := [name for name, each in latest.items() if isinstance(each, str) and " at 0x" in each]:
            raise TypeError(
                f"assert_deterministic: cannot compare {opaque[0]}, which is {latest[opaque[0]]}. "
                "Return tensors, arrays or numbers, in lists and dicts"
            )
        if changed := differences(first, latest):
            site = next((site for (site, a), (_, b) in zip(first_ops, ops, strict=False) if a != b), None)
            layer = f" in layer {site.layer}" if site and site.layer else ""
            cause = (
                site
                and f" The first op to vary is {site.op}{layer}, {site.phase}, at {site.file}:{site.line}."
            )
            raise AssertionError(
                f"{changed[0]} differs between run 1 and run {run + 1}.{cause or ''} If the device adds in a "
                "varying order, use device.deterministic(); otherwise the function keeps state between calls."
            )
