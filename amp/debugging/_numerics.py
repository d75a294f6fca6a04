"""Looking for inf and NaN: in one tensor, or in the result of every op."""

import enum
import functools
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from minitensor._tensor import Tensor
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer, observers
from minitensor.core.rounding import ignore_float_errors, widen
from minitensor.core.tensor import Tensor as AnyTensor
from minitensor.ops.arguments import check_tensor

_SHORT = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64"}


class DebugMode(enum.Enum):
    """Which tensors `check_numerics` and the tensor checker report, and whether they then raise.

    Attributes:
        CHECK_NAN_INF_AND_ABORT: Report a tensor that holds inf or NaN, and raise RuntimeError.
        CHECK_NAN_INF: Report it, and go on.
        CHECK_ALL_FOR_OVERFLOW: Also report a float32 tensor with a value too large for float16.
        CHECK_ALL: Report every tensor, as `compare_accuracy` needs.

    >>> from minitensor.amp.debugging import DebugMode, check_numerics
    >>> x = paddle.to_tensor([70000.0])  # float16 ends at 65504
    >>> _ = check_numerics(x, "head", "x", DebugMode.CHECK_NAN_INF)
    >>> _ = check_numerics(x, "head", "x", DebugMode.CHECK_ALL_FOR_OVERFLOW)  # doctest: +ELLIPSIS
    [PRECISION] in [device=gpu:0, op=head, tensor=x, dtype=fp32], numel=1, num_zero=0, max=7.000000e+04, ...
    """

    CHECK_NAN_INF_AND_ABORT = 0
    CHECK_NAN_INF = 1
    CHECK_ALL_FOR_OVERFLOW = 2
    CHECK_ALL = 3


@ignore_float_errors
def _check(
    tensor: AnyTensor, op: str, name: str, mode: DebugMode, report: Callable[[str], Any]
) -> tuple[list[int], list[float]]:
    values = widen(tensor._array)
    nans, infs, zeros = counts = [
        int(each.sum()) for each in (np.isnan(values), np.isinf(values), values == 0)
    ]
    high, low = (float(f.reduce(values, None)) if values.size else 0.0 for f in (np.fmax, np.fmin))
    mean = float(values.sum(dtype=np.float64)) / max(values.size, 1)
    dtype = _SHORT.get(tensor._format.name, tensor._format.name)
    where = f"[device={tensor._device.place._label}, op={op}, tensor={name}, dtype={dtype}]"
    sizes = f"num_zero={zeros}, max={high:e}, min={low:e}, mean={mean:e}"
    if nans or infs:
        report(
            f"[PRECISION] [ERROR] in {where}, numel={values.size}, num_nan={nans}, num_inf={infs}, {sizes}"
        )
        if mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
            raise RuntimeError(
                f"There are NAN or INF (num_nan={nans}, num_inf={infs}, num_zero={zeros}) in {where}."
            )
    elif mode is DebugMode.CHECK_ALL or (
        mode is DebugMode.CHECK_ALL_FOR_OVERFLOW and dtype == "fp32" and max(high, -low) > 65504
    ):
        report(f"[PRECISION] in {where}, numel={values.size}, {sizes}")
    return counts, [high, low, mean]


def check_numerics(
    tensor: Tensor, op_type: str, var_name: str, debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
) -> tuple[Tensor, Tensor]:
    """Look for inf and NaN in one tensor. Return its `[nans, infs, zeros]` and its `[max, min, mean]`.

    A saturating device gives a finite number in place of inf, so this misses an overflow there.
    `amp.diagnose` finds it.

    Args:
        op_type: Any text, shown in the report as the op.
        var_name: Any text, shown as the tensor's name.
        debug_mode: What to print, and whether to raise. By default, an inf or NaN does both.

    >>> counts, values = paddle.amp.debugging.check_numerics(paddle.to_tensor([0.0, 1.0, 5.0]), "head", "x")
    >>> counts.tolist(), values.tolist()
    ([0, 0, 1], [5.0, 0.0, 2.0])
    """
    check_tensor("check_numerics: tensor", tensor)
    counts, sizes = _check(tensor, op_type, var_name, DebugMode(debug_mode), print)
    return tensor._like(np.array(counts, np.int64)), tensor._like(
        ignore_float_errors(np.array)(sizes, np.float32)
    )


