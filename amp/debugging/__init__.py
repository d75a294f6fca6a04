"""Paddle's tools for looking inside an AMP run (`paddle.amp.debugging`)."""

from ._compare import compare_accuracy
from ._numerics import (
    DebugMode,
    TensorCheckerConfig,
    check_layer_numerics,
    check_numerics,
    disable_tensor_checker,
    enable_tensor_checker,
)
from ._statistics import (
    collect_operator_stats,
    disable_operator_stats_collection,
    enable_operator_stats_collection,
)
from ._trace import trace_dtypes

__all__ = [name for name in dir() if not name.startswith("_")]
