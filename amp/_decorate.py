"""`decorate`: preparing models and optimizers for O2, where the weights themselves are halves."""

import functools
from typing import Any

from minitensor._errors import one_of, warn
from minitensor._tensor import Tensor
from minitensor.core.formats import as_format, float16, float32
from minitensor.core.mutation import convert
from minitensor.core.observers import notify, prescribed
from minitensor.core.rounding import round_to
from minitensor.core.tensor import check_supported
from minitensor.device import resolve
from minitensor.nn import Layer
from minitensor.optimizer import NpuFusedOptimizerBase, Optimizer

from ._auto_cast import HALVES, why_unavailable

Excluded = Layer | type[Layer]


def decorate(
    models: Layer | list[Layer],
    optimizers: Optimizer | list[Optimizer] | None = None,
    level: str = "O1",
    dtype: str = "float16",
    master_weight: bool | None = None,
    save_dtype: str | None = None,
    master_grad: bool = False,
    excluded_layers: Excluded | list[Excluded] | None = None,
) -> Any:
    """Prepare models for `auto_cast` at "O2", by rounding their parameters and buffers to `dtype` in place.

    BatchNorm, LayerNorm and InstanceNorm stay float32. Return `models`, or `(models, optimizers)`.

    Args:
        optimizers: Those that train the models. Pass them so that they keep master weights.
        level: "O2", or "O1", at which nothing is changed and the arguments below have no effect.
        dtype: "float16" or "bfloat16". Give `auto_cast` the same.
        master_weight: Unless False, the optimizers keep a float32 copy of each half parameter, its master,
            in which updates too small for a half add up. The fused optimizers cannot.
        save_dtype: The dtype of the floats in each model's `state_dict()`, and so in its files.
        master_grad: Gradients, though computed in half, are kept and accumulated in float32.
        excluded_layers: More to keep float32: layers, with their sublayers, or classes of layer.
            A weight that one shares with any other layer is rounded all the same.

    >>> model = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2), nn.Linear(2, 2))
    >>> model = paddle.amp.decorate(model, level="O2", excluded_layers=model[2])
    >>> [layer.weight.dtype for layer in model]
    [paddle.float16, paddle.float32, paddle.float32]
    """
    one_of("decorate", "level", level, ("O1", "O2"))
    half = HALVES[one_of("decorate", "dtype", dtype, HALVES)]
    result = models if optimizers is None else (models, optimizers)
    if level == "O1" or not resolve(None).profile.amp:
        return result

    layers = _listed("models", models, Layer)
    if any(getattr(model, "_is_data_parallel", False) for model in layers):
        raise RuntimeError("decorate: decorate the model first, and wrap it in DataParallel afterwards")
    steppers = (
        [] if optimizers is None else _listed("optimizers", optimizers, Optimizer, NpuFusedOptimizerBase)
    )
    master_grad = prescribed("master_grad", decorate, "master_grad", master_grad)
    if steppers:
        master_weight = prescribed("master_weights", decorate, "master_weight", master_weight)
    for fused in (type(each).__name__ for each in steppers if isinstance(each, NpuFusedOptimizerBase)):
        message = f"decorate: {fused} keeps no master weights, so small updates to halves are lost"
        if master_weight:
            raise ValueError(f"{message}; use one of Paddle's optimizers, or level='O1'")
        if master_weight is None:
            warn(f"{message}. Pass master_weight=False if that is meant.")
    one_of("decorate", "save_dtype", save_dtype, (None, "float16", "bfloat16", "float32", "float64"))
    every = [layer for model in layers for layer in model.sublayers(include_self=True)]
    excluded = _excluded(every, excluded_layers)
    cast = [layer for layer in every if layer not in excluded and not _is_left_alone(layer)]
    # As in Paddle, a weight that any of these holds is cast, and what is float16 already stays so.
    tensors = [t for layer in cast for t in layer._own_tensors() if t._format.is_float]
    tensors = [t for t in tensors if t._format is not float16]
    if reason := why_unavailable(half):
        warn(f"decorate: {reason}")
        notify("on_autocast", None, reason)
        return result
    for tensor in tensors:
        check_supported(half, tensor._device)
        check_supported(as_format(save_dtype or half), tensor._device)

    for layer in excluded:
        layer._cast_to_low_precision = False  # so that a later call leaves it alone too
    for layer in cast:
        layer._dtype = dtype
    for layer in every:
        for parameter in layer.parameters(False) if master_grad else ():
            parameter._grad_format = float32
        if save_dtype is not None:
            layer._save_dtype = as_format(save_dtype)
            layer.register_state_dict_hook(functools.partial(_saved_as, layer))
    for tensor in tensors:
        convert(tensor, half)
    for optimizer in steppers:
        optimizer._multi_precision = master_weight is not False
    return result


def _listed(argument: str, value: Any, kind: type, *others: type) -> list[Any]:
    if not isinstance(value, (kind, *others, list)):
        raise TypeError(
            f"decorate: {argument} must be one {kind.__name__} or a list, got {type(value).__name__}"
        )
    items = value if isinstance(value, list) else [value]
    for item in items:
        if not isinstance(item, (kind, *others)):
            raise RuntimeError(
                f"decorate: each of {argument} must be a {kind.__name__}, got {type(item).__name__}"
            )
    return items


def _excluded(layers: list[Layer], excluded: Any) -> set[Layer]:
    classes, instances = [], []
    for item in excluded if isinstance(excluded, list) else [] if excluded is None else [excluded]:
        if isinstance(item, Layer):
            instances += item.sublayers(include_self=True)
        elif isinstance(item, type) and issubclass(item, Layer):
            classes.append(item)
        else:
            raise TypeError(
                f"decorate: excluded_layers must be a Layer, a class of Layer or a list, got {item!r}"
            )
    return {*instances, *(layer for layer in layers if isinstance(layer, tuple(classes)))}


def _is_left_alone(layer: Layer) -> bool:
    if layer._dtype == "float16" or not layer._cast_to_low_precision:
        return True
    return getattr(layer, "_stays_float32", False)


def _saved_as(model: Layer, state: dict[str, Tensor]) -> None:
    """Put copies of the model's floats into a state dict, which may hold an outer layer's entries too."""
    own = {tensor._memory for tensor in (*model.parameters(), *model.buffers())}
    for key, tensor in state.items():
        if tensor._format.is_float and tensor._memory in own:
            state[key] = tensor._like(round_to(tensor._array.copy(), model._save_dtype))
            state[key].name = tensor.name