class TensorCheckerConfig:
    """Settings for `enable_tensor_checker`, which looks for inf and NaN in the result of every op.

    Args:
        enable: If False, nothing is checked.
        debug_mode: What to report, and whether to raise: see `DebugMode`.
        output_dir: Write the reports to a log in this folder, for `compare_accuracy`, and do not print them.
        checked_op_list: Check only these ops, named as in the AMP lists or after their functions.
        skipped_op_list: Leave these out.
        debug_step: `[first, end]`: check only the steps in `range(first, end)`. Each call of
            `enable_tensor_checker` with this config begins a step, so call it once an iteration.
        stack_height_limit: No effect: the error has its whole traceback.

    >>> from minitensor.amp import debugging
    >>> mode = debugging.DebugMode.CHECK_NAN_INF
    >>> debugging.enable_tensor_checker(debugging.TensorCheckerConfig(True, mode, skipped_op_list=["log"]))
    >>> _ = paddle.zeros([1]).log()  # -inf, but skipped
    >>> _ = paddle.full([1], 12, "float16").exp()  # doctest: +ELLIPSIS
    [PRECISION] [ERROR] in [device=gpu:0, op=exp, tensor=out, dtype=fp16], numel=1, num_nan=0, num_inf=1, ...
    >>> debugging.disable_tensor_checker()
    """

    def __init__(
        self,
        enable: bool,
        debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
        output_dir: str | os.PathLike[str] | None = None,
        checked_op_list: Collection[str] | None = None,
        skipped_op_list: Collection[str] | None = None,
        debug_step: Sequence[int] | None = None,
        stack_height_limit: int = 1,
    ) -> None:
        if debug_step is not None and not (len(debug_step) == 2 and debug_step[0] < debug_step[1]):
            raise ValueError(f"TensorCheckerConfig: debug_step must be [first, end], got {debug_step}")
        if isinstance(checked_op_list, str) or isinstance(skipped_op_list, str):
            raise TypeError("TensorCheckerConfig: give the ops as a list, such as ['exp']")
        self.enable, self.debug_mode, self.output_dir = enable, DebugMode(debug_mode), output_dir
        self.checked_op_list, self.skipped_op_list = checked_op_list, skipped_op_list
        self.debug_step, self._steps = debug_step, 0


class _Checker(Observer):
    def __init__(self, config: TensorCheckerConfig) -> None:
        self._config = config
        if config.output_dir is not None:
            os.makedirs(config.output_dir, exist_ok=True)

    def on_op(self, call: Call) -> None:
        mode, config, out = current_mode(), self._config, call.outputs[0]
        if mode.derivative_of or not out._format.is_float:  # no device sees the inner steps of a derivative
            return
        op = getattr(mode.node, "op", call.op)
        name = op.name if mode.node is None else f"{op.name}_grad"
        names = {name, op.name, op.label}
        if names.isdisjoint(config.skipped_op_list or ()) and not names.isdisjoint(
            config.checked_op_list or names
        ):
            _check(out, name, "out", config.debug_mode, lambda line: self._report(line, out))

    def _report(self, line: str, tensor: AnyTensor) -> None:
        if self._config.output_dir is None:
            print(line)
            return
        log = Path(self._config.output_dir, f"worker_{tensor._device.profile.kind}.{os.getpid()}.log")
        with log.open("a", encoding="utf-8") as file:
            print(line, file=file)


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Check the result of every op from now on, in both passes. Backward ops end in `_grad`."""
    if not isinstance(checker_config, TensorCheckerConfig):
        raise TypeError(f"enable_tensor_checker: expected a TensorCheckerConfig, got {checker_config!r}")
    disable_tensor_checker()
    step, window = checker_config._steps, checker_config.debug_step
    checker_config._steps += 1
    if checker_config.enable and (window is None or window[0] <= step < window[1]):
        observers.append(_Checker(checker_config))


def disable_tensor_checker() -> None:
    """Stop checking."""
    observers[:] = [each for each in observers if not isinstance(each, _Checker)]


def check_layer_numerics(func: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator for `forward`, which raises if any op inside it gives inf or NaN."""

    @functools.wraps(func)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not (args and isinstance(args[0], Tensor)):
            raise RuntimeError("check_layer_numerics: First input of this layer must be tensor.")
        with _Checker(TensorCheckerConfig(True)):
            return func(self, *args, **kwargs)

    return forward
