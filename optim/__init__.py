"""Optimizers (`paddle.optimizer`). Each step is one fused pass, which also keeps the master weights."""

from . import fused, lr
from ._adam import Adam, AdamW, Lamb
from ._adaptive import Adadelta, Adagrad, RMSProp
from ._descent import SGD, Momentum
from ._optimizer import Optimizer
from .fused import *

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Lamb", "Momentum", "Optimizer", "RMSProp", "lr"]
__all__ += fused.__all__
