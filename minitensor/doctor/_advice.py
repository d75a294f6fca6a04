"""What to advise, which depends on the program's dialect and on its chip."""

import sys
from typing import Any, NamedTuple

from minitensor._tensor import Tensor as PaddleTensor
from minitensor.core.tensor import Tensor
from minitensor.device import Profile


class Dialect(NamedTuple):
    """One dialect's way to do each thing."""

    package: str
    prescribe: str
    scale_dynamically: str
    scale_at: str  # has {} for the scale
    accumulate_wide: str
    unscale_wide: str
    keep_masters: str
    clip_unscaled: str
    clear_gradients: str
    wrapper: str


PADDLE = Dialect(
    package="paddle",
    prescribe="amp.prescribe",
    scale_dynamically="use a GradScaler with dynamic loss scaling",
    scale_at="A GradScaler with a loss scale of {}",
    accumulate_wide="decorate(master_grad=True) accumulates in float32",
    unscale_wide="Use decorate(master_grad=True)",
    keep_masters=(
        "Keep float32 master weights: give the optimizer to amp.decorate, or set multi_precision=True"
    ),
    clip_unscaled="Call scaler.unscale_(optimizer) before clipping",
    clear_gradients="clear_grad()",
    wrapper="DataParallel",
)
TORCH = PADDLE._replace(
    package="torch",
    prescribe="minitensor.amp.prescribe",
    accumulate_wide="Float32 parameters under autocast accumulate in float32",
    unscale_wide="Keep the parameters float32, and use autocast",
    keep_masters="Keep the parameters float32, and use autocast",
    clear_gradients="zero_grad()",
    wrapper="DistributedDataParallel",
)
APEX = TORCH._replace(
    scale_dynamically='give amp.initialize loss_scale="dynamic"',
    scale_at="amp.initialize with a loss scale of {}",
    accumulate_wide="O1 accumulates in float32, and so does O2 without delay_unscale",
    unscale_wide='Use opt_level="O2" with its master weights, or "O1"',
    keep_masters='Use opt_level="O2" with its float32 master weights, or "O1"',
    clip_unscaled="Clip amp.master_params(optimizer), after the last scale_loss block has ended",
)


def apex_state() -> Any:
    """The module that holds the state of the APEX stand-in, if that is loaded."""
    module = sys.modules.get("apex.amp._amp_state")
    return module if hasattr(module, "_reset") else None


def dialect_of(kind: type[Tensor] | None) -> Dialect:
    """The dialect of a class of tensors or, if none has been seen yet, that of the imports."""
    if issubclass(kind, PaddleTensor) if kind else "torch._casting" not in sys.modules:
        return PADDLE
    properties = getattr(apex_state(), "opt_properties", None)
    return APEX if properties and properties.enabled else TORCH


def or_bfloat16(dialect: Dialect, profile: Profile) -> str:
    """The end of a sentence of advice, where there is such a way out."""
    return ", or use bfloat16" if profile.bfloat16 and dialect is not APEX else ""


def narrow_matrices(profile: Profile) -> str:
    """A further sentence, on a chip where keeping a matrix product in float32 is no cure."""
    if profile.matmul_dtype == "float32":
        return ""
    return (
        f" This chip runs even float32 matmul and convolution in {profile.matmul_dtype}, so their inputs and "
        "results must be scaled to fit."
    )
