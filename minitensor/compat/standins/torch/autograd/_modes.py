"""Inference mode, and anomaly detection."""

from typing import Any, Self

import numpy as np

from minitensor.core.mode import current_mode, switch
from minitensor.core.observers import Call, Observer, observers
from minitensor.core.rounding import widen

from .._printing import grad_fn_of


class inference_mode(switch):
    """The same as `no_grad`, unless `mode` is False. Its tensors may be used anywhere afterwards."""

    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)  # a decorator without parentheses

    def __init__(self, mode: bool = True) -> None:
        super().__init__(grad_enabled=not mode)


class _NanWatch(Observer):
    def on_op(self, call: Call) -> None:
        mode, out = current_mode(), call.outputs[0]
        if mode.node is not None and not mode.derivative_of and np.isnan(widen(out._array)).any():
            raise RuntimeError(
                f"Function '{grad_fn_of(mode.node).name()}' returned nan values in its output."
            )


_watch = _NanWatch()


def is_anomaly_enabled() -> bool:
    """Whether a backward pass that makes a NaN raises an error."""
    return _watch in observers


def _set_anomaly(enabled: bool) -> None:
    if enabled != is_anomaly_enabled():
        (observers.append if enabled else observers.remove)(_watch)


class detect_anomaly:
    """In this `with` block, a backward pass that makes a NaN raises an error that names the op."""

    def __init__(self, check_nan: bool = True) -> None:
        self._enabled, self._before = bool(check_nan), is_anomaly_enabled()

    def __enter__(self) -> Self:
        _set_anomaly(self._enabled)
        return self

    def __exit__(self, *exception: object) -> None:
        _set_anomaly(self._before)


class set_detect_anomaly(detect_anomaly):
    """Turn `detect_anomaly` on or off: for good as a plain call, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__(mode and check_nan)
        _set_anomaly(self._enabled)
