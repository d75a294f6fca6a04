"""The simulated NPU (`torch_npu.npu`, also `torch.npu`), which is there unless the profile is `cpu`."""

from torch._calls import plain as _plain
from torch._missing import getattr_of

from minitensor import npu as _engine

from . import amp, utils
from ._options import *
from ._queries import Npu
from .utils import clear_npu_overflow_flag, get_npu_overflow_flag

enable_deterministic_with_backward = _plain(_engine.enable_deterministic_with_backward)
disable_deterministic_with_backward = _plain(_engine.disable_deterministic_with_backward)
globals().update(Npu("npu").namespace())

__getattr__ = getattr_of(__name__)
