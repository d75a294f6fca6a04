import pytest
from hypothesis import HealthCheck, settings

from minitensor.amp._auto_cast import last_dtype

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
def _forget_the_last_auto_cast():
    """One test's bfloat16 would switch off the next test's scaler."""
    last_dtype.set("float16")
