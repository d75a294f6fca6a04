"""Whole modules and other objects in torch's files, and the list of classes that a file may rebuild."""

import contextlib
import io
import pickle
import sys
import types

import numpy as np
import pytest
import torch
from saved_objects import RAN, Arguments, Strategy, Witness, helper
from test_torch_files import altered, saved
from torch import nn, serialization
from torch._file_names import _own

import minitensor as paddle
from minitensor._errors import LIBRARY

pytestmark = pytest.mark.filterwarnings("ignore:torch.save")


@pytest.fixture(autouse=True)
def nothing_listed():
    yield
    serialization.clear_safe_globals()


class Net(nn.Sequential):
    pass


class Marked(torch.Tensor):
    pass


def load(file):
    return torch.load(file, weights_only=False)


def test_a_model_needs_only_its_own_class_listed():
    model = Net(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.GELU()).npu().half().eval()
    with pytest.raises(pickle.UnpicklingError, match=r"add_safe_globals\(\[test_torch_objects\.Net\]\)"):
        load(file := saved(model))
    with serialization.safe_globals([Net]):
        twin, x = load(file), torch.ones(1, 2).npu().half()
        assert torch.load(file, "cpu", weights_only=False)[0].weight.is_cpu
        with pytest.warns(paddle.UpstreamWarning, match=r"linear\.Linear.*needs weights_only=False"):
            torch.load(file)
    assert type(twin) is Net and twin(x).tolist() == model(x).tolist() and twin[0].weight.requires_grad


def test_a_resnet_needs_no_listing():
    from torchvision.models.resnet import BasicBlock

    block, x = BasicBlock(2, 2), torch.ones(1, 2, 3, 3)
    assert load(saved(block))(x).tolist() == block(x).tolist()


def test_the_list(recwarn):
    serialization.add_safe_globals([Strategy, Strategy])
    with serialization.safe_globals([Strategy, (Arguments, "old.Name")]):
        assert serialization.get_safe_globals() == [Strategy, (Arguments, "old.Name")]
    assert serialization.get_safe_globals() == [Strategy]
    assert torch.load(saved(Strategy.NO)) is paddle.load(io.BytesIO(pickle.dumps(Strategy.NO))) is Strategy.NO
    assert not recwarn
    serialization.clear_safe_globals()
    with pytest.raises(pickle.UnpicklingError, match="not listed"):
        load(saved(Strategy.NO))


def test_numpys_reconstructors_may_be_listed_but_are_not_used(recwarn):
    state = np.random.RandomState(0).get_state()
    with serialization.safe_globals(
        [np._core.multiarray._reconstruct, np.ndarray, np.dtype, np.dtypes.UInt32DType]
    ):
        assert repr(torch.load(saved(state))) == repr(state) and not recwarn
        with pytest.raises(pickle.UnpicklingError, match="only numbers and text"):
            torch.load(saved(np.array([None])))


def test_a_function_of_the_users_is_refused_even_if_listed():
    model = nn.ReLU()
    model.register_forward_hook(helper)
    with pytest.warns(UserWarning, match="load would refuse it"):
        file = saved(model)
    with (
        serialization.safe_globals([helper]),
        pytest.raises(pickle.UnpicklingError, match="helper is no class"),
    ):
        load(file)


@pytest.mark.parametrize("name", ["getattr_of", "__getattr__", "_activations"])
def test_only_the_mathematics_of_functional_can_be_named(name):
    assert load(saved([torch.tanh, nn.functional.gelu])) == [torch.tanh, nn.functional.gelu]
    with pytest.raises(pickle.UnpicklingError, match="nothing in it was run"):
        load(altered(saved(1), "data.pkl", lambda _: f"ctorch.nn.functional\n{name}\n.".encode()))


def test_a_tensors_class_is_kept_only_if_it_could_be_loaded():
    x = torch.Tensor._make_subclass(Marked, torch.ones(1))
    with pytest.warns(UserWarning, match="without its class.*Marked"):
        assert type(load(saved(x))) is torch.Tensor
    with serialization.safe_globals([Marked]):
        assert type(load(saved(x))) is Marked


def test_a_storage_comes_back_as_its_bytes():
    assert load(saved(torch.tensor([1], dtype=torch.int16).untyped_storage())).tolist() == [1, 0]


def crafted(path, state):
    """A file that gives an instance of the class at `path` this state."""
    module, _, name = path.rpartition(".")
    body = pickle.dumps(state, 2)[2:-1]
    return altered(
        saved(1), "data.pkl", lambda _: b"\x80\2c%b\n%b\n)\x81%bb." % (module.encode(), name.encode(), body)
    )


@pytest.mark.parametrize(
    ("path", "state", "message"),
    [
        ("torch.nn.modules.activation.ReLU", {"_function": "__getattr__"}, "set _function"),
        ("torch.nn.modules.activation.ReLU", [("_function", "__getattr__")], "set _function"),
        ("torch.nn.modules.container.ModuleList", {"_registry": "__dict__"}, "set _registry"),
        ("torch.nn.modules.module.Module", {"_buffers": {"__array_interface__": {}}}, "set __array"),
        ("torch.Tensor", {"_array": 1}, "may only name"),
        (
            "torch.nn.modules.activation.MultiheadAttention",
            {"_modules": {}, "_parameters": {}, "add_zero_attn": True},
            "add_zero_attn, which minitensor lacks",
        ),
    ],
)
def test_state_that_our_layers_do_not_take(path, state, message):
    with pytest.raises(pickle.UnpicklingError, match=message):
        load(crafted(path, state))


def test_our_classes_run_nothing_as_they_are_rebuilt():
    """Whatever their state, only the loader, `add_hook` and a one-line `__setstate__` run."""
    serialization.add_safe_globals([Witness])
    trap = types.SimpleNamespace(
        **dict.fromkeys(["items", "keys", "values", "get", "pop", "update"], Witness)
    )
    names = [
        *vars(nn.Linear(1, 1)),
        "_forward_hooks",
        "defaults",
        "state",
        "param_groups",
        "optimizer",
        "forward",
    ]
    states = [dict.fromkeys(names, it) for it in (Witness, {1: Witness})]
    states += [
        {each: {} for each in names} | {name: trap} for name in ("_forward_hooks", "defaults", "_modules")
    ]
    files = [crafted(path, state) for path, it in _own().items() if isinstance(it, type) for state in states]
    ran = set()

    def note(frame, event, argument):
        inside = frame.f_code.co_filename.partition(LIBRARY[0])[2]
        if event == "call" and inside and not any(it in inside for it in ("file", "serializ")):
            ran.add(frame.f_code.co_name)

    RAN.clear()
    sys.setprofile(note)
    try:
        for file in files:
            with contextlib.suppress(pickle.UnpicklingError):
                load(file)
    finally:
        sys.setprofile(None)
    assert not RAN and ran <= {"__setstate__", "add_hook", "__repr__", "__hash__"} and "__setstate__" in ran
