"""The initializers under torch's names (`paddle.nn.init`). As in Paddle, they return None."""

import numpy as np

from minitensor.core.tensor import describe
from minitensor.ops.typing import Tensor

from . import initializer
from .initializer import calculate_gain

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_",
    "ones_", "orthogonal_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip


def constant_(tensor: Tensor, val: float) -> None:
    """Fill with `val`."""
    initializer.Constant(val)(tensor)


def zeros_(tensor: Tensor) -> None:
    """Fill with 0."""
    constant_(tensor, 0.0)


def ones_(tensor: Tensor) -> None:
    """Fill with 1."""
    constant_(tensor, 1.0)


def eye_(tensor: Tensor) -> None:
    """Fill a matrix with 1 on its diagonal and 0 elsewhere."""
    if not isinstance(tensor, Tensor) or tensor.ndim != 2:
        raise ValueError(f"eye_: expected a Tensor with two axes, got {describe(tensor)}")
    initializer.Assign(np.eye(tensor.shape[0], tensor.shape[1]))(tensor)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> None:
    """Fill with values drawn evenly from `a` up to `b`."""
    initializer.Uniform(a, b)(tensor)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> None:
    """Fill with values drawn from a normal distribution."""
    initializer.Normal(mean, std)(tensor)


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> None:
    """Fill with normal values that lie from `a` to `b`."""
    initializer.TruncatedNormal(mean, std, a, b)(tensor)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Fill as `XavierUniform` does."""
    initializer.XavierUniform(fan_in, fan_out, gain)(tensor)


def xavier_normal_(
    tensor: Tensor, gain: float = 1.0, fan_in: float | None = None, fan_out: float | None = None
) -> None:
    """Fill as `XavierNormal` does."""
    initializer.XavierNormal(fan_in, fan_out, gain)(tensor)


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Fill as `KaimingUniform` does, with `a` as the negative slope. A matrix is taken to be [in, out]."""
    initializer.KaimingUniform(None, a, nonlinearity, mode)(tensor)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> None:
    """Fill as `KaimingNormal` does, with `a` as the negative slope. A matrix is taken to be [in, out]."""
    initializer.KaimingNormal(None, a, nonlinearity, mode)(tensor)


def orthogonal_(tensor: Tensor, gain: float = 1) -> None:
    """Fill as `Orthogonal` does."""
    initializer.Orthogonal(gain)(tensor)


def dirac_(tensor: Tensor, groups: int = 1) -> None:
    """Fill as `Dirac` does."""
    initializer.Dirac(groups)(tensor)
