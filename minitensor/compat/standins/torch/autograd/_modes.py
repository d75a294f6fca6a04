"""Inference mode, and anomaly detection."""

from typing import Any, Self

import numpy as np

from minitensor.core.mode import current_mode, switch
from minitensor.core.observers import Call, Observer, observers
from minitensor.core.rounding import widen
from minitensor.device import Setting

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


_watch, _anomaly = _NanWatch(), Setting(False)


def is_anomaly_enabled() -> bool:
    """Whether a backward pass that makes a NaN raises an error."""
    return _watch in observers


def _follow_setting() -> None:
    if _anomaly.get() != is_anomaly_enabled():
        (observers.append if _anomaly.get() else observers.remove)(_watch)


class detect_anomaly:
    """In this `with` block, a backward pass that makes a NaN raises an error that names the op."""

    def __init__(self, check_nan: bool = True) -> None:
        self._enabled, self._blocks = bool(check_nan), list[Any]()

    def __enter__(self) -> Self:
        self._blocks.append(_anomaly.covered(self._enabled))
        self._blocks[-1].__enter__()
        _follow_setting()
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks.pop().__exit__(None, None, None)
        _follow_setting()


class set_detect_anomaly(detect_anomaly):
    """Turn `detect_anomaly` on or off: for good as a plain call, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__(mode and check_nan)
        self._before = [_anomaly.get()]
        _anomaly.set(self._enabled)
        _follow_setting()

    def __enter__(self) -> Self:
        if self._before:  # it was no plain call after all
            _anomaly.set(self._before.pop())
        return super().__enter__()
