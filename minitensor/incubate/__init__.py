"""Fused ops, which Paddle keeps apart from its stable API (`paddle.incubate`)."""

from . import nn
from ._softmax import softmax_mask_fuse, softmax_mask_fuse_upper_triangle

__all__ = ["nn", "softmax_mask_fuse", "softmax_mask_fuse_upper_triangle"]
