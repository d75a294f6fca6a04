"""The labels that a script leaves for a profiler. There is no profiler to read them."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """A `with` block or decorator that has no effect."""
    yield
