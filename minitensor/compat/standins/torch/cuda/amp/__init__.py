"""`torch.amp` under its older names, for CUDA."""

from ...amp._per_device import decorators
from . import autocast_mode, grad_scaler
from .autocast_mode import autocast
from .grad_scaler import GradScaler

custom_fwd, custom_bwd = decorators("cuda")

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]
