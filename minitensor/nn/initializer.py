"""First values for parameters (`paddle.nn.initializer`).

Pass one to a layer, as in `Linear(2, 3, weight_attr=Normal())`, or call it: `Normal()(layer.weight)`.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from minitensor._common.conversion import to_array
from minitensor._errors import one_of, warn
from minitensor.core import mutation
from minitensor.core.basics import Shape
from minitensor.core.formats import Format, float64
from minitensor.core.random import draw_normal, draw_uniform, generator
from minitensor.core.rounding import Array, round_to
from minitensor.core.tensor import describe
from minitensor.ops.annotations import CheckedInit
from minitensor.ops.arguments import check_tensor, number
from minitensor.ops.typing import Tensor

__all__ = [
    "Assign", "Bilinear", "Constant", "Dirac", "Initializer", "KaimingNormal", "KaimingUniform", "Normal",
    "Orthogonal", "TruncatedNormal", "Uniform", "XavierNormal", "XavierUniform", "calculate_gain",
    "set_global_initializer",
]  # fmt: skip


class Initializer(CheckedInit):
    """The base of the initializers. A subclass of your own defines `forward`."""

    def __call__(self, param: Tensor, block: Any = None) -> None:
        """Overwrite `param`, outside the graph. `block` has no effect."""
        check_tensor(f"{type(self).__name__}: param", param)
        self.forward(param, block)

    def forward(self, var: Tensor, block: Any = None) -> None:
        """Write the values into `var`."""
        try:
            values = np.asarray(self._values(var._array.shape, var._format))
        except (TypeError, ValueError) as error:
            raise type(error)(f"{type(self).__name__} cannot initialize {describe(var)}: {error}") from None
        mutation.overwrite(var, round_to(values, var._format))

    def _values(self, shape: Shape, dtype: Format) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method; define one")


class Constant(Initializer):
    """The same value everywhere."""

    def __init__(self, value: float = 0.0) -> None:
        self._value = number(value)

    def _values(self, shape: Shape, dtype: Format) -> Any:
        return self._value


class Assign(Initializer):
    """The values of an array, a list or a tensor. As in Paddle, the parameter takes their shape."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        self._value = to_array(value, None if hasattr(value, "dtype") else float64)

    def forward(self, var: Tensor, block: Any = None) -> None:
        values = round_to(self._value, var._format)
        if values.shape == var._array.shape:
            mutation.overwrite(var, values)
        else:
            warn(f"Assign: {describe(var)} takes the shape of the values given, {list(values.shape)}")
            mutation.share(var, var._like(values.copy()))


class Uniform(Initializer):
    """Values drawn evenly from `low` up to `high`."""

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        self._low, self._high = number(low), number(high)

    def _values(self, shape: Shape, dtype: Format) -> Array:
        return draw_uniform(shape, dtype, self._low, self._high)


class Normal(Initializer):
    """Values drawn from a normal distribution."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        self._mean, self._std = number(mean), number(std)

    def _values(self, shape: Shape, dtype: Format) -> Array:
        return draw_normal(shape, dtype, self._mean, self._std)


class TruncatedNormal(Initializer):
    """Normal values that lie from `a` to `b`. The bounds are values, not multiples of `std`."""

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        self._mean, self._std, self._a, self._b = map(number, (mean, std, a, b))

    def _values(self, shape: Shape, dtype: Format) -> Array:
        if self._a > self._b:
            raise ValueError(f"a ({self._a}) must not be above b ({self._b})")
        values = draw_normal(shape, float64 if dtype.is_float else dtype, self._mean, self._std)
        outside = (values < self._a) | (values > self._b)
        if self._std:
            # Draw those again, by inverting the CDF. Its lower tail is the precise one, so mirror into it.
            scale = -self._std if self._a > self._mean else self._std
            ends = [math.erfc((self._mean - end) / scale / 2**0.5) / 2 for end in (self._a, self._b)]
            shares = generator.uniform(min(ends), max(ends), outside.sum()).clip(1e-320, 1 - 1e-16)
            values[outside] = self._mean + scale * np.array([*map(NormalDist().inv_cdf, shares.tolist())])
        return values.clip(self._a, self._b)


def _fans(shape: Shape) -> tuple[int, int]:
    """How many inputs feed an output, and the reverse. Matrices are [in, out], kernels [out, in, ...]."""
    if len(shape) > 2:
        return shape[1] * math.prod(shape[2:]), shape[0] * math.prod(shape[2:])
    return (shape[0], shape[-1]) if shape else (1, 1)


class _Scaled(Initializer):
    """Values around 0, whose variance `gain**2 / fan` keeps a signal's size from layer to layer."""

    _uniform: bool
    _gain: float

    def _fan(self, fan_in: float, fan_out: float) -> float:
        raise NotImplementedError

    def _values(self, shape: Shape, dtype: Format) -> Array:
        fan = self._fan(*_fans(shape))
        std = abs(self._gain) / math.sqrt(fan) if fan else 0.0
        if self._uniform:
            return draw_uniform(shape, dtype, -math.sqrt(3) * std, math.sqrt(3) * std)
        return draw_normal(shape, dtype, 0.0, std)


