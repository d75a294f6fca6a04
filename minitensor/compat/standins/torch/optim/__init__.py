"""Optimizers and learning rate schedules (`torch.optim`)."""

import sys

from .._missing import getattr_of
from . import _optimizers, lr_scheduler, optimizer, swa_utils
from ._optimizers import ASGD, SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, NAdam, RAdam, RMSprop, Rprop
from .lbfgs import LBFGS
from .optimizer import Optimizer

__all__ = [
    "ASGD", "LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "Optimizer", "RAdam",
    "RMSprop", "Rprop", "lr_scheduler", "swa_utils",
]  # fmt: skip
__getattr__ = getattr_of(__name__)

# Scripts also write `from torch.optim.adamw import AdamW`.
sys.modules.update({f"{__name__}.{name.lower()}": _optimizers for name in _optimizers.__all__})
