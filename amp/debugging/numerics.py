"""Looking for inf and NaN: in one tensor, or in the result of every op."""

import enum
import functools
import os
import weakref
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Tensor
from minitensor.core.graph import Node, add_hook
from minitensor.core.mode import current_mode, set_node
from minitensor.core.observers import Call, Observer, observers
from minitensor.core.rounding import all_finite, ignore_float_errors, widen
from minitensor.core.tensor import Tensor as AnyTensor
from minitensor.ops.arguments import check_tensor

from .statistics import update_name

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
        checked_op_list: Check only these ops, named as in the AMP lists. "sqrt_grad" is the backward op.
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
    debug_path = ""  # where the reports go if a config names no folder

    def __init__(self, config: TensorCheckerConfig) -> None:
        self.config = config
        if config.output_dir is not None:
            os.makedirs(config.output_dir, exist_ok=True)

    def on_op(self, call: Call) -> None:
        mode = current_mode()
        if not mode.derivative_of:  # no device sees the inner steps of a derivative
            op = getattr(mode.node, "op", call.op)
            for out in call.results:
                self._look_at(out, op.name if mode.node is None else f"{op.name}_grad", op.name, op.label)

    def on_fill(self, tensor: AnyTensor) -> None:
        if tensor._format.is_float and not all_finite(tensor._array):  # a finite constant is no news
            self._look_at(tensor, "fill_constant", "full")

    def on_update(self, optimizer: Any, parameter: AnyTensor) -> None:
        name = update_name(optimizer)
        state = getattr(optimizer, "_states", {}).get(parameter)
        for tensor in parameter, *(state.slots.values() if state else ()):
            self._look_at(tensor, name, name[:-1], tensor_name=getattr(tensor, "name", None) or "out")

    def _look_at(self, tensor: AnyTensor, op: str, *aliases: str, tensor_name: str = "out") -> None:
        skipped, checked = self.config.skipped_op_list or (), self.config.checked_op_list or [op]
        if not tensor._format.is_float or op in skipped or "all" in skipped:
            return
        if {op, *aliases}.isdisjoint(checked):
            return
        if not set(aliases).isdisjoint(skipped):
            if not all_finite(tensor._array):
                warn(
                    f"the checker skips {op} here, but Paddle's needs that very name in the list",
                    UpstreamWarning,
                )
            return
        if op not in checked and not all_finite(tensor._array):
            warn(
                f"{op} is checked here, but Paddle's checker needs that very name in the list",
                UpstreamWarning,
            )
        _check(tensor, op, tensor_name, self.config.debug_mode, lambda line: self._report(line, tensor))

    def _report(self, line: str, tensor: AnyTensor) -> None:
        if not (folder := self.config.output_dir or self.debug_path):
            print(line)
            return
        log = Path(folder, f"worker_{tensor._device.profile.kind}.{os.getpid()}.log")
        with log.open("a", encoding="utf-8") as file:
            print(line, file=file)


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Check the result of every op and update from now on, in both passes. Backward ops end in `_grad`."""
    if not isinstance(checker_config, TensorCheckerConfig):
        raise TypeError(f"enable_tensor_checker: expected a TensorCheckerConfig, got {checker_config!r}")
    disable_tensor_checker()
    step, window = checker_config._steps, checker_config.debug_step
    checker_config._steps += 1
    if checker_config.enable and (window is None or window[0] <= step < window[1]):
        observers.append(_Checker(checker_config))


def disable_tensor_checker() -> None:
    """Stop checking."""
    observers[:] = [each for each in observers if type(each) is not _Checker]


def checker_config() -> TensorCheckerConfig | None:
    """That of the checker that is running, if one is."""
    return next((each.config for each in observers if type(each) is _Checker), None)


def set_nan_inf_debug_path(path: str | os.PathLike[str]) -> None:
    """Have the tensor checker write its reports to a log in this folder or, with "", print them again."""
    if folder := os.fspath(path):
        os.makedirs(folder, exist_ok=True)
    _Checker.debug_path = folder


class _LayerChecker(_Checker):
    """Checks one call of `forward`, and later the derivatives of the ops that it ran."""

    def __init__(self) -> None:
        super().__init__(TensorCheckerConfig(True))
        self._nodes: set[int] = set()  # by their order, so that no graph is kept alive
        self.in_forward = True

    def on_op(self, call: Call) -> None:
        if self.in_forward:
            self._nodes.update(out._node.order for out in call.outputs if out._node is not None)
        elif getattr(current_mode().node, "order", None) not in self._nodes:
            return
        try:
            super().on_op(call)
        except RuntimeError:
            self.on_gradients({})
            raise

    def _look_at(self, tensor: AnyTensor, op: str, *aliases: str, tensor_name: str = "out") -> None:
        if self.in_forward or current_mode().node is not None:
            super()._look_at(tensor, op, *aliases, tensor_name=tensor_name)

    def resume(self, node: weakref.ref[Node], grad: AnyTensor) -> None:
        """The hook on an output. Until now nothing was watching, so the pass has not said where it is."""
        set_node(node())
        if self not in observers:
            observers.append(self)

    def on_gradients(self, arrived: dict[Any, AnyTensor]) -> None:
        if not self.in_forward and self in observers:
            observers.remove(self)


def check_layer_numerics(func: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator for `forward`, which raises if any op inside it gives inf or NaN, in either pass.

    As in Paddle, it sets `stop_gradient=False` on the first input, so that its gradient is checked too.
    """

    @functools.wraps(func)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not (args and isinstance(args[0], Tensor)):
            raise RuntimeError("check_layer_numerics: First input of this layer must be tensor.")
        args[0].stop_gradient = False
        with _LayerChecker() as checker:
            result = func(self, *args, **kwargs)
        checker.in_forward = False
        for out in result if isinstance(result, list | tuple) else [result]:
            if isinstance(out, Tensor) and out._node is not None and not out.is_leaf:
                add_hook(out, functools.partial(checker.resume, weakref.ref(out._node)))
        return result

    return forward
