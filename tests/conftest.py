from hypothesis import HealthCheck, settings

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
