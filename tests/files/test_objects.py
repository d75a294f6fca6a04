"""Objects in files: `save` writes any, and `load` rebuilds those of the classes that are listed."""

import argparse
import collections
import ctypes
import functools
import io
import operator
import os
import pickle
import subprocess
import sys
import types
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import saved_objects
from saved_objects import RAN, Arguments, Slotted, Strategy, Witness, everything, helper
from test_files import Call

import minitensor as paddle

pytestmark = pytest.mark.filterwarnings("ignore:save")


def saved(obj, protocol=4):
    paddle.save(obj, file := io.BytesIO(), protocol)
    return io.BytesIO(file.getvalue())


def load(obj, *listed, protocol=4):
    RAN.clear()
    return paddle.load(io.BytesIO(pickle.dumps(obj, protocol)), safe_globals=listed)


@pytest.mark.parametrize("protocol", [2, 4])
def test_listed_classes_come_back_with_their_tensors(protocol):
    x = paddle.to_tensor([1.5], "bfloat16")
    original = Arguments(extra=everything(x))
    loaded = paddle.load(saved(original, protocol), safe_globals=["saved_objects", Fraction])
    assert repr(loaded) == repr(original) and list(map(type, loaded.extra)) == list(map(type, original.extra))
    frozen, best, attributes, easy, history, _ = loaded.extra
    assert frozen.value is best.score is attributes.extra is easy.extra is history[0]
    assert loaded.strategy is Strategy.STEPS and frozen.value.name == x.name


@pytest.mark.parametrize("protocol", [2, 4])
def test_objects_may_refer_to_one_another(protocol):
    first, items = Slotted(), [*range(200)]
    first.value = ring = ([first], items, items)
    ring[0].append(ring)
    loaded = paddle.load(saved(ring, protocol), safe_globals=[Slotted])
    assert loaded[0][0].value is loaded is loaded[0][1] and loaded[1] is loaded[2] and loaded[1] == items


def test_what_needs_no_listing(recwarn):
    schedule = paddle.optimizer.lr.LinearWarmup(paddle.optimizer.lr.StepDecay(0.5, 1), 1, 0, 0.5)
    facts = [paddle.bfloat16, np.float32, int, collections.defaultdict(tuple), slice(1)]
    loaded = paddle.load(saved([schedule, paddle.regularizer.L2Decay(0.5), argparse.Namespace(facts=facts)]))
    assert not recwarn and loaded[2].facts == facts and str(loaded[1]) == "L2Decay, coeff=0.500000"
    assert [(loaded[0].step(), loaded[0]())[1] for _ in range(2)] == pytest.approx([0.5, 0.05])


def test_places_are_saved_although_paddle_cannot():
    places = [paddle.CPUPlace(), paddle.CustomPlace("npu", 1), paddle.ones([1]).place]
    with pytest.warns(paddle.UpstreamWarning, match=r"cannot save checkpoint\[0\], a place"):
        assert paddle.load(saved(places)) == places


@pytest.mark.parametrize("value", [saved_objects.AttrDict(a=1), saved_objects.Best(1, 2), b"", range(1)])
def test_iterables_that_paddle_stumbles_on(value):
    with pytest.warns(UserWarning) as caught:
        saved({"epoch": 1, "config": value})
    assert "Paddle cannot save or load checkpoint['config']" in str(caught[0].message)


def test_another_class_of_ours_is_listed_by_itself():
    file = saved([paddle.static.InputSpec([2])])
    assert b"paddle.static\nInputSpec" in file.getvalue() and b"minitensor" not in file.getvalue()
    assert paddle.load(file, safe_globals=[paddle.static.InputSpec]) == [paddle.static.InputSpec([2])]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (paddle.nn.Linear(1, 1), r" is a Linear, .* save its state_dict\(\)"),
        (Arguments(extra={"f": lambda: 0}), r"\.extra\['f'\] cannot be pickled"),
        (argparse.Namespace(file=sys.__stdout__), r"\.file cannot be pickled"),
    ],
)
def test_what_paddle_refuses_is_named_and_nothing_is_written(tmp_path, value, message):
    with pytest.raises(ValueError, match=r"checkpoint\['extra'\]\[2\]" + message):
        paddle.save({"extra": [0, 1, value]}, tmp_path / "new" / "file")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Fraction(1, 2), "not listed: fractions.Fraction"),
        (np.array([None]), "dtype object"),
        (helper, "saved_objects.helper is no class"),
        (argparse.Namespace(f=Path().exists), r"checkpoint\[0\]\.f is a method"),
    ],
)
def test_save_warns_of_what_load_would_refuse(value, message):
    with pytest.warns(UserWarning, match=f"is written, but load would refuse it.*{message}"):
        file = saved([value])
    with pytest.raises(ValueError, match="was refused"):
        paddle.load(file)


