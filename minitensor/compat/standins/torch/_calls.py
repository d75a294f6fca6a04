"""What every function of the `torch` namespace shares: autocast, `out=`, NumPy's keywords, torch's errors."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from minitensor.core import mutation
from minitensor.core.basics import as_type
from minitensor.core.dialect import facts_of
from minitensor.ops.annotations import wrong_argument
from minitensor.ops.arguments import integers
from minitensor.ops.typing import Tensor

from ._casting import autocasts, uncast
from ._dtypes import TORCH, can_cast
from ._missing import torch_refuses

F = TypeVar("F", bound=Callable[..., Any])

_PRODUCTS = "addbmm", "addmm", "addmv", "baddbmm", "bmm", "dot", "matmul", "mm", "mv"
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def torchs_error(error: Exception, body: Any, args: Any, kwargs: Any) -> Exception:
    """What to raise for an error that came out of a public function."""
    if isinstance(error, AttributeError):  # as when a tensor was expected
        return wrong_argument(f"{body.__name__}()", body, args, kwargs) or error
    return (
        error if facts_of(error).cause == "final" else TORCH.reword(error).with_traceback(error.__traceback__)
    )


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
        except (TypeError, ValueError, ZeroDivisionError, OverflowError, AttributeError) as error:
            raise torchs_error(error, body, args, kwargs) from None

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
    if label in _PRODUCTS and getattr(out, "_format", result._format) is not result._format:
        torch_refuses(f"{label}: expected out tensor to have dtype {result.dtype}, got {out.dtype}")
    return mutation.write_out(out, fitted(result, out) if isinstance(out, Tensor) else result)


def fitted(result: Tensor, target: Tensor) -> Tensor:
    """`result` in the dtype of the tensor that it is to be written to."""
    if not can_cast(result._format, target._format):
        raise RuntimeError(
            f"result type {result.dtype} can't be cast to the desired output type {target.dtype}"
        )
    return as_type(result, target._format)


def sizes(values: tuple[Any, ...], keyword: Any = None) -> tuple[int, ...]:
    """Integers that were given one by one, as one sequence, or under a keyword."""
    return integers(keyword if keyword is not None else values[0] if len(values) == 1 else values)
