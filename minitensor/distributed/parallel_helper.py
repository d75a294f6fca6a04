"""A private name of Paddle's that its trainers ask for."""

from ._group import is_initialized as _is_parallel_ctx_initialized

__all__ = ["_is_parallel_ctx_initialized"]
