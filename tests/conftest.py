import pytest
from hypothesis import HealthCheck, settings

from minitensor import kernels
from minitensor.testing import isolated

# No deadline or speed check: the first example of a test may wait for a kernel to compile.
settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _fresh_start():
    with isolated():
        yield


@pytest.fixture
def always_kernels(monkeypatch):
    """Left to itself, minitensor runs the NumPy rules until a job has come up often enough."""
    monkeypatch.setattr(kernels, "ENABLED", True)
    monkeypatch.setattr(kernels, "_WARM", 0)
