"""Paddle's tools for looking inside an AMP run (`paddle.amp.debugging`)."""

from ._compare import compare_accuracy
from .numerics import (
    DebugMode, TensorCheckerConfig, check_layer_numerics, check_numerics, disable_tensor_checker,
    enable_tensor_checker,
)  # fmt: skip
from ._trace import trace_dtypes
from .statistics import (
    collect_operator_stats, disable_operator_stats_collection, enable_operator_stats_collection,
)  # fmt: skip

__all__ = [
    "DebugMode", "TensorCheckerConfig", "check_layer_numerics", "check_numerics", "collect_operator_stats",
    "compare_accuracy", "disable_operator_stats_collection", "disable_tensor_checker",
    "enable_operator_stats_collection", "enable_tensor_checker", "trace_dtypes",
]  # fmt: skip
