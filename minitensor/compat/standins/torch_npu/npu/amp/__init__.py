"""Mixed precision on an NPU."""

from torch._missing import getattr_of
from torch.amp._per_device import decorators

from . import autocast_mode, grad_scaler
from .autocast_mode import autocast
from .grad_scaler import GradScaler

custom_fwd, custom_bwd = decorators("npu")

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]
__getattr__ = getattr_of(__name__)
