"""The counters behind names such as linear_0.w_0 (`paddle.utils.unique_name`)."""

from minitensor._tensor.names import generate, guard, switch

__all__ = ["generate", "guard", "switch"]
