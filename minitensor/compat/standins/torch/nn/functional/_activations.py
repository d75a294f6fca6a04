"""Activation functions. With `inplace`, the result is written into the input."""

from typing import Any

from minitensor import ops
from minitensor._errors import warn
from minitensor.ops.arguments import number
from minitensor.ops.nn import activations as engine
from minitensor.ops.selection import select

from ..._dtypes import DType
from ..._random import rand_like
from ..._tensor import Tensor
from . import _variants
from ._calls import composite, invalid, public, run

__all__ = [
    "celu", "elu", "gelu", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid", "hardswish", "hardtanh",
    "leaky_relu", "log_softmax", "logsigmoid", "mish", "prelu", "relu", "relu6", "relu_", "selu", "sigmoid",
    "silu", "softmax", "softmin", "softplus", "softshrink", "softsign", "tanh", "tanhshrink", "threshold",
]  # fmt: skip


def _renamed(name: str, function: Any, writes: bool) -> Any:
    """One of the engine's functions of a single tensor. `writes` gives it the argument `inplace`."""

    def plain(input: Tensor) -> Tensor:
        return function(input)

    def writing(input: Tensor, inplace: bool = False) -> Tensor:
        return run(function, input, inplace)

    body: Any = writing if writes else plain
    body.__name__, body.__qualname__, body.__doc__ = name, name, function.__doc__
    return public(body)


relu6, selu, silu, mish, hardswish = (
    _renamed(name, getattr(engine, name), True) for name in ("relu6", "selu", "silu", "mish", "hardswish")
)
sigmoid, tanh, softsign, tanhshrink = (
    _renamed(name, getattr(engine, name), False) for name in ("sigmoid", "tanh", "softsign", "tanhshrink")
)
logsigmoid = _renamed("logsigmoid", engine.log_sigmoid, False)


@public
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`."""
    return run(engine.relu if input._format.is_float else lambda x: ops.clip(x, 0), input, inplace)


def relu_(input: Tensor) -> Tensor:
    """`relu` in place."""
    return relu(input, inplace=True)


def _leaky_relu(x: Tensor, slope: float) -> Tensor:
    return _variants.leaky_relu(x, slope=slope)


@public
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `negative_slope * input` elsewhere."""
    return run(_leaky_relu, input, inplace, number(negative_slope))


@public
def prelu(input: Tensor, weight: Tensor) -> Any:
    """`leaky_relu` with slopes that can be learnt: one for all of the input, or one for each channel."""
    return engine.prelu(input, weight)


@public
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `alpha * (exp(input) - 1)` elsewhere."""
    return run(engine.elu, input, inplace, alpha)


@public
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `alpha * (exp(input / alpha) - 1)` elsewhere."""
    return run(engine.celu, input, inplace, alpha)


@public
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Each element, limited to the range from `min_val` to `max_val`."""
    if min_val > max_val:
        raise invalid(f"min_val ({min_val}) cannot be greater than max_val ({max_val})")
    return run(engine.hardtanh, input, inplace, min_val, max_val)


@public
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`input / 6 + 1 / 2`, limited to the range from 0 to 1."""
    return run(engine.hardsigmoid, input, inplace, 1 / 6)


@public
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`input` where it is above `threshold`, and `value` elsewhere."""
    return run(lambda x: select(x <= threshold, value, x), input, inplace)


@public
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 within `lambd` of 0, and `input` elsewhere."""
    return select(abs(input) <= lambd, 0.0, input)


@public
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Each element, moved towards 0 by at most `lambd`."""
    return select(abs(input) <= lambd, 0.0, select(input > 0, input - lambd, input + lambd))


@public
def gelu(input: Tensor, approximate: str = "none") -> Any:
    """`input` times the chance that a standard normal is below it. "tanh" approximates that."""
    return engine.gelu(input, approximate)


@public
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Any:
    """`log(1 + exp(beta * input)) / beta`, and simply `input` where `beta * input` is above `threshold`."""
    return engine.softplus(input, beta, threshold)


@public
def glu(input: Tensor, dim: int = -1) -> Any:
    """The first half along an axis, times the sigmoid of the second half."""
    return engine.glu(input, dim)


def _axis(name: str, input: Tensor, dim: int | None) -> int:
    if dim is None:
        warn(f"Implicit dimension choice for {name} has been deprecated. Change the call to include dim=X.")
    return int(input.ndim not in (0, 1, 3)) if dim is None else dim


@public
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Any:
    """`exp(input) / sum(exp(input))` along an axis. `_stacklevel` has no effect."""
    return engine.softmax(input, _axis("softmax", input, dim), dtype)


@public
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Any:
    """`log(softmax(input))` as one op. `_stacklevel` has no effect."""
    return engine.log_softmax(input, _axis("log_softmax", input, dim), dtype)


@composite
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """`softmax(-input)`. `_stacklevel` has no effect."""
    return softmax(-input, _axis("softmin", input, dim), dtype=dtype)


@composite
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A random, differentiable stand-in for a one-hot sample. `hard` makes the values one-hot.

    As in torch, `eps` has no effect.
    """
    noise = -(-rand_like(logits, dtype=float).log()).log().to(logits._format)
    soft = softmax((logits + noise) / tau, dim)
    if not hard:
        return soft
    return (
        soft.new_zeros(soft.shape).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0) - soft.detach() + soft
    )
