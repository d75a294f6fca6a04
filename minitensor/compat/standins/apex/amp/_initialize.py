"""`initialize`: preparing models, optimizers and the process for one of the levels."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._dtypes import checked
from torch.amp._policy import map_tensors
from torch.nn.modules.batchnorm import _BatchNorm

from minitensor._common.distributed.collectives import broadcast_state
from minitensor._errors import warn
from minitensor.amp.loss_scale import LossScale
from minitensor.core.formats import Format, float16, float32
from minitensor.core.mutation import convert
from minitensor.core.observers import notify, prescribed
from minitensor.core.tensor import check_supported

from ..parallel.LARC import LARC
from . import _amp_state, _casts
from ._amp_state import LossScaler, maybe_print
from ._combined import is_fused
from ._levels import LEVELS, SUMMARIES, Properties, properties_of, usable_scale, why_not_combined
from ._stash import Stash, master_params


def initialize(
    models: Any,
    optimizers: Any = None,
    enabled: bool = True,
    opt_level: str = "O1",
    cast_model_type: torch.dtype | None = None,
    patch_torch_functions: bool | None = None,
    keep_batchnorm_fp32: bool | str | None = None,
    master_weights: bool | None = None,
    loss_scale: float | str | None = None,
    cast_model_outputs: torch.dtype | None = None,
    num_losses: int = 1,
    verbosity: int = 1,
    dynamic_init_scale: float = 2.0**16,
    scale_growth_factor: float = 2.0,
    scale_backoff_factor: float = 0.5,
    scale_window: int = 2000,
    min_loss_scale: float | None = None,
    max_loss_scale: float = 2.0**24,
    combine_grad: bool | None = None,
    combine_ddp: bool | None = None,
    ddp_replica_count: int = 4,
    user_cast_preferred: bool | None = None,
    check_combined_tensors: bool | None = None,
) -> Any:
    """Prepare a model and an optimizer, or lists of them, in place. Return them in the form given.

    - "O0": everything is float32.
    - "O1": the weights stay float32, and the functions on APEX's lists cast their inputs, on every thread.
    - "O2": the model is float16 but for batch norm, and the optimizer updates float32 master weights.
    - "O3": the model is float16.

    O1 and O2 scale the loss dynamically. An argument that is None leaves the choice to the level.
    `ddp_replica_count` has no effect, nor has `check_combined_tensors`: the buffers are always checked.
    """
    result = models if optimizers is None else (models, optimizers)
    if not enabled:
        notify("on_autocast", None, "amp.initialize was given enabled=False")
        _begin(Properties(), [], verbosity)
        return result
    properties = properties_of(
        opt_level,
        cast_model_type=cast_model_type,
        patch_torch_functions=patch_torch_functions,
        keep_batchnorm_fp32=keep_batchnorm_fp32,
        master_weights=prescribed("master_weights", initialize, "master_weights", master_weights),
        loss_scale=loss_scale,
        combine_grad=combine_grad,
        combine_ddp=combine_ddp,
        ddp_replica_count=ddp_replica_count,
        user_cast_preferred=user_cast_preferred,
        check_combined_tensors=check_combined_tensors,
    )
    if dynamic := properties.loss_scale == "dynamic":
        first = prescribed("scale", initialize, "dynamic_init_scale", dynamic_init_scale)
        first = min(first, max_loss_scale or math.inf)
    else:
        first = prescribed("scale", initialize, "loss_scale", properties.loss_scale)
    first = usable_scale("dynamic_init_scale", first)
    floor, ceiling = float(min_loss_scale or 0), float(max_loss_scale or math.inf)
    rule = LossScale(
        first, scale_growth_factor, scale_backoff_factor, scale_window, floor=floor, ceiling=ceiling
    )
    scalers = [LossScaler(rule, dynamic) for _ in range(num_losses)]

    modules = _listed("models", models, torch.nn.Module)
    steppers = [] if optimizers is None else _listed("optimizers", optimizers, torch.optim.Optimizer, LARC)
    for model in modules:
        _check_model(model, properties)
    to_cast = {tensor for model in modules for tensor in _tensors_to_cast(model, properties)}
    _check_optimizers(steppers, properties, to_cast)

    notify("on_autocast", None, "amp.initialize was given opt_level O0" if opt_level == "O0" else None)
    _begin(properties, scalers, verbosity)
    _announce(properties, opt_level, any(map(is_fused, steppers)))
    for tensor in to_cast:
        convert(tensor, checked(properties.cast_model_type))
    for model in modules:
        _wrap_model(model, checked(properties.cast_model_type or None), checked(cast_model_outputs))
        if properties.combine_ddp:
            broadcast_state(dict(model.named_parameters()))
    for optimizer in steppers:
        Stash(optimizer, properties)
    return result


def _begin(properties: Properties, scalers: list[LossScaler], verbosity: int) -> None:
    _amp_state.opt_properties, _amp_state.loss_scalers, _amp_state.verbosity = properties, scalers, verbosity
    patch, preferred = properties.patch_torch_functions, properties.user_cast_preferred
    _amp_state.handle = _casts.init(patch, verbose=verbosity == 2, user_cast_preferred=preferred)


def _announce(properties: Properties, level: str, fused: bool) -> None:
    maybe_print(
        f"Selected optimization level {level}:  {SUMMARIES[level]}\n\n"
        f"Defaults for this optimization level are:\n{LEVELS[level]}\n"
        f"After processing overrides, optimization options are:\n{properties}",
        rank0=True,
    )
    if properties.check_combined_tensors and not (properties.combine_grad or fused):
        maybe_print("check_combined_tensors has no effect without combine_grad or a fused optimizer.", True)


# ---- Checks, which all come before any change


def _listed(argument: str, value: Any, kind: type, *wrappers: type) -> list[Any]:
    items = value if isinstance(value, list) else [value]
    for item in items:
        if not isinstance(item, (kind, *wrappers)):
            raise TypeError(
                f"amp.initialize: {argument} must be one {kind.__name__} or a list, got {type(item).__name__}"
            )
    return items


def _check_model(model: Any, properties: Properties) -> None:
    if any(kind.__name__ in ("DataParallel", "DistributedDataParallel") for kind in type(model).__mro__):
        raise RuntimeError(
            f"Incoming model is an instance of {type(model).__name__}. Parallel wrappers should only be "
            "applied to the model(s) AFTER the model(s) have been returned from amp.initialize."
        )
    if properties.combine_ddp and not torch.distributed.is_initialized():
        raise NotImplementedError(
            "amp.initialize: combine_ddp is not supported without a process group; "
            "call torch.distributed.init_process_group first"
        )
    for name, tensor in *model.named_parameters(), *model.named_buffers():
        unfit = tensor._format.is_float and (tensor._format is float16 or tensor.is_cpu)
        if unfit and not _amp_state.allow_incoming_model_not_fp32:
            advice = "move the model to the device first" if tensor.is_cpu else "do not call .half() on it"
            raise RuntimeError(
                f"Found param or buffer {name} with type {tensor.type()}, expected float32 on an NPU or a "
                f"GPU. To use amp.initialize, {advice}."
            )
        if tensor._format.is_float and properties.cast_model_type:
            check_supported(checked(properties.cast_model_type), tensor._device)


def _check_optimizers(optimizers: list[Any], properties: Properties, to_cast: set[Tensor]) -> None:
    for position, optimizer in enumerate(optimizers):
        if hasattr(optimizer, "_amp_stash") or optimizer in optimizers[:position]:
            raise RuntimeError("A given optimizer should only be passed through amp.initialize once.")
        if is_fused(optimizer) and (reason := why_not_combined(properties)):
            raise RuntimeError(f"amp.initialize at {properties.opt_level}: a fused optimizer {reason}")
        for parameter in master_params(optimizer) if properties.master_weights else ():
            dtype = properties.cast_model_type if parameter in to_cast else parameter.dtype
            if parameter.requires_grad and dtype not in (torch.float16, torch.float32):
                raise TypeError(f"Optimizer's parameters must be either float32 or float16, got {dtype}")


# ---- The model


def _tensors_to_cast(model: Any, properties: Properties) -> Iterator[Tensor]:
    for module in model.modules() if properties.cast_model_type else ():
        if not (properties.keep_batchnorm_fp32 and isinstance(module, _BatchNorm) and module.affine):
            own = *module.parameters(recurse=False), *module.buffers(recurse=False)
            yield from (tensor for tensor in own if tensor._format.is_float)


def _wrap_model(model: Any, dtype: Format | None, outputs: Format | None) -> None:
    if dtype or outputs:
        model.forward = functools.update_wrapper(
            _CastingForward(model.forward, dtype, outputs or float32), model.forward, updated=()
        )
    for module in model.modules() if dtype else ():
        module._register_state_dict_hook(_saved_as_float32)


@dataclass(eq=False)
class _CastingForward:
    """A model's `forward`, between casts. Unlike a closure, it follows a copy of the model."""

    forward: Callable[..., Any]
    inputs: Format | None
    outputs: Format

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.inputs:
            args, kwargs = map_tensors(self._as_input, (args, kwargs))
        return map_tensors(self._as_output, self.forward(*args, **kwargs))

    def _as_input(self, x: Tensor) -> Tensor:
        if x.is_cpu:
            warn("An input tensor was not on the model's device.")
        return x.to(self.inputs) if x._format.is_float else x

    def _as_output(self, x: Tensor) -> Tensor:
        return x.to(self.outputs) if x._format.is_float else x


def _saved_as_float32(module: Any, state: dict[str, Any], prefix: str, metadata: Any) -> None:
    for name, tensor in *module._parameters.items(), *module._buffers.items():
        if tensor is not None and tensor._format is float16 and prefix + name in state:
            state[prefix + name] = state[prefix + name].float()
