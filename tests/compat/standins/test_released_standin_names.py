"""Every name that the stand-ins had in the last release is still there, and takes the calls that it took."""

import pytest

from record_release import STANDIN_NAMES, resolve
from released import broken_promises, read_names

RELEASED = read_names(STANDIN_NAMES)


@pytest.mark.parametrize("path", RELEASED)
def test_released_names_are_kept(path):
    assert list(broken_promises(resolve(path), RELEASED[path])) == []
