"""The norms that keep no running statistics. The batch norms are in `_batch_norm.py`."""

import functools
import math
from typing import Any, ClassVar

from minitensor._errors import one_of
from minitensor.core.formats import DTypeLike, format_or_default
from minitensor.device import DeviceLike
from minitensor.ops.arguments import Ints, api, integers
from minitensor.ops.nn.normalization import group_norm, instance_norm, layer_norm
from minitensor.ops.nn.operands import DATA_FORMATS
from minitensor.ops.typing import Tensor

from ._batch_norm import BatchNorm, BatchNorm1D, BatchNorm2D, BatchNorm3D, SyncBatchNorm, check_rank
from ._layer import Layer
from .initializer import Constant
from .parameters import AttrLike

__all__ = [
    "BatchNorm", "BatchNorm1D", "BatchNorm2D", "BatchNorm3D", "GroupNorm", "InstanceNorm1D", "InstanceNorm2D",
    "InstanceNorm3D", "LayerNorm", "SyncBatchNorm",
]  # fmt: skip


def _ones_and_zeros(
    layer: Layer,
    length: int,
    weight_attr: AttrLike,
    bias_attr: AttrLike,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
) -> tuple[Any, Any]:
    """A weight and a bias that start as the identity. Either is None if its attr is False."""
    layer._weight_attr, layer._bias_attr = weight_attr, bias_attr
    vector = functools.partial(layer.create_parameter, [length], dtype=dtype, device=device)
    return (
        vector(weight_attr, default_initializer=Constant(1.0)),
        vector(bias_attr, is_bias=True, default_initializer=Constant(0.0)),
    )


class LayerNorm(Layer):
    """Standardizes over the last axes, which have `normalized_shape`. Its weight and bias are flat."""

    _stays_float32 = True  # amp.decorate leaves it alone

    @api(eps="epsilon")
    def __init__(
        self,
        normalized_shape: Ints,
        epsilon: float = 1e-5,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=format_or_default(dtype).name)
        self._normalized_shape, self._epsilon = list(integers(normalized_shape)), epsilon
        attrs = (
            weight_attr if elementwise_affine else False,
            bias_attr if elementwise_affine and bias else False,
        )
        self.weight, self.bias = _ones_and_zeros(
            self, math.prod(self._normalized_shape), *attrs, dtype, device
        )

    def forward(self, input: Tensor) -> Tensor:
        """Standardize, scale and shift."""
        return layer_norm(input, self._normalized_shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        """The main options."""
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class GroupNorm(Layer):
    """Standardizes each group of channels in each sample. A parameter with a learning rate of 0 is frozen."""

    @api(eps="epsilon")
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        affine: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=format_or_default(dtype).name)
        self._num_groups, self._num_channels, self._epsilon = num_groups, num_channels, epsilon
        self._data_format = one_of("GroupNorm", "data_format", data_format, DATA_FORMATS[1:])
        attrs = (weight_attr, bias_attr) if affine else (False, False)
        self.weight, self.bias = _ones_and_zeros(self, num_channels, *attrs, dtype, device)
        for parameter in self.parameters():
            parameter.trainable &= parameter.optimize_attr["learning_rate"] != 0

    def forward(self, input: Tensor) -> Tensor:
        """Standardize, scale and shift."""
        return group_norm(input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format)

    def extra_repr(self) -> str:
        """The main options."""
        return f"num_groups={self._num_groups}, num_channels={self._num_channels}, epsilon={self._epsilon}"


class _InstanceNormBase(Layer):
    _stays_float32 = True  # amp.decorate leaves it alone
    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float | None = 0.9,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        if (weight_attr is False) != (bias_attr is False):
            raise ValueError(
                f"{type(self).__name__}: weight_attr and bias_attr must be False together, or neither"
            )
        self._num_features, self._epsilon, self._momentum = num_features, epsilon, momentum
        self._data_format = one_of(type(self).__name__, "data_format", data_format, DATA_FORMATS)
        self.scale, self.bias = _ones_and_zeros(self, num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        """Standardize, scale and shift."""
        check_rank(self, input, self._ranks)
        return instance_norm(
            input, weight=self.scale, bias=self.bias, eps=self._epsilon, data_format=self._data_format
        )

    def extra_repr(self) -> str:
        """The main options."""
        return f"num_features={self._num_features}, epsilon={self._epsilon}"


class InstanceNorm1D(_InstanceNormBase):
    """Standardizes each channel of each sequence. Its weight is `scale`, and `momentum` has no effect."""

    _ranks = (2, 3)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float | None = 0.9,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format)


class InstanceNorm2D(_InstanceNormBase):
    """Standardizes each channel of each image. Its weight is `scale`, and `momentum` has no effect."""

    _ranks = (4,)


class InstanceNorm3D(_InstanceNormBase):
    """Standardizes each channel of each volume. Its weight is `scale`, and `momentum` has no effect."""

    _ranks = (5,)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float | None = 0.9,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format)
