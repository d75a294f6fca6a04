"""What the current thread has switched on: gradient recording and the cast policy."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar, cast

from minitensor.device import Device

from .formats import Format

if TYPE_CHECKING:
    from .tensor import Operand

F = TypeVar("F", bound=Callable[..., Any])


class Plans(dict[Any, Any]):
    """What the dispatcher has decided under one policy. A copy or a pickle of it is empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Plans, ()


class CastPolicy(Protocol):
    """What an autocast block gives the dispatcher. Its answers must follow from formats and devices."""

    @property
    def plans(self) -> Plans:
        """Its own, shared with no other policy."""

    def input_formats(self, op: str, inputs: Sequence["Operand"], device: Device) -> Sequence[Format | None]:
        """The dtype to cast each input to, or None to leave it."""


class Mode(NamedTuple):
    grad_enabled: bool = True
    policy: CastPolicy | None = None
    derivative_of: str | None = None  # the op whose derivative is running: no device would see its steps
    save: Any = None  # what keeps tensors for backward in place of `graph.Saved`, as `recompute` does
    node: Any = None  # in a backward pass that is being observed, the graph's node whose turn it is


class _Unchosen(Mode):
    """A mode in which no block has chosen a policy, so the class supplies one to every thread."""

    policy: CastPolicy | None = None

    def _replace(self, **changes: Any) -> Any:
        return Mode._replace(Mode(*self) if "policy" in changes else self, **changes)


def set_process_policy(policy: CastPolicy | None) -> None:
    """Set the policy that holds on every thread, outside the blocks that choose their own."""
    _Unchosen.policy = policy


_mode: ContextVar[Mode] = ContextVar("minitensor_mode", default=_Unchosen())  # noqa: B039 (a tuple)
_outer: ContextVar[tuple[Mode, ...]] = ContextVar("minitensor_outer_modes", default=())
current_mode = _mode.get


@contextlib.contextmanager
def fresh_mode() -> Iterator[None]:
    """The mode of a new process, for a `with` block."""
    token, policy = _mode.set(_Unchosen()), _Unchosen.policy
    set_process_policy(None)
    try:
        yield
    finally:
        _mode.reset(token)
        set_process_policy(policy)


def set_node(node: Any) -> None:
    """Change `Mode.node` until the enclosing `switch` ends."""
    _mode.set(_mode.get()._replace(node=node))


class switch:
    """Change fields of the mode for a `with` block or, as a decorator, for each call of a function.

    It keeps nothing on itself, so one instance can be nested, reused and shared between threads.
    """

    def __init__(self, **changes: Any) -> None:
        self._changes = changes

    def __enter__(self) -> Self:
        mode = _mode.get()
        _outer.set((*_outer.get(), mode))
        _mode.set(mode._replace(**self._changes))
        return self

    def __exit__(self, *exception: object) -> None:
        outer = _outer.get()
        _outer.set(outer[:-1])
        _mode.set(outer[-1])

    def __call__(self, function: F) -> F:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator, sent = function(*args, **kwargs), None
            while True:
                try:
                    with self:  # only while the generator runs, not while its consumer does
                        item = generator.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        return cast(F, functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call))


class _GradSwitch(switch):
    _enabled: bool

    def __new__(cls, func: Callable[..., Any] | None = None) -> Any:
        return super().__new__(cls) if func is None else cls()(func)  # a decorator without parentheses

    def __init__(self) -> None:
        super().__init__(grad_enabled=self._enabled)


class no_grad(_GradSwitch):
    """Record no graph inside this `with` block or decorated function."""

    _enabled = False


class enable_grad(_GradSwitch):
    """Record a graph inside this `with` block or decorated function, even under `no_grad`."""

    _enabled = True


class set_grad_enabled(switch):
    """Turn recording on or off: for good as a plain call, or for a `with` block or decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(grad_enabled=bool(mode))
        self._before: Mode | None = _mode.get()
        _mode.set(_mode.get()._replace(**self._changes))

    def _undo_plain_call(self) -> None:
        if self._before is not None:
            _mode.set(self._before)
            self._before = None

    def __enter__(self) -> Self:
        self._undo_plain_call()
        return super().__enter__()

    def __call__(self, function: F) -> F:
        self._undo_plain_call()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded for `backward`."""
    return _mode.get().grad_enabled
