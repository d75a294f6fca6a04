"""`CompilerConfig`."""

from typing import Any


class CompilerConfig:
    """Takes any option, such as `config.debug.graph_dump.type = "py"`. None has an effect."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, CompilerConfig())
