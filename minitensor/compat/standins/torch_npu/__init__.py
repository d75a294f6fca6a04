"""minitensor's stand-in for Ascend's PyTorch plug-in. Importing it makes `torch.npu` the module `npu`."""

import os
import sys

import torch
from torch._missing import getattr_of

from . import _chips, contrib, npu, optim, utils
from ._attention import *
from ._bert import *
from ._formats import *
from ._operators import *
from ._status import npu_alloc_float_status, npu_clear_float_status, npu_get_float_status

__version__ = torch.__version__
__getattr__ = getattr_of(__name__)

vars(torch)["npu"] = npu
for _op in npu_alloc_float_status, npu_clear_float_status, npu_get_float_status:
    setattr(torch.ops.npu, _op.__name__, _op)
for _name in [each for each in sys.modules if each.startswith("torch_npu.npu")]:
    sys.modules[_name.replace("torch_npu", "torch")] = sys.modules[_name]
if os.environ.get("TORCH_TRANSFER_TO_NPU") == "1":
    from .contrib import transfer_to_npu