def test_a_refusal_names_every_class_before_any_has_run():
    with pytest.raises(ValueError, match="nothing in it was run") as refusal:
        load([Witness(), Arguments(), Fraction(1)], Witness, "saved_objects.Strategy", "absent.Class")
    names = "fractions.Fraction, saved_objects.Arguments, saved_objects.Arguments.Level"
    assert f"safe_globals=[{names}]" in str(refusal.value) and not RAN
    assert f"--safe-globals {names.replace(' ', '')} " in str(refusal.value)
    assert "absent.Class is listed, but was not found" in str(refusal.value)


def test_the_forms_of_an_entry():
    by_name = b"c__builtin__\ngetattr\n(csaved_objects\nStrategy\nVNO\ntR."  # as some Pythons write a member
    for entry in Strategy, Strategy.STEPS, "saved_objects.Strategy", saved_objects:
        assert paddle.load(io.BytesIO(by_name), safe_globals=[entry]) is Strategy.NO
    moved = io.BytesIO(b"cold\nName\n(Vno\ntR.")
    assert paddle.load(moved, safe_globals=[(Strategy, "old.Name")]) is Strategy.NO
    with pytest.raises(TypeError, match="must be a list"):
        paddle.load(moved, safe_globals="saved_objects")


@pytest.mark.parametrize(
    "data",
    [
        Call(helper, ()),
        Call(Witness, (helper,)),
        Call(Witness, (eval,)),  # the stand-in for it must not get out
        Call(Witness, (np.ndarray,)),
        Call(getattr, (Witness, "__init__")),
        Call(getattr, (Witness(), "__class__")),
        [getattr],
        functools.partial(helper),
        operator.attrgetter("__init__.__globals__"),
        operator.methodcaller("__subclasses__"),
        Call(type, ("New", (), {})),
        Call(ctypes.c_char_p, (1,)),
        Call(np.matrix, ([1],)),
        Call(Strategy, ("no",), {"_value_": "other"}),
        Call(Slotted, (), (None, {"__class__": Witness})),
        Call(paddle.Tensor, (), {"_array": 1}),
        Call(types.SimpleNamespace, (), {"__array_interface__": {}}),
    ],
)
def test_a_listed_class_leads_to_nothing_else(data):
    reflective = operator.attrgetter, operator.methodcaller, type, ctypes.c_char_p, np.matrix, np.ndarray
    with pytest.raises(ValueError, match=r"was refused|by itself"):
        load(data, "saved_objects", helper, getattr, functools.partial, paddle.Tensor, *reflective)
    assert not any(RAN) and Strategy.NO.value == "no"


@pytest.mark.parametrize("name", ["Popen", "helper", "Witness.__init__", "enum.Enum", "RAN"])
def test_a_module_lists_only_the_classes_that_it_defines(name):
    with pytest.raises(ValueError, match="nothing in it was run"):
        paddle.load(
            io.BytesIO(f"\x80\4csaved_objects\n{name}\n.".encode("latin1")), safe_globals=["saved_objects"]
        )


def test_a_file_imports_nothing():
    with pytest.raises(ValueError, match=r"not listed: this\.Zen"):
        paddle.load(io.BytesIO(b"cthis\nZen\n."))
    assert "this" not in sys.modules


def test_our_classes_are_given_attributes_but_never_called():
    with pytest.raises(ValueError, match="which a file may only name"):
        paddle.load(io.BytesIO(b"cpaddle.optimizer.lr\nStepDecay\n(F1.0\nI1\ntR."))


def test_an_error_in_a_listed_class_is_not_taken_for_damage():
    with pytest.raises(ValueError, match=r"saved_objects\.Strategy cannot be rebuilt .*'never'"):
        load(Call(Strategy, ("never",)), Strategy)


def test_a_device_without_the_dtype_is_not_taken_for_damage():
    file = saved([paddle.ones([1], "bfloat16")])
    with paddle.device.simulate("ascend910a"), pytest.raises(TypeError, match="does not support bfloat16"):
        paddle.load(file)


SCRIPT = """
import multiprocessing, paddle, saved_objects
class Own: pass
def read():
    print([type(it).__name__ for it in paddle.load("file")], flush=True)
if __name__ == "__main__":
    paddle.save([Own(), saved_objects.Strategy.NO], "file")
    read()
    (child := multiprocessing.get_context("spawn").Process(target=read)).start()
    child.join()
"""


def test_the_runner_lists_for_a_script_and_its_children(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    folders = [str(Path(saved_objects.__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]

    def run(*options):
        command = [sys.executable, "-m", "minitensor", "run", *options, "train.py"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    done = run("--safe-globals", "__main__", "--safe-globals", "saved_objects.Strategy")
    assert (done.stdout, done.stderr) == ("['Own', 'Strategy']\n" * 2, "")
    assert "the script itself is __main__" in run("--safe-globals", "train.py").stderr
