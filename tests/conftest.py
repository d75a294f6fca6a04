"""What every test starts from, and a second process for the tests of the stand-ins.

The stand-ins hide a real torch or Paddle for good, and the other tests must pass without them. So when a
command covers both kinds, pytest runs the others, then runs again with the stand-ins. Either can fail it.
"""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from minitensor import kernels
from minitensor.compat import install_standins
from minitensor.testing import isolated

STANDIN_TESTS = Path(__file__).resolve().parent / "compat" / "standins"
NEEDS_SECOND_RUN = pytest.StashKey[bool]()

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


def pytest_configure(config):
    """Keep this process's share of the paths on the command line."""
    with_standins, without = [], []
    for argument in config.args:
        path = (config.invocation_params.dir / argument.partition("::")[0]).resolve()
        if path.is_relative_to(STANDIN_TESTS):
            with_standins.append(argument)
        else:
            without.append(argument)
            if STANDIN_TESTS.is_relative_to(path):
                with_standins.append(str(STANDIN_TESTS))
    if with_standins and (config.getoption("minitensor_standins") or not without):
        install_standins()
        config.args[:] = with_standins
    elif with_standins:
        config.args[:] = without
        config.stash[NEEDS_SECOND_RUN] = not hasattr(config, "workerinput")  # not once for each xdist worker


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    first = yield
    codes = pytest.ExitCode
    stopped = first not in (codes.OK, codes.NO_TESTS_COLLECTED) and (
        first != codes.TESTS_FAILED or config.getoption("maxfail")
    )
    ran_tests = config.pluginmanager.has_plugin("session")  # as `--help` does not
    if stopped or not ran_tests or not config.stash.get(NEEDS_SECOND_RUN, False):
        return first

    print("\nThe tests of the stand-ins, in a process of their own:", flush=True)
    command = [sys.executable, "-m", "pytest", "--minitensor-standins", *config.invocation_params.args]
    if report := config.getoption("xmlpath"):
        command.append(f"--junitxml={Path(report).with_suffix('.standins.xml')}")
    second = subprocess.run(command, cwd=config.invocation_params.dir).returncode
    if first == codes.TESTS_FAILED:
        print("Tests FAILED in the first process: see its summary, above.")
    return first if first == codes.TESTS_FAILED or second == codes.NO_TESTS_COLLECTED else second


def pytest_make_parametrize_id(val, argname):
    """A file's bytes may hold the time, and xdist's workers must agree on the names of tests."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _fresh_start():
    with isolated():
        yield


@pytest.fixture
def always_kernels(monkeypatch):
    """Left to itself, minitensor runs the NumPy rules until a job has come up often enough."""
    monkeypatch.setattr(kernels, "ENABLED", True)
    monkeypatch.setattr(kernels, "_WARM", 0)
