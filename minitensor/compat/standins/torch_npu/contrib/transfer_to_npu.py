"""Importing this sends a script that was written for CUDA to the NPU, for the rest of the process."""

import torch
from torch import _device

from minitensor._errors import warn

from .. import npu

_device.KINDS["cuda"] = "npu"  # for device arguments, `.cuda()`, `is_cuda`, autocast and the scalers

vars(torch.cuda).update(
    {
        name: each
        for name, each in vars(npu).items()
        if name in vars(torch.cuda) and name[0] != "_" and name != "amp"
    },
    DoubleTensor=npu.FloatTensor,
)
vars(torch.cuda.amp).update({name: getattr(npu.amp, name) for name in npu.amp.__all__})
vars(torch.cuda.amp.autocast_mode)["autocast"] = npu.amp.autocast
vars(torch.cuda.amp.grad_scaler)["GradScaler"] = npu.amp.GradScaler

warn("transfer_to_npu: from now on 'cuda' means 'npu', and torch.cuda.* are torch.npu.*")
