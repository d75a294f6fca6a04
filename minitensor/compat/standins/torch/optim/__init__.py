"""Optimizers and learning rate schedules (`torch.optim`)."""

import sys

from .._missing import getattr_of
from . import _optimizers, lr_scheduler, optimizer
from ._optimizers import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop
from .optimizer import Optimizer

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
__getattr__ = getattr_of(__name__)

# Scripts also write `from torch.optim.adamw import AdamW`.
sys.modules.update({f"{__name__}.{name.lower()}": _optimizers for name in _optimizers.__all__})
