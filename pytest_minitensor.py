"""minitensor's pytest plugin. It stands outside the package so that nothing is imported until a test asks."""

from collections.abc import Iterator

import pytest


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
        from minitensor.device import set_device

        try:
            set_device(name)
        except ValueError as error:
            raise pytest.UsageError(f"--minitensor-device: {error}") from None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "amp_profiles(*profiles): the profiles that `amp_profile` takes")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    chosen = metafunc.config.getoption("minitensor_device")
    marker = metafunc.definition.get_closest_marker("amp_profiles")
    if not (chosen or marker or "amp_profile" in metafunc.fixturenames):
        return
    from minitensor.device import profiles

    if "amp_profile" not in metafunc.fixturenames:
        metafunc.fixturenames.insert(0, "amp_profile")
    every = [name for name, profile in profiles().items() if profile.amp]
    values = marker.args if marker else chosen or every
    metafunc.parametrize("amp_profile", values, indirect=True, ids=lambda each: getattr(each, "name", each))


@pytest.fixture
def amp_profile(request: pytest.FixtureRequest) -> Iterator[object]:
    """The Profile of this run: a test runs on each that has AMP, under `minitensor.testing.isolated`."""
    from minitensor.device._registry import resolve
    from minitensor.testing import isolated

    with isolated(getattr(request, "param", None)):
        yield resolve(None).profile


def pytest_itemcollected(item: pytest.Item) -> None:
    """pytest prunes a fixture that a test did not name, so one that was added above must be put back."""
    if (
        isinstance(item, pytest.Function)
        and "amp_profile" not in item.fixturenames
        and hasattr(item, "callspec")
        and "amp_profile" in item.callspec.params
    ):
        item.fixturenames.insert(0, "amp_profile")
