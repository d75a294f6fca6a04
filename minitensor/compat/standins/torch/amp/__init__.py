"""Mixed precision as torch does it: `autocast` chooses dtypes, and `GradScaler` scales the loss."""

from .._missing import getattr_of
from . import autocast_mode, grad_scaler
from .autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from .grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
__getattr__ = getattr_of(__name__)
