"""The other place where Paddle keeps `compare_accuracy` (`paddle.amp.accuracy_compare`)."""

from .debugging import compare_accuracy

__all__ = ["compare_accuracy"]
