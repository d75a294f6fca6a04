"""The data, metric and vision namespaces take Paddle's arguments."""

import importlib
import inspect

import pytest

pytest.importorskip("paddle")
NAMES = [
    (module, name)
    for module in ("io", "metric", "vision.datasets", "vision.transforms")
    for name in importlib.import_module(f"minitensor.{module}").__all__
    if name != "functional"
]


@pytest.mark.parametrize(("module", "name"), NAMES)
def test_signature(module, name):
    def parameters(package):
        found = inspect.signature(getattr(importlib.import_module(f"{package}.{module}"), name)).parameters
        return [(p.name, p.default) for p in found.values() if p.kind is p.POSITIONAL_OR_KEYWORD]

    assert parameters("minitensor") == parameters("paddle")
