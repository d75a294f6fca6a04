"""What type checkers are told of ops.

An op takes a tensor of any dialect, and returns one of the same. Its signature is Paddle's, and so they are
told of Paddle's Tensor. The protocols describe the functions whose signature no `def` spells out.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, overload

from minitensor.core.op import F, Op

if TYPE_CHECKING:
    from minitensor._tensor.tensor import Tensor as Tensor
else:
    from minitensor.core.tensor import Tensor

P = ParamSpec("P")
Q = ParamSpec("Q")


class Unary(Protocol):
    """A function of one tensor, which is a method too."""

    op: Op

    def derivative(self, *inputs: str, one_step: bool = False) -> Callable[[F], F]: ...
    def __call__(self, x: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor: ...
    @overload
    def __get__(self, x: None, owner: type) -> "Unary": ...
    @overload
    def __get__(self, x: Tensor, owner: type) -> Callable[[], Tensor]: ...


class Binary(Protocol):
    """A function of a tensor and a tensor or number, which is a method too."""

    def __call__(
        self, x: Tensor, y: Tensor | float, name: str | None = None, *, out: Any = None
    ) -> Tensor: ...
    @overload
    def __get__(self, x: None, owner: type) -> "Binary": ...
    @overload
    def __get__(self, x: Tensor, owner: type) -> Callable[[Tensor | float], Tensor]: ...


class Spread(Protocol[P]):
    """A function that also takes its lengths one by one, as in `x.reshape(2, 3)`."""

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Tensor: ...
    @overload
    def __call__(self, first: int | Tensor, size: int, /, *sizes: int, **options: Any) -> Tensor: ...
    @overload
    def __get__(self, x: None, owner: type) -> "Spread[P]": ...
    @overload
    def __get__(self: "Spread[Concatenate[Any, Q]]", x: Tensor, owner: type) -> "Spread[Q]": ...
