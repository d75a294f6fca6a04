"""Optimizers (`paddle.optimizer`). Each step is one fused pass, which also keeps the master weights."""

from . import lr
from ._adam import Adam, AdamW, Lamb
from ._adaptive import Adadelta, Adagrad, RMSProp
from ._descent import SGD, Momentum
from ._optimizer import Optimizer

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Lamb", "Momentum", "Optimizer", "RMSProp", "lr"]
