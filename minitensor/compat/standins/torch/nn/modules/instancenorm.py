"""Batch norm for each sample by itself."""

from typing import Any

from ..._tensor import Tensor
from .. import functional as F
from ..functional._calls import batched
from .batchnorm import _NormBase

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        options = self.training or not self.track_running_stats, self.momentum or 0.0, self.eps
        return batched(
            "instance_norm", input, self._ranks[0] - 1, lambda x: F.instance_norm(x, *tensors, *options)
        )


class InstanceNorm1d(_InstanceNorm):
    """Standardizes each channel of each sequence."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardizes each channel of each image."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Standardizes each channel of each volume."""

    _ranks = (4, 5)
