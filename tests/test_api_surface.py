"""The names that real Paddle models call exist, and any other name says where to look."""

import functools
import importlib.util

import pytest

import minitensor
from minitensor._common.missing import namespaces
from oracle import read_rows

NAMES = [name for tier in read_rows("api_surface.json").values() for name in tier]
NAMESPACES = [module.__name__ for module in namespaces(minitensor)]


def resolves(name):
    try:
        *path, last = name.split(".")[1:]
        owner = functools.reduce(getattr, path, minitensor)
    except AttributeError:
        return False
    # Every class has an __eq__, and dir() leaves out what only the metaclass offers.
    return last in dir(owner) and getattr(owner, last) is not getattr(object, last, NotImplemented)


def test_every_listed_name_resolves():
    assert len(set(NAMES)) == 411
    assert [name for name in NAMES if not resolves(name)] == []


def test_the_gpu_spelling_of_the_random_state_replays():
    state = minitensor.get_cuda_rng_state()
    first = minitensor.rand([4]).tolist()
    minitensor.set_cuda_rng_state(state)
    assert minitensor.rand([4]).tolist() == first


@pytest.mark.parametrize("name", ["half", "float", "double", "short", "int", "long"])
def test_torchs_name_for_a_dtype_agrees_with_the_method(name):
    assert getattr(minitensor.ones([1]), name)().dtype is getattr(minitensor, name)


@pytest.mark.parametrize("module", NAMESPACES)
@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import minitensor; {module}.no_such_name", AttributeError),
        ("from {module} import no_such_name", ImportError),
    ],
    ids=["attribute", "import"],
)
def test_a_name_that_we_lack_points_to_the_list(module, source, error):
    name = f"{module.replace('minitensor', 'paddle')}.no_such_name"
    with pytest.raises(error, match=rf"does not have {name}\..* docs/api\.md"):
        exec(source.format(module=module), {})


@pytest.mark.parametrize("name", ["fft", "nn.quant"])
def test_a_module_that_we_lack_points_to_the_list(name):
    with pytest.raises(ModuleNotFoundError, match=rf"does not have paddle\.{name}\..* docs/api\.md"):
        exec(f"import minitensor.{name}.inner")
    assert importlib.util.find_spec(f"minitensor.{name}") is None


def test_a_method_that_we_lack_points_to_the_list_and_leaves_its_name_free():
    x = minitensor.ones([1])
    with pytest.raises(AttributeError, match=r"does not have paddle\.Tensor\.lgamma\..* docs/api\.md"):
        x.lgamma()
    assert not hasattr(x, "rows")
    x.rows = 3
    assert x.rows == 3


def test_a_near_miss_is_named():
    with pytest.raises(AttributeError, match=r"nearest name is Conv2D\."):
        _ = minitensor.nn.Convo2D


def test_asking_whether_a_name_exists_still_works():
    assert not hasattr(minitensor, "fft") and getattr(minitensor.nn, "RNNTLoss", None) is None


@pytest.mark.parametrize("module", NAMESPACES)
def test_a_star_import_works(module):
    exec(f"from {module} import *", names := {})
    assert len(names) > 1


def test_dir_lists_only_what_works():
    for owner in minitensor.ones([2, 2]), minitensor.Tensor, *namespaces(minitensor):
        assert [name for name in dir(owner) if not hasattr(owner, name)] == []
    assert {name for name in dir(minitensor.device) if name[0] != "_"} == set(minitensor.device.__all__)
