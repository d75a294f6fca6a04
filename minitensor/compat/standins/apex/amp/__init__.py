"""APEX's mixed precision: call `initialize` once, and run each backward pass inside `scale_loss`."""

from torch._missing import getattr_of

from . import _advice, _amp_state
from ._amp_state import load_state_dict, state_dict
from ._casts import (
    disable_casts, float_function, half_function, init, promote_function, register_float_function,
    register_half_function, register_promote_function,
)  # fmt: skip
from ._initialize import initialize
from ._scale_loss import scale_loss
from ._stash import master_params

__all__ = [
    "disable_casts", "float_function", "half_function", "init", "initialize", "load_state_dict",
    "master_params", "promote_function", "register_float_function", "register_half_function",
    "register_promote_function", "scale_loss", "state_dict",
]  # fmt: skip
__getattr__ = getattr_of(__name__)
