"""The signature of every public function, class and method, against real Paddle's."""

import enum
import functools
import importlib
import inspect
from fnmatch import fnmatchcase
from types import ModuleType

import pytest

import minitensor

paddle = pytest.importorskip("paddle")

# Patterns of names that Paddle lacks.
OUR_OWN = [
    "UpstreamWarning",
    "npu",
    *("amp.diagnose", "amp.prescribe"),
    "amp.debugging.trace_dtypes",
    "*.npu",
    "*.retain_grad",
    "C*Place.get_device_*",
    "device.*Place",
    "device.*deterministic",
    "device.*_float_status",
    *("device.Profile", "device.profiles", "device.register", "device.simulate"),
    *("base.disable_s*", "base.in_dynamic_mode"),
    # Only Paddle's build for CUDA has these, or they are written in C++.
    *("device.empty_cache", "device.memory_*", "device.cuda.Event.*", "device.cuda.Stream.*", "Generator.*"),
    "optimizer.*.clear_gradients",
    *("optimizer.NpuFused*", "optimizer.*combine*_tensor*"),
]

# Patterns of names whose signatures differ on purpose, with the reason.
DIFFERENT = {
    "*.clone": "the method is the function, which takes `name`",
    "*cumprod_": "`dtype` is a keyword, as it is for `cumprod`",
    "*no_grad": "its parameter is for use as a decorator without parentheses, which Paddle allows too",
    "*enable_grad": "as `no_grad`",
    "jit.TranslatedLayer": "only `jit.load` makes one",
    "jit.TranslatedLayer.train": "it takes `mode`, as every Layer does",
    "autograd.*.backward": "a subclass may have any signature",
    "device.cuda.stream_guard": "it is `device.stream_guard`, whose stream is optional",
    "device.device_count": "it also counts the devices of a given kind",
    "distributed.fleet.HybridCommunicateGroup": "only `fleet.init` makes one",
    "metric.Metric.update": "a subclass may add keywords",
    "nn.initializer.[DIO]*.forward": "Initializer, Dirac and Orthogonal say `var`, as all the others do",
    "regularizer.WeightDecayRegularizer": "the base class holds the coefficient",
    "utils.unique_name.switch": "there is no checker of parameter names to switch",
}

# Keywords that make Paddle dump its own internals.
LEFT_OUT = {"dump_backward_graph_path"}


def public_names(owner, path=()):
    """The path to everything in a namespace, the namespaces inside it and their classes."""
    if isinstance(owner, ModuleType):
        names = owner.__all__
    else:
        ours = [vars(base) for base in owner.__mro__ if base.__module__.startswith("minitensor")]
        names = sorted({name for members in ours for name in members if not name.startswith("_")})
        names = [name for name in names if hasattr(owner, name)]  # the others only say that they are absent
    for name in names:
        yield (*path, name)
        if isinstance(owner, ModuleType) and isinstance(inner := getattr(owner, name), ModuleType | type):
            yield from public_names(inner, (*path, name))


def find(root, path):
    def step(owner, name):
        if isinstance(owner, ModuleType) and not hasattr(owner, name):
            return importlib.import_module(f"{owner.__name__}.{name}")
        return getattr(owner, name)

    return functools.reduce(step, path, root)


def plain(default):
    """A default in a form that is the same in both frameworks."""
    if isinstance(default, list | tuple):
        return list(map(plain, default))
    if isinstance(default, enum.Enum) or type(default).__name__ in ("DType", "DataType"):
        return default.name
    if default is None or isinstance(default, int | float | str | dict):
        return default
    return getattr(default, "__name__", type(default).__name__)


def parameters(function, is_method):
    """What a caller depends on: those parameters that have a position, in order, then the keywords."""
    listed = list(inspect.signature(function).parameters.values())
    if is_method and listed and listed[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        listed.pop(0)
    positional, keywords = [], {}
    for each in listed:
        default = "required" if each.default is each.empty else plain(each.default)
        if each.kind is each.VAR_KEYWORD:
            keywords["**"] = None
        elif each.kind is not each.KEYWORD_ONLY:
            positional.append("*" if each.kind is each.VAR_POSITIONAL else (each.name, default))
        elif each.name not in LEFT_OUT:
            keywords[each.name] = default
    return positional, keywords


def difference(path):
    """How Paddle's differs: "absent", a description, or None."""
    try:
        theirs = find(paddle, path)
    except (AttributeError, ImportError):
        is_attribute = not callable(find(minitensor, path)) and isinstance(find(minitensor, path[:-1]), type)
        return None if is_attribute else "absent"  # Paddle may set it on each instance
    ours, owner = find(minitensor, path), find(minitensor, path[:-1])
    if not callable(ours) or isinstance(ours, enum.EnumType):
        return None
    is_method = isinstance(owner, type) and inspect.isfunction(inspect.getattr_static(owner, path[-1]))
    try:
        expected = parameters(theirs, is_method)
    except (TypeError, ValueError):  # written in C++
        return None
    found = parameters(ours, is_method)
    if expected == (["*"], {"**": None}) or found == expected:  # the first says nothing
        return None
    # Where Paddle takes whatever it is given, we name the keywords that we honour.
    if "**" in expected[1] and found[0] == [each for each in expected[0] if each != "*"]:
        expected[1].pop("**")
        if expected[1].items() <= found[1].items():
            return None
    return f"{found}, but Paddle has {expected}"


DIFFERENCES = {".".join(path): difference(path) for path in public_names(minitensor)}


def matching(patterns, name):
    """A namespace or class that is our own covers what is in it."""
    return [
        pattern
        for pattern in patterns
        if fnmatchcase(name, pattern) or (pattern in OUR_OWN and fnmatchcase(name, f"{pattern}.*"))
    ]


def test_the_walk_reaches_methods_in_inner_namespaces():
    assert {"add", "Tensor.add_", "nn.functional.relu", "optimizer.lr.StepDecay.step"} < DIFFERENCES.keys()


def test_every_name_is_paddles_or_listed_as_our_own():
    lacking = [name for name, how in DIFFERENCES.items() if how == "absent"]
    assert [name for name in lacking if not matching(OUR_OWN, name)] == []


def test_signatures_are_paddles():
    different = {name: how for name, how in DIFFERENCES.items() if how not in (None, "absent")}
    unexpected = [f"{name}: {how}" for name, how in different.items() if not matching(DIFFERENT, name)]
    assert not unexpected, "\n".join(unexpected)


def test_no_exception_is_stale():
    listed = [*OUR_OWN, *DIFFERENT]
    used = {pattern for name, how in DIFFERENCES.items() if how for pattern in matching(listed, name)}
    assert [pattern for pattern in listed if pattern not in used] == []


def test_each_member_of_paddles_tensor_works_or_says_that_it_is_absent():
    theirs = {name for name in dir(paddle.ones([1])) if not name.startswith("_")}
    ours = minitensor.ones([1])
    for name in theirs - set(dir(ours)):
        with pytest.raises(AttributeError, match=f"does not have paddle.Tensor.{name}"):
            getattr(ours, name)
