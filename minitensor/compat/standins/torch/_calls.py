"""What every function of the `torch` namespace shares: autocast, `out=`, NumPy's keywords, torch's errors."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from minitensor.core import mutation
from minitensor.core.basics import as_type
from minitensor.core.tensor import Tensor
from minitensor.ops.arguments import integers

from ._casting import autocasts, uncast
from ._dtypes import can_cast

F = TypeVar("F", bound=Callable[..., Any])

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
_WORDING = {
    "paddle.to_tensor": "torch.tensor",
    "paddle.amp.auto_cast": "torch.autocast",
    "paddle.no_grad": "torch.no_grad",
    "astype('float32')": "float()",
    "astype()": "to()",
    "stop_gradient=False": "requires_grad=True",
}


def reworded(error: Exception) -> Exception:
    """An error of the engine's, as the kind that torch raises and with torch's names in its advice."""
    message = str(error)
    for paddle, torch in _WORDING.items():
        message = message.replace(paddle, torch)
    if isinstance(error, TypeError) and "tensor; convert" not in message:
        return TypeError(message)
    out_of_range = isinstance(error, IndexError) or "is out of range; it must be" in message
    if message.startswith(("take_along_axis", "put_along_axis")) and "bounds" in message:
        return RuntimeError(message)  # as torch's gather and scatter raise
    return IndexError(message) if out_of_range else RuntimeError(message)


def function(body: F, name: str | None = None, casts: bool = True) -> F:
    """Make a function public. `name` is what the autocast lists call it, by default its own."""
    label = name or body.__name__
    cast_and_run = autocasts(label)(body) if casts else body
    wants_tensor = getattr(body.__annotations__.get("input"), "__name__", None) == "Tensor"

    @functools.wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            if wants_tensor and args and not isinstance(args[0], Tensor):
                raise TypeError(f"{label}(): argument 'input' must be Tensor, not {type(args[0]).__name__}")
            if not kwargs:
                return cast_and_run(*args)
            kwargs = {_NUMPY_NAMES.get(key, key): value for key, value in kwargs.items()}
            if (out := kwargs.pop("out", None)) is None:
                return cast_and_run(*args, **kwargs)
            with uncast:
                return _write_out(label, out, body(*args, **kwargs))
        except (TypeError, ValueError, ZeroDivisionError, OverflowError) as error:
            raise reworded(error).with_traceback(error.__traceback__) from None

    call.__name__ = call.__qualname__ = label.rpartition(".")[2]
    return call  # type: ignore[return-value]


def plain(body: F) -> F:
    """As `function`, for one that is on no autocast list and has no reason to ask."""
    return function(body, casts=False)


class Namespace:
    """One module's share of the functions of `torch` and the methods of its Tensor.

    As a decorator, it makes a function public as both.
    """

    def __init__(self) -> None:
        self.functions: dict[str, Any] = {}
        self.methods: dict[str, Any] = {}
        self.in_place: dict[str, Any] = {}  # the functions from which a method such as `add_` is made

    def add(self, body: F, name: str | None = None, *, in_place: bool = False, casts: bool = True) -> F:
        public = function(body, name, casts)
        self.functions[public.__name__] = self.methods[public.__name__] = public
        if in_place:
            self.in_place[public.__name__] = public
        return public

    __call__ = add

    def with_in_place(self, body: F) -> F:
        return self.add(body, in_place=True)

    def not_a_method(self, body: F) -> F:
        return self.functions.setdefault(body.__name__, function(body))

    def method_only(self, body: F) -> F:
        return self.methods.setdefault(body.__name__, function(body))

    def alias(self, **names: str) -> None:
        for table in self.functions, self.methods, self.in_place:
            table.update({alias: table[name] for alias, name in names.items() if name in table})


def _write_out(label: str, out: Any, result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(_write_out(label, *pair) for pair in zip(out, result, strict=True))
    if result._requires_grad:
        raise RuntimeError(
            f"{label}(): functions with out=... arguments don't support automatic differentiation"
        )
    return mutation.write_out(out, fitted(result, out) if isinstance(out, Tensor) else result)


def fitted(result: Tensor, target: Tensor) -> Tensor:
    """`result` in the dtype of the tensor that it is to be written to."""
    if not can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"result type {result.dtype} can't be cast to the desired output type {target.dtype}"
        )
    return as_type(result, target.dtype)


def sizes(values: tuple[Any, ...], keyword: Any = None) -> tuple[int, ...]:
    """Integers that were given one by one, as one sequence, or under a keyword."""
    return integers(keyword if keyword is not None else values[0] if len(values) == 1 else values)
