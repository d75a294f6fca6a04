"""minitensor's pytest plugin. It stands outside the package so that nothing is imported until a test asks."""

import inspect
import unittest
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import pytest

_PROFILE = pytest.StashKey[Any]()
_WATCHED = pytest.StashKey[Any]()  # the profile in a test's name, and what counts its ops


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("minitensor")
    about = "serve paddle, torch, torch_npu, apex and torchvision from minitensor"
    group.addoption("--minitensor-standins", action="store_true", help=about)
    parser.addini("minitensor_standins", about, type="bool", default=False)
    group.addoption(
        "--minitensor-device",
        action="append",
        metavar="PROFILE",
        help="run every test on this profile; repeat it for several",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early because a conftest.py may import torch or paddle, or ask what the device is."""
    options = early_config.known_args_namespace
    if options.minitensor_standins or early_config.getini("minitensor_standins"):
        from minitensor.compat import install_standins

        install_standins()
    for name in reversed(options.minitensor_device or ()):
        from minitensor.device import by_name, set_device

        try:
            set_device(by_name(name))
        except ValueError as error:
            raise pytest.UsageError(f"--minitensor-device: {error}") from None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "amp_profiles(*profiles): the profiles that `amp_profile` takes")


def _profiles_for(test: pytest.Item, has_fixture: bool) -> Sequence[Any]:
    """Those that a test is to run on, or none if it has not asked."""
    chosen = test.config.getoption("minitensor_device")
    marker = test.get_closest_marker("amp_profiles")
    if not (chosen or marker or has_fixture):
        return ()
    from minitensor.device import NAMED_GPUS, profiles

    usual = [name for name, each in profiles().items() if each.amp and each not in NAMED_GPUS]
    return (marker and marker.args) or chosen or usual


def _name(profile: Any) -> str:
    return str(getattr(profile, "name", profile))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if profiles := _profiles_for(metafunc.definition, "amp_profile" in metafunc.fixturenames):
        if "amp_profile" not in metafunc.fixturenames:
            metafunc.fixturenames.insert(0, "amp_profile")
        metafunc.parametrize("amp_profile", profiles, indirect=True, ids=_name)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, None]:
    """pytest does not parametrize the methods of a unittest.TestCase, so they are copied here."""
    report = (yield).get_result()
    if isinstance(collector, pytest.Class) and report.passed and issubclass(collector.obj, unittest.TestCase):
        originals = [test for test in report.result if not test.name.endswith("]")]  # not a base's copies
        report.result = [copy for test in originals for copy in _copies(test, collector) or [test]]


def _copies(test: pytest.Function, case: pytest.Class) -> list[pytest.Function]:
    copies = []
    for profile in _profiles_for(test, "amp_profile" in test.fixturenames):
        name = f"{test.name}[{_name(profile)}]"
        setattr(case.obj, name, inspect.getattr_static(case.obj, test.name))  # unittest looks it up by name
        copies.append(type(test).from_parent(case, name=name))
        copies[-1].stash[_PROFILE] = profile
    return copies


@pytest.fixture
def amp_profile(request: pytest.FixtureRequest) -> Iterator[object]:
    """The Profile of this run, under `testing.isolated`: by default each with AMP, but for the named GPUs."""
    from minitensor.device import resolve
    from minitensor.doctor.coverage import Coverage
    from minitensor.testing import isolated

    with isolated(getattr(request, "param", request.node.stash.get(_PROFILE, None))), Coverage() as coverage:
        request.node.stash[_WATCHED] = (profile := resolve(None).profile), coverage
        yield profile


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    """A test must not pass under the name of a chip that it left."""
    report = (yield).get_result()
    if call.when != "call" or not report.passed or _WATCHED not in item.stash:
        return
    chip, coverage = item.stash[_WATCHED]
    if (stray := coverage.off_chip(chip)) is None:
        return
    op, file, line = coverage.firsts[stray]
    reason = f"This test is named for {chip.name}, but its work ran on {stray}, as {op} did at {file}:{line}."
    asked = item.get_closest_marker("amp_profiles") or not item.config.getoption("minitensor_device")
    if asked or stray in coverage.products or not stray.place.is_cpu_place():
        cure = "Have it take the device from the `amp_profile` fixture, or name the chip that it does use."
        report.outcome, report.longrepr = "failed", f"{reason} {cure}"
    else:  # --minitensor-device reaches every test, and some only prepare data
        report.outcome, report.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, reason)


def pytest_itemcollected(item: pytest.Item) -> None:
    """pytest prunes a fixture that a test did not name, so one that was added above must be put back."""
    asked = _PROFILE in item.stash or (hasattr(item, "callspec") and "amp_profile" in item.callspec.params)
    if asked and isinstance(item, pytest.Function) and "amp_profile" not in item.fixturenames:
        item.fixturenames.insert(0, "amp_profile")
