"""`jit.save`: trace a model at several sizes, merge the traces, check the result and write it."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from minitensor._common.conversion import as_bits
from minitensor._common.files.atomic import PathLike, write_atomically
from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Tensor
from minitensor.core.basics import as_type
from minitensor.core.formats import FORMAT_OF, Format
from minitensor.core.mode import no_grad
from minitensor.core.rounding import Array, comparable_bytes, round_to
from minitensor.device import deterministic, resolve
from minitensor.nn import Layer

from ._inputs import Signature, leaves
from ._merge import Merger
from ._program import FORMAT, SUFFIX, VERSION, run
from ._to_static import remembered_spec
from ._trace import Trace, TraceError

_NO_EFFECT = {"clip_extra", "combine_params", "separate_parameters", "skip_prune_program", "with_hook"}


def save(
    layer: Layer | Callable[..., Any], path: PathLike, input_spec: Sequence[Any] | None = None, **configs: Any
) -> None:
    """Trace a layer in eval mode, or a function, and write it with its parameters to `path + ".mtjit"`.

    Only `jit.load` reads the file: Paddle Inference cannot. The parameters are stored, and computed with,
    in the `save_dtype` that `amp.decorate` was given. Under `auto_cast`, the casts are saved too.

    Args:
        input_spec: An `InputSpec`, an example tensor or a plain value for each argument; lists and dicts
            of them too. By default it is the one from `to_static`, or that of the latest call since.
        configs: `clip_extra`, `combine_params`, `separate_parameters`, `skip_prune_program` and `with_hook`
            have no effect. Hooks always run.
    """
    if not callable(layer):
        raise TypeError(f"jit.save: expected a Layer or a function, got {type(layer).__name__}")
    if unknown := configs.keys() - _NO_EFFECT:
        raise ValueError(f"jit.save: {min(unknown)} is not supported; the whole of forward is always saved")
    if not isinstance(path, str | os.PathLike) or not os.path.basename(path):
        raise ValueError(f"jit.save: path must end in a file prefix, such as 'out/model', got {path!r}")
    signature = Signature(remembered_spec(layer) if input_spec is None else input_spec)
    model = layer if isinstance(layer, Layer) else Layer()
    parameters = list(dict.fromkeys([*model.parameters(), *model.buffers()]))
    with _ready_to_trace(model, parameters), no_grad(), deterministic():
        program, constants = _capture(layer, signature, parameters)
        arrays = [*(each._array for each in parameters), *constants]
    program["parameters"] = [{"name": each.name, "trainable": each._requires_grad} for each in parameters]
    header = np.frombuffer(json.dumps({"format": FORMAT, "version": VERSION} | program).encode(), np.uint8)
    with write_atomically(os.fspath(path) + SUFFIX) as file:
        np.savez(file, *map(_storable, arrays), program=header)


def _storable(array: np.ndarray) -> np.ndarray:
    """NumPy's files lack our narrowest dtypes. A float8 goes as bytes, in a field that bears its name."""
    format = FORMAT_OF[array.dtype]
    return array.view([(format.name, np.uint8)]) if format.is_float8 else as_bits(array)


@contextlib.contextmanager
def _ready_to_trace(model: Layer, parameters: list[Tensor]) -> Iterator[None]:
    """Eval mode, and the floats in the dtype that they will be stored in."""
    modes = [(layer, layer.training) for layer in model.modules()]
    arrays = [each._array for each in parameters]
    try:
        model.eval()
        for layer in model.modules():
            if dtype := getattr(layer, "_save_dtype", None):
                for each in *layer.parameters(), *layer.buffers():
                    each._array = round_to(each._array, dtype) if each._format.is_float else each._array
        yield
    finally:
        for layer, training in modes:
            layer.training = training
        for each, array in zip(parameters, arrays, strict=True):
            each._array = array


def _capture(
    function: Callable[..., Any], signature: Signature, parameters: list[Tensor]
) -> tuple[dict[str, Any], list[Array]]:
    """The program and its constants, from the first choice of sizes that the model accepts."""
    device = parameters[0]._device if parameters else resolve(None)
    weights = max(parameters, key=lambda each: each._array.size)._format if parameters else None
    mismatched = any(
        spec.dtype._format.is_float and spec.dtype._format is not weights for spec in signature.specs
    )
    failure: Exception | None = None
    for cast_to in (None, weights) if weights and weights.is_float and mismatched else (None,):
        for axes, probes in signature.probes(device):
            try:
                *traces, check = (
                    _trace(function, signature, inputs, parameters, cast_to) for inputs in probes
                )
            except TraceError:
                raise
            except (ValueError, IndexError, TypeError, AssertionError, RuntimeError) as error:
                failure = failure or error
                continue
            if cast_to is not None:
                warn(
                    f"jit.save: the inputs are cast to the stored {cast_to.name}, as Paddle would not",
                    UpstreamWarning,
                )
            merged = Merger(traces)
            program = {"inputs": signature.describe(axes), "steps": merged.steps, "result": merged.result}
            _check(check.output, lambda: run(program, [*probes[-1], *parameters], merged.arrays, device))  # noqa: B023
            return program, merged.arrays
    assert failure is not None
    failure.add_note(f"jit.save could not run the model on inputs like {signature.specs}")
    raise failure


def _trace(
    function: Callable[..., Any],
    signature: Signature,
    inputs: list[Tensor],
    parameters: list[Tensor],
    cast_to: Format | None,
) -> Trace:
    inputs = [x._like(x._array.copy()) for x in inputs]  # the model may write to them

    def call() -> Any:
        return function(
            *signature.arguments(
                [as_type(x, cast_to) if cast_to and x._format.is_float else x for x in inputs]
            )
        )

    return Trace(call, inputs, parameters)


def _check(expected: Any, replay: Callable[[], Any]) -> None:
    """The program must give the model's own bits at a size that it was not fitted to."""

    def bits(result: Any) -> list[Any]:
        return [
            (x._array.shape, comparable_bytes(x._array)) if isinstance(x, Tensor) else x
            for x in leaves(result)
        ]

    with contextlib.suppress(ValueError, IndexError):
        if bits(replay()) == bits(expected):
            return
    raise TraceError(
        "the traced program does not give the model's results on a new input. The model may depend on "
        "randomness or on its input's size in a way that a trace cannot hold; fix the InputSpec's lengths."
    )
