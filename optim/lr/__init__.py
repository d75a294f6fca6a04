"""Learning rate schedules. Give one to an optimizer as its `learning_rate`, and call its `step` yourself."""

from ._cycles import *
from ._decays import *
from ._plateau import ReduceOnPlateau
from ._scheduler import LRScheduler
from ._warmups import *

__all__ = [
    "CosineAnnealingDecay", "CosineAnnealingWarmRestarts", "CyclicLR", "ExponentialDecay", "InverseTimeDecay",
    "LRScheduler", "LambdaDecay", "LinearLR", "LinearWarmup", "MultiStepDecay", "MultiplicativeDecay",
    "NaturalExpDecay", "NoamDecay", "OneCycleLR", "PiecewiseDecay", "PolynomialDecay", "ReduceOnPlateau",
    "StepDecay",
]  # fmt: skip
