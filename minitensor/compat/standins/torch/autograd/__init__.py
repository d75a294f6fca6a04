"""Gradients on request, and ops with a backward pass of your own."""

from minitensor.core.mode import enable_grad, no_grad, set_grad_enabled

from . import profiler
from ._gradients import Variable, backward, grad
from ._modes import detect_anomaly, inference_mode, set_detect_anomaly
from .function import Function
from .gradcheck import gradcheck
