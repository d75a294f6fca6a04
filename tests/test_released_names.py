"""Every name of the last release is still public, and takes the calls that it took. Additions are free."""

from types import ModuleType, SimpleNamespace

import pytest

from record_release import NAMES, resolve
from released import broken_promises, read_names

RELEASED = read_names(NAMES)


@pytest.mark.parametrize("path", RELEASED)
def test_released_names_are_kept(path):
    owner = resolve(path)
    assert list(broken_promises(owner, RELEASED[path])) == []
    if isinstance(owner, ModuleType):
        assert {entry.partition("(")[0] for entry in RELEASED[path]} - set(owner.__all__) == set()


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("x, axis=None", "x, axis=None, name=None, *, out=None", True),
        ("x, /, *, out=None", "input, out=None", True),
        ("x, dtype=...", "x, dtype='float32'", True),
        ("*args, **kwargs", "x, axis=0", True),
        ("x, axis=None", "x", False),
        ("x, axis=None", "x, dim=None", False),
        ("x, axis=None", "x, axis=0", False),
        ("x, axis=None", "x, axis", False),
        ("x, axis=None", "x, *, axis=None", False),
        ("x, axis=None", "x, name=None, axis=None", False),
        ("x", "x, /", False),
        ("x", "x, y", False),
        ("x, *, out=None", "x", False),
        ("*shape", "shape=()", False),
    ],
)
def test_which_changes_keep_a_promise(old, new, is_kept):
    owner = SimpleNamespace(f=eval(f"lambda {new}: None"))
    assert (not list(broken_promises(owner, [f"f({old})"]))) == is_kept


def test_a_lost_name_is_noticed():
    assert list(broken_promises(SimpleNamespace(), ["pi"])) == ["pi is gone"]
