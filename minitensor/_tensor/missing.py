"""What is said of a name of Paddle's that minitensor lacks."""

import sys

from minitensor._common.missing import MissingNames, namespaces

MISSING = MissingNames(
    "minitensor does not have {}. It covers a part of Paddle's API, which docs/api.md lists.",
    {"minitensor": "paddle"},
)


def close_namespaces(package: str) -> None:
    """Have each public namespace list its public names alone, and explain any other."""
    sys.meta_path.append(MISSING)
    for module in namespaces(sys.modules[package]):
        vars(module).setdefault("__getattr__", MISSING.getattr_of(module.__name__))
        vars(module)["__dir__"] = [*module.__all__, *(x for x in vars(module) if x.startswith("__"))].copy
