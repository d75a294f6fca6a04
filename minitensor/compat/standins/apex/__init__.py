"""minitensor's stand-in for Ascend's APEX."""

import torch_npu
from torch._missing import getattr_of

from . import amp, contrib, optimizers, parallel

__getattr__ = getattr_of(__name__)
