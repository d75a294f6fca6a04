"""Accuracy and other scores."""

from ._metrics import Accuracy, Metric, Precision, Recall, accuracy

__all__ = ["Accuracy", "Metric", "Precision", "Recall", "accuracy"]
