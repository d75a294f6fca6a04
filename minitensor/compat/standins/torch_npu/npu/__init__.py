"""The simulated NPU (`torch_npu.npu`, also `torch.npu`), which is there unless the profile is `cpu`."""

from torch._missing import getattr_of

from minitensor.npu import disable_deterministic_with_backward, enable_deterministic_with_backward

from . import amp, utils
from ._options import *
from ._queries import Npu
from .utils import clear_npu_overflow_flag, get_npu_overflow_flag

globals().update(Npu("npu").namespace())

__getattr__ = getattr_of(__name__)
