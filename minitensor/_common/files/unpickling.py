"""Reading a pickle without letting it run.

A pickle is a program that looks up functions by name and calls them. `Plan` lets it run against recorders, so
all it can do is write down what it would call. Once every name in it is known to the vocabulary, `build`
makes the objects. The pickle never holds a real one, so it cannot alter it or look inside it.
"""

import contextlib
import enum
import pickle
from collections.abc import Callable, Iterator
from types import MemberDescriptorType
from typing import Any, BinaryIO, ClassVar

from minitensor.core.tensor import Tensor

from ..module import REGISTRIES, ModuleBase
from .plain import ATOMS
from .vocabulary import RefusedError, UnsupportedError, Vocabulary, is_ours, usual_name


class CallersError(Exception):
    """The file is not at fault, so `build` raises this one's cause as it is."""


class _Call:
    """What a pickle would call, and do to the result. Each name is a subclass, since pickle wants classes."""

    path: ClassVar[str]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    items: list[Any]
    entries: list[tuple[Any, Any]]
    state: Any = None
    initialized = False  # False if only `__new__` is to run

    def __new__(cls, /, *args: Any, **kwargs: Any) -> "_Call":
        call = super().__new__(cls)
        call.args, call.kwargs, call.items, call.entries = args, kwargs, [], []
        return call

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.initialized = True

    def extend(self, items: list[Any]) -> None:
        self.items += items

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries.append((key, value))

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Persistent(_Call):
    """Something that a pickle keeps outside itself."""


class _Getattr:
    """A function that a pickle can call, but not alter, as it could a real one's attributes and defaults."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._function = function

    def __call__(self, owner: Any, name: Any) -> Any:
        return self._function(owner, name)

    def __setstate__(self, state: Any) -> None:
        raise pickle.UnpicklingError("it tries to alter a function")


class Plan(pickle.Unpickler):
    """The next pickle of a file, read but not run. Errors call the file `name`.

    Attributes:
        names: Every class and function that it refers to.
        outside: The persistent IDs of what it keeps outside itself.
    """

    def __init__(self, file: BinaryIO, name: str, encoding: str = "latin1") -> None:
        super().__init__(file, encoding=encoding)
        self._name, self.names, self.outside = name, dict[str, type[_Call]](), list[Any]()
        with self.naming_the_file():
            self._root = self.load()

    def find_class(self, module: str, name: str) -> Any:
        path = usual_name(f"{module}.{name}")
        if path == "builtins.getattr":
            return _Getattr(self._member)
        return self._recorder(path)

    def _member(self, owner: Any, name: Any) -> Any:
        """Protocol 2 reaches a nested class with `getattr`. Here that only makes a longer name."""
        if isinstance(owner, type) and issubclass(owner, _Call) and type(name) is str:
            return self._recorder(f"{owner.path}.{name}")
        return self._recorder("builtins.getattr")()

    def _recorder(self, path: str) -> type[_Call]:
        if path not in self.names:
            self.names[path] = type("Call", (_Call,), {"path": path})
        return self.names[path]

    def persistent_load(self, identity: Any) -> Any:
        self.outside.append(identity)
        return _Persistent(identity)

    def build(self, vocabulary: Vocabulary, fetch: Callable[[Any], Any] | None = None) -> Any:
        """What was pickled. `fetch` gives what a persistent ID stands for."""
        for path in self.names:
            if isinstance(error := vocabulary.functions.get(path), UnsupportedError):
                raise UnsupportedError(*error.args)
        if refusal := vocabulary.learn(self.names):
            raise ValueError(f"{self._name} was refused, and nothing in it was run. {refusal}")
        with self.naming_the_file():
            builder = _Builder(vocabulary, fetch)
            result = builder.build(self._root)
            for instance in builder.instances:
                _check_attributes(instance)
        return result

    @contextlib.contextmanager
    def naming_the_file(self) -> Iterator[None]:
        """A block in which any error is taken for the file's fault."""
        try:
            yield
        except RefusedError as error:
            raise ValueError(f"{self._name} was refused: {error}.") from error.__cause__
        except CallersError as error:
            raise error.__cause__ or error from None
        except (OSError, UnsupportedError, Warning):  # the last, if warnings are errors
            raise
        except Exception as error:  # a damaged pickle can fail in any way at all
            raise ValueError(
                f"{self._name} is cut short, damaged or no checkpoint ({type(error).__name__}: {error})"
            ) from error


