import inspect
import re
from types import ModuleType

import pytest

import api_page
from oracle import read_rows

PAGE = api_page.PAGE.read_text(encoding="utf-8")


def test_the_page_is_current():
    assert api_page.render() == PAGE, "run `python tools/api_page.py`"


def test_the_names_that_real_models_use_are_under_their_headings():
    sections = dict(re.findall(r"^## minitensor(\S*)\n([^#]*)", PAGE, re.MULTILINE))
    for tier in read_rows("api_surface.json").values():
        for owner, _, name in (each.removeprefix("paddle").rpartition(".") for each in tier):
            if not name.startswith("__") and not owner.endswith("LRScheduler"):
                assert f"`{name}`" in sections[owner], (owner, name)


def undocumented(name, value):
    """A class needs words of its own. A method may lean on those of the one that it overrides."""
    if (callable(value) or isinstance(value, ModuleType)) and not value.__doc__:
        yield name
    for member in api_page.members(value) if isinstance(value, type) else ():
        inner = inspect.getattr_static(value, member)
        is_code = inspect.isfunction(inner) or isinstance(inner, property | classmethod | staticmethod)
        owners = [base for base in value.__mro__ if member in vars(base)]
        if is_code and not any(getattr(base, member).__doc__ for base in owners):
            yield f"{owners[0].__name__}.{member}"


@pytest.mark.parametrize("module", api_page.NAMESPACES, ids=lambda module: module.__name__)
def test_every_public_name_has_a_docstring(module):
    assert module.__doc__
    assert not {each for name in module.__all__ for each in undocumented(name, getattr(module, name))}
