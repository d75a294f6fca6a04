"""Gradients on request, and ops with a backward pass of your own."""

from minitensor.core.mode import enable_grad, no_grad, set_grad_enabled

from .._missing import getattr_of
from ._gradients import backward, grad

__getattr__ = getattr_of(__name__)
