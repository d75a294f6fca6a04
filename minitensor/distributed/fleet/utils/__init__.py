"""`recompute`, and what trainers use to handle gradients by hand."""

from minitensor._common.recompute import recompute

from . import hybrid_parallel_util, mix_precision_utils

__all__ = ["hybrid_parallel_util", "mix_precision_utils", "recompute"]
