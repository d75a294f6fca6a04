"""What the current thread has switched on: gradient recording and the cast policy.

Each open block adds a `Mode` to a chain. Leaving a block takes its own link out, wherever that is, so blocks
may end in any order, as they do when a generator is suspended inside one.
"""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar, cast, overload

from minitensor.device import Device, MatrixUnit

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
    unit: MatrixUnit | None = None  # the matrix unit as that op used it, which its derivative uses too
    save: Any = None  # what keeps tensors for backward in place of `graph.Saved`, as `recompute` does
    node: Any = None  # in a backward pass that is being observed, the graph's node whose turn it is
    block: Any = None  # the `switch` that made this mode
    changes: Any = ()  # by these changes
    outer: Any = None  # from this mode


class _Unchosen(Mode):
    """A mode in which no block has chosen a policy, so the class supplies one to every thread."""

    policy: CastPolicy | None = None

    def _replace(self, **changes: Any) -> Any:
        return Mode._replace(Mode(*self) if "policy" in changes else self, **changes)


def set_process_policy(policy: CastPolicy | None) -> None:
    """Set the policy that holds on every thread, outside the blocks that choose their own."""
    _Unchosen.policy = policy


def process_policy() -> CastPolicy | None:
    """What `set_process_policy` set."""
    return _Unchosen.policy


_mode: ContextVar[Mode] = ContextVar("minitensor_mode", default=_Unchosen())  # noqa: B039 (a tuple)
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


def amend(is_it: Callable[[Mode], bool], change: Callable[[Mode], Mode]) -> None:
    """Change the innermost mode for which `is_it` holds, if any, and lay the inner ones over it anew."""
    mode, inner = _mode.get(), []
    while not is_it(mode):
        if mode.outer is None:
            return
        inner.append(mode)
        mode = mode.outer
    mode = change(mode)
    for each in reversed(inner):
        mode = each.block._over(mode, each.changes)
    _mode.set(mode)


def _leave(block: "switch", rescue: list[Any], *exception: object) -> None:
    if (mode := _mode.get()).block is block:
        _mode.set(mode.outer)
    else:
        amend(lambda mode: mode.block is block, lambda mode: mode.outer)
    del rescue[:]
    block._left(mode)


def _leave_if_open(block: "switch", before: Mode) -> None:
    """Leave `block` if it has more links in the chain than it had in an earlier mode."""
    counts = [0, 0]
    for i, mode in enumerate((before, _mode.get())):
        while mode is not None:
            counts[i], mode = counts[i] + (mode.block is block), mode.outer
    if counts[1] > counts[0]:
        _leave(block, [])


class _Exit:
    """`__exit__`, made proof against Ctrl-C, which can strike before the first line of any Python method.

    The `with` statement alone holds the callable that this gives it. If the statement lets go of that
    while the block is still open, a weak reference's callback closes the block.
    """

    def __get__(self, block: "switch | None", owner: type) -> Callable[..., None]:
        if block is None:
            return lambda block, *exception: _leave(block, [])
        before, rescue = _mode.get(), list[Any]()
        leave = functools.partial(_leave, block, rescue)
        rescue += [weakref.ref(leave, lambda _: _leave_if_open(block, before))]
        return leave


class switch:
    """Change fields of the mode for a `with` block or, as a decorator, for each call of a function.

    It keeps nothing on itself, so one instance can be nested, reused and shared between threads.
    """

    def __init__(self, **changes: Any) -> None:
        self._changes = changes

    def _open(self, changes: dict[str, Any]) -> Self:
        _mode.set(self._over(_mode.get(), changes))
        return self

    def _over(self, outer: Mode, changes: dict[str, Any]) -> Mode:
        """The mode inside the block. A subclass whose policy builds on the outer one overrides this."""
        return outer._replace(**changes, block=self, changes=changes, outer=outer)

    def _left(self, mode: Mode) -> None:
        """The block has ended, and this was the mode at its end."""

    def __enter__(self) -> Self:
        return self._open(self._changes)

    if TYPE_CHECKING:

        def __exit__(self, *exception: object) -> None: ...

    else:
        __exit__ = _Exit()

    def __call__(self, function: F) -> F:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume, sent = generator.send, None
            while True:
                try:
                    with self:  # only while the generator runs, not while its consumer does
                        item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = generator.send, (yield item)
                except (
                    BaseException
                ) as error:  # from `close` too, so that its cleaning up is inside the block
                    resume, sent = generator.throw, error

        return cast(F, functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call))


class _GradSwitch(switch):
    _enabled: bool

    @overload
    def __new__(cls) -> Self: ...
    @overload
    def __new__(cls, func: F) -> F: ...  # type: ignore[misc]
    def __new__(cls, func: Any = None) -> Any:
        return super().__new__(cls) if func is None else cls()(func)  # a decorator without parentheses

    def __init__(self, func: Any = None) -> None:
        super().__init__(grad_enabled=self._enabled)


class no_grad(_GradSwitch):
    """Record no graph inside this `with` block or decorated function."""

    _enabled = False


class enable_grad(_GradSwitch):
    """Record a graph inside this `with` block or decorated function, even under `no_grad`."""

    _enabled = True


def _set_grad_enabled(enabled: bool) -> None:
    """It lasts as long as the innermost block that sets it too, or for good. Other blocks leave it alone."""

    def change(mode: Mode) -> Mode:
        return mode._replace(grad_enabled=enabled, changes={**dict(mode.changes), "grad_enabled": enabled})

    amend(lambda mode: "grad_enabled" in mode.changes or mode.outer is None, change)


class set_grad_enabled(switch):
    """Turn recording on or off: for good as a plain call, or for a `with` block or decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(grad_enabled=bool(mode))
        self._before = [is_grad_enabled()]
        _set_grad_enabled(bool(mode))

    def _undo_plain_call(self) -> None:
        if self._before:
            _set_grad_enabled(self._before.pop())

    def __enter__(self) -> Self:
        self._undo_plain_call()
        return super().__enter__()

    def __call__(self, function: F) -> F:
        self._undo_plain_call()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded for `backward`."""
    return _mode.get().grad_enabled
