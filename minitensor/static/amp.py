"""`paddle.static.amp`."""

import contextlib
from collections.abc import Iterator

__all__ = ["fp16_guard"]


@contextlib.contextmanager
def fp16_guard() -> Iterator[None]:
    """No effect, as in Paddle's dynamic graph: it marks a region only for the static one."""
    yield