class _Xavier(_Scaled):
    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        self._fan_in, self._fan_out, self._gain = fan_in, fan_out, number(gain)

    def _fan(self, fan_in: float, fan_out: float) -> float:
        fan_in = fan_in if self._fan_in is None else self._fan_in
        fan_out = fan_out if self._fan_out is None else self._fan_out
        return (fan_in + fan_out) / 2


class XavierNormal(_Xavier):
    """Normal values with standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""

    _uniform = False


class XavierUniform(_Xavier):
    """Uniform values within `gain * sqrt(6 / (fan_in + fan_out))` of 0."""

    _uniform = True


class _Kaiming(_Scaled):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        self._mode = one_of(type(self).__name__, "mode", mode, ("fan_in", "fan_out"))
        if mode == "fan_out" and fan_in is not None:
            raise ValueError(f"{type(self).__name__}: fan_in={fan_in} has no use with mode='fan_out'")
        self._fan_in, self._gain = fan_in, calculate_gain(nonlinearity, negative_slope)

    def _fan(self, fan_in: float, fan_out: float) -> float:
        return fan_out if self._mode == "fan_out" else fan_in if self._fan_in is None else self._fan_in


class KaimingNormal(_Kaiming):
    """Normal values with standard deviation `gain / sqrt(fan)`. See `calculate_gain`."""

    _uniform = False


class KaimingUniform(_Kaiming):
    """Uniform values within `gain * sqrt(3 / fan)` of 0. See `calculate_gain`."""

    _uniform = True


class Orthogonal(Initializer):
    """`gain` times a random matrix with orthonormal rows or columns. Later axes count as columns."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = number(gain)

    def _values(self, shape: Shape, dtype: Format) -> Array:
        if len(shape) < 2 or not dtype.is_float:
            raise ValueError("it needs floats with at least two axes")
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = np.linalg.qr(draw_normal((max(rows, columns), min(rows, columns)), float64))
        q *= self._gain * np.sign(np.diag(r))  # without the signs, some matrices would never come up
        return (q.T if rows < columns else q).reshape(shape)


class Dirac(Initializer):
    """A convolution kernel that passes each channel of each group through unchanged."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        if not isinstance(groups, int) or groups < 1:
            raise ValueError(f"Dirac: groups must be a positive integer, got {groups!r}")
        self._groups = groups

    def _values(self, shape: Shape, dtype: Format) -> Array:
        if len(shape) not in (3, 4, 5) or shape[0] % self._groups:
            raise ValueError(f"it needs 3 to 5 axes, the first a multiple of groups ({self._groups})")
        kernel = np.zeros(shape)
        centre: Any = (..., *(size // 2 for size in shape[2:]))
        kernel[centre] = np.tile(np.eye(shape[0] // self._groups, shape[1]), (self._groups, 1))
        return kernel


class Bilinear(Initializer):
    """A kernel with which a transposed convolution upsamples."""

    def _values(self, shape: Shape, dtype: Format) -> Array:
        if len(shape) != 4 or shape[2] != shape[3]:
            raise ValueError("it needs four axes, the last two of one length")
        size = shape[3]
        reach = (size + 1) // 2
        centre = (2 * reach - 1 - reach % 2) / (2 * reach)
        column = np.arange(size)
        row = (
            column[:, None] + column / size
        )  # Paddle does not round the row down, so its kernel is slightly skewed
        return (1 - abs(column / reach - centre)) * (1 - abs(row / reach - centre))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for what an activation takes from a signal. `param` is leaky_relu's slope."""
    slope = 0.01 if param is None else number(param)
    convolutions = [
        name.format(n) for name in ("conv{}d", "conv{}d_transpose", "conv_transpose{}d") for n in (1, 2, 3)
    ]
    gains = dict.fromkeys(["sigmoid", "linear", *convolutions], 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2)), "selu": 3 / 4}
    return gains[one_of("calculate_gain", "nonlinearity", nonlinearity, gains)]


_global_initializers: list[Initializer | None] = [None, None]  # for weights, for biases


def _check_initializer(argument: str, value: Any) -> None:
    if value is not None and not isinstance(value, Initializer):
        raise TypeError(f"{argument} must be an initializer, such as Constant(0.0), or None; got {value!r}")


def set_global_initializer(weight_init: Initializer | None, bias_init: Initializer | None = None) -> None:
    """Use these in place of every layer's defaults from now on. None goes back to the defaults."""
    _check_initializer("set_global_initializer: weight_init", weight_init)
    _check_initializer("set_global_initializer: bias_init", bias_init)
    _global_initializers[:] = weight_init, bias_init