class _Builder:
    """Makes each object once, in the order in which pickle would, so that they may refer to one another."""

    def __init__(self, vocabulary: Vocabulary, fetch: Callable[[Any], Any] | None) -> None:
        self._words, self._fetch, self._made = vocabulary, fetch, dict[int, Any]()
        self.instances: list[Any] = []

    def build(self, plan: Any) -> Any:
        kind, made, build = type(plan), self._made, self.build
        if kind in ATOMS:
            return plan
        if id(plan) in made:
            return made[id(plan)]
        if kind in (list, set, dict):
            result: Any = made.setdefault(id(plan), kind())
            if kind is dict:
                result.update([(build(key), build(value)) for key, value in plan.items()])
            else:  # long lists of numbers are common
                items = [it if type(it) in ATOMS else build(it) for it in plan]
                (result.extend if kind is list else result.update)(items)
            return result
        if kind in (tuple, frozenset):
            return made.setdefault(id(plan), kind([build(it) for it in plan]))
        if isinstance(plan, _Persistent) and self._fetch:
            return made.setdefault(id(plan), self._fetch(tuple(map(self._argument, plan.args[0]))))
        if isinstance(plan, _Call):
            return self._call(plan) if plan.path in self._words.functions else self._instance(plan)
        if not isinstance(plan, type) or not issubclass(plan, _Call):
            raise RefusedError("it keeps builtins.getattr, or a buffer, as a value")
        if plan.path not in self._words.values:
            raise UnsupportedError(f"{plan.path} by itself")
        return self._words.values[plan.path]

    def _argument(self, plan: Any) -> Any:
        """Only here can a file get at one of the vocabulary's functions: to hand it to another."""
        if isinstance(plan, type) and issubclass(plan, _Call) and plan.path not in self._words.values:
            return self._words.functions[plan.path]
        return self.build(plan)

    def _call(self, call: _Call) -> Any:
        if call.kwargs or call.items or call.entries:
            raise RefusedError(f"it tries to alter what {call.path} makes")
        state = {} if call.state is None else {"state": self.build(call.state)}
        args = [self._argument(it) for it in call.args]
        if id(call) not in self._made:
            self._made[id(call)] = self._words.functions[call.path](*args, **state)
        return self._made[id(call)]

    def _instance(self, call: _Call) -> Any:
        bare = not (call.initialized or call.args or call.kwargs or call.items or call.entries)
        kind: Any = self._words.classes.get(call.path) or (bare and self._words.own.get(call.path))
        if not kind or issubclass(kind, Tensor):  # a tensor's attributes are its memory
            raise RefusedError(f"it calls {call.path}, which a file may only name")
        args = [self.build(it) for it in call.args]
        kwargs = {key: self.build(it) for key, it in call.kwargs.items()}
        if id(call) in self._made:  # its arguments lead back to it
            return self._made[id(call)]
        with _blaming(call.path):
            obj = kind(*args) if call.initialized else kind.__new__(kind, *args, **kwargs)
        self._made[id(call)] = obj
        self.instances.append(obj)
        items = [it if type(it) in ATOMS else self.build(it) for it in call.items]
        entries = [(self.build(key), self.build(it)) for key, it in call.entries]
        state = self.build(call.state)
        with _blaming(call.path):
            if items and hasattr(kind, "extend"):
                kind.extend(obj, items)
            else:
                for item in items:
                    kind.append(obj, item)
            for key, value in entries:
                obj[key] = value
            if state is not None:
                _set_state(obj, kind, self._words.adapt(obj, state))
        return obj


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (RefusedError, UnsupportedError, Warning):
        raise
    except Exception as error:
        raise RefusedError(f"its {path} cannot be rebuilt ({type(error).__name__}: {error})") from error


def _set_state(obj: Any, kind: type, state: Any) -> None:
    """As pickle does, but on nothing that others share, and through no property."""
    if not isinstance(obj, kind) or isinstance(obj, enum.Enum):  # a constructor may return anything
        raise RefusedError(f"it tries to alter the {type(obj).__name__} that {kind.__name__} gave")
    if set_state := getattr(kind, "__setstate__", None):
        set_state(obj, state)
        return
    attributes, slots = state if type(state) is tuple else (state, None)
    if attributes:
        vars(obj).update(dict.items(attributes))
    for name, value in dict.items(slots or {}):
        if name.startswith("__") or not isinstance(getattr(kind, name, None), MemberDescriptorType):
            raise RefusedError(f"it tries to set {name} of a {kind.__name__}")
        setattr(obj, name, value)


def _check_attributes(obj: Any) -> None:
    """Refuse those through which a file could later steer code that was not listed.

    NumPy takes an address from `__array_interface__`, and our classes keep the names of what they call.
    """
    kind = type(obj)
    attributes = dict(vars(obj)) if kind.__dictoffset__ else {}
    for registry in REGISTRIES if isinstance(obj, ModuleBase) else ():
        attributes |= dict.items(attributes.get(registry, {}))
    for name, value in attributes.items():
        if isinstance(name, str) and name.startswith("_"):
            owner = next((base for base in kind.__mro__ if name in vars(base)), None)
            usual = vars(owner)[name] if is_ours(owner) else None
            is_changed = isinstance(usual, str | list | tuple) and (type(value), value) != (
                type(usual),
                usual,
            )
            if is_changed or name.startswith("__array"):
                raise RefusedError(f"it tries to set {name} of a {kind.__name__}")
