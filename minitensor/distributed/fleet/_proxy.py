"""Paddle wraps optimizers and scalers for kinds of parallelism that leave data parallelism nothing to do."""

from typing import Any


class Proxy:
    """Reads and writes the attributes of another object, which it keeps under the name in `_inner`."""

    _inner: str

    def __init__(self, wrapped: Any, **own: Any) -> None:
        vars(self).update(own, **{self._inner: wrapped})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copy and pickle ask before anything is wrapped
            raise AttributeError(name)
        return getattr(vars(self)[self._inner], name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or callable(value):  # a patched method calls the one that it replaces
            vars(self)[name] = value
        else:
            setattr(vars(self)[self._inner], name, value)
