"""First values for parameters. Each function fills a tensor outside the graph, and returns it."""

import math
from typing import Any

import numpy as np

from minitensor.nn import initializer
from minitensor.nn.initializer import calculate_gain as calculate_gain

from .._random import Generator
from .._streams import drawing_from
from .._tensor import Tensor


def _fill(tensor: Tensor, values: initializer.Initializer, generator: Generator | None = None) -> Tensor:
    if not tensor.is_meta:
        with drawing_from(generator):
            values(tensor)
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    return _fill(tensor, initializer.Constant(val))


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with 0."""
    return constant_(tensor, 0.0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with 1."""
    return constant_(tensor, 1.0)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with 1 on its diagonal and 0 elsewhere."""
    if tensor.ndim != 2:
        raise ValueError("Only tensors with 2 dimensions are supported")
    return _fill(tensor, initializer.Assign(np.eye(tensor.shape[0], tensor.shape[1])))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight pass each channel of each group through unchanged."""
    return _fill(tensor, initializer.Dirac(groups))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill with values drawn evenly from `a` up to `b`."""
    return _fill(tensor, initializer.Uniform(a, b), generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with values drawn from a normal distribution."""
    return _fill(tensor, initializer.Normal(mean, std), generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with normal values that lie from `a` to `b`."""
    return _fill(tensor, initializer.TruncatedNormal(mean, std, a, b), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Fill with `gain` times a random matrix with orthonormal rows or columns."""
    return _fill(tensor, initializer.Orthogonal(gain), generator)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """In torch even a matrix is [out, in]."""
    if tensor.ndim < 2:
        raise ValueError("Fan in and fan out can not be computed for tensor with fewer than 2 dimensions")
    area = math.prod(tensor.shape[2:])
    return tensor.shape[1] * area, tensor.shape[0] * area


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"Mode {mode} not supported, please use one of ['fan_in', 'fan_out']")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill with uniform values within `gain * sqrt(6 / (fan_in + fan_out))` of 0."""
    return _fill(tensor, initializer.XavierUniform(*_calculate_fan_in_and_fan_out(tensor), gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill with normal values of standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _fill(tensor, initializer.XavierNormal(*_calculate_fan_in_and_fan_out(tensor), gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    """Fill with uniform values within `calculate_gain(nonlinearity, a) * sqrt(3 / fan)` of 0."""
    return _fill(
        tensor, initializer.KaimingUniform(_calculate_correct_fan(tensor, mode), a, nonlinearity), generator
    )


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    """Fill with normal values of standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return _fill(
        tensor, initializer.KaimingNormal(_calculate_correct_fan(tensor, mode), a, nonlinearity), generator
    )


# The names from before torch 0.4, which still work there.
constant, uniform, normal, orthogonal = constant_, uniform_, normal_, orthogonal_
xavier_uniform, xavier_normal = xavier_uniform_, xavier_normal_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_
