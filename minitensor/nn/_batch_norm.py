"""The batch norm layers. Their running statistics, `_mean` and `_variance`, are frozen parameters."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from minitensor import _world
from minitensor._errors import one_of
from minitensor.core.formats import DTypeLike, float16, format_or_default
from minitensor.core.mode import current_mode
from minitensor.ops.arguments import check_tensor
from minitensor.ops.nn import activations
from minitensor.ops.nn.normalization import batch_norm, update_running
from minitensor.ops.nn.operands import DATA_FORMATS, channel_axis, check_lengths
from minitensor.ops.nn.synchronized import by_amp_lists, sync_batch_norm
from minitensor.ops.typing import Tensor

from ._layer import Layer
from .initializer import Constant
from .parameters import AttrLike, ParamAttr


def check_rank(layer: Layer, input: Tensor, ranks: tuple[int, ...]) -> None:
    """Raise unless `input` has one of these numbers of axes."""
    check_tensor(f"{type(layer).__name__}: input", input)
    if input.ndim not in ranks:
        expected = " or ".join(f"{rank}D" for rank in ranks)
        raise ValueError(f"{type(layer).__name__}: expected {expected} input, got shape {list(input.shape)}")


class _RunningNorm(Layer):
    """What the older `BatchNorm` shares with the others."""

    _stays_float32 = True  # amp.decorate leaves it alone

    def __init__(
        self,
        channels: int,
        momentum: float,
        epsilon: float,
        attrs: tuple[AttrLike, AttrLike],
        names: tuple[str | None, str | None],
        dtype: DTypeLike | None,
    ) -> None:
        dtype = format_or_default(dtype)
        super().__init__(dtype="float32" if dtype is float16 else dtype.name)
        self._momentum, self._epsilon = momentum, epsilon
        self._weight_attr, self._bias_attr = attrs
        vector = functools.partial(self.create_parameter, [channels], dtype=self._dtype)
        self.weight = vector(attrs[0], default_initializer=Constant(1.0))
        self.bias = vector(attrs[1], is_bias=True)
        self._mean = vector(ParamAttr(names[0], Constant(0.0), trainable=False))
        self._variance = vector(ParamAttr(names[1], Constant(1.0), trainable=False))

    def _normalize(self, input: Tensor, data_format: str, use_global_stats: bool | None) -> Tensor:
        return batch_norm(
            input,
            self._mean,
            self._variance,
            self.weight,
            self.bias,
            self.training,
            self._momentum,
            self._epsilon,
            data_format,
            use_global_stats,
        )


# The older layer names its activation by op, and gets that op's own defaults.
_ACTS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    **{
        name: getattr(activations, name)
        for name in (
            "relu",
            "relu6",
            "elu",
            "selu",
            "gelu",
            "silu",
            "swish",
            "mish",
            "sigmoid",
            "tanh",
            "softsign",
            "softmax",
        )
    },
    "hard_swish": activations.hardswish,
    "hard_sigmoid": functools.partial(activations.hardsigmoid, slope=0.2),
}


class BatchNorm(_RunningNorm):
    """Paddle's older batch norm, for an input of any rank, followed by the activation `act` if there is one.

    `is_test` starts it in eval mode. With `trainable_statistics` it uses the batch's statistics even then,
    and with `use_global_stats` never. `in_place` and `do_model_average_for_mean_and_var` have no effect.
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        names = moving_mean_name, moving_variance_name
        super().__init__(num_channels, momentum, epsilon, (param_attr, bias_attr), names, dtype)
        self._param_attr, self._is_test = param_attr, is_test
        self._act = one_of("BatchNorm", "act", act, _ACTS)
        self._data_layout = one_of("BatchNorm", "data_layout", data_layout, ("NCHW", "NHWC"))
        self._use_global_stats, self._trainable_statistics = use_global_stats, trainable_statistics
        self.training = not is_test

    def forward(self, input: Tensor) -> Tensor:
        """Normalize, then apply the activation."""
        fixed = self._use_global_stats or not (self.training or self._trainable_statistics)
        return _ACTS[self._act](self._normalize(input, self._data_layout, fixed))


class _BatchNormBase(_RunningNorm):
    _ranks: ClassVar[tuple[int, ...]] = (2, 3, 4, 5)
    _formats: ClassVar[tuple[str, ...]] = ("NC", "NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        names = (None, None) if name is None else (f"{name}_mean", f"{name}_variance")
        super().__init__(num_features, momentum, epsilon, (weight_attr, bias_attr), names, None)
        self._data_format = one_of(type(self).__name__, "data_format", data_format, self._formats)
        self._num_features, self._use_global_stats, self._name = num_features, use_global_stats, name

    def forward(self, input: Tensor) -> Tensor:
        """Normalize by the batch's statistics in training, and by the running ones in eval mode."""
        self._check_input_dim(input)
        return self._normalize(input, self._data_format, self._use_global_stats)

    def _check_input_dim(self, input: Tensor) -> None:
        check_rank(self, input, self._ranks)

    def _check_data_format(self, input: str) -> None:
        one_of(type(self).__name__, "data_format", input, self._formats)

    def extra_repr(self) -> str:
        """The main options."""
        text = f"num_features={self._num_features}, momentum={self._momentum}, epsilon={self._epsilon}"
        if self._data_format != "NCHW":
            text += f", data_format={self._data_format}"
        return text if self._name is None else f"{text}, name={self._name}"


class BatchNorm1D(_BatchNormBase):
    """Batch norm of vectors [N, C] or sequences [N, C, L]. See `functional.batch_norm`."""

    _ranks, _formats = (2, 3), ("NC", "NCL", "NLC", "NCHW", "NHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCL",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name
        )


class BatchNorm2D(_BatchNormBase):
    """Batch norm of images [N, C, H, W]. See `functional.batch_norm`."""

    _ranks, _formats = (4,), ("NCHW", "NHWC")


class BatchNorm3D(_BatchNormBase):
    """Batch norm of volumes [N, C, D, H, W]. See `functional.batch_norm`."""

    _ranks, _formats = (5,), ("NCDHW", "NDHWC", "NCHW", "NHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCDHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats, name
        )


class SyncBatchNorm(_BatchNormBase):
    """Batch norm that trains on the statistics of all ranks' batches together. Every rank must call it.

    An attr of False gives a frozen weight or bias instead of none.
    """

    _ranks, _formats = (2, 3, 4, 5), DATA_FORMATS

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name)
        frozen = functools.partial(
            self.create_parameter, [num_features], ParamAttr(trainable=False), self._dtype
        )
        if weight_attr is False:
            self.weight = frozen(default_initializer=Constant(1.0))
        if bias_attr is False:
            self.bias = frozen(is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        """Plain batch norm in eval mode, in a single process, and before `init_parallel_env`."""
        x = by_amp_lists(x) if current_mode().policy and isinstance(x, Tensor) else x
        if not (self.training and _world.joined()):
            return super().forward(x)
        check_rank(self, x, self._ranks)
        axis = channel_axis("SyncBatchNorm", x, self._data_format)
        check_lengths(x.shape[axis], "channel", weight=self.weight)
        out, mean, variance, count = sync_batch_norm(x, self.weight, self.bias, axis, self._epsilon)
        if count:
            update_running(self._mean, mean, self._momentum)
            update_running(self._variance, variance, self._momentum)
        return out

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Any:
        """`layer`, with each BatchNorm1D, 2D or 3D replaced by a SyncBatchNorm that shares its parameters.

        As in Paddle, the new layers are in training mode and have no `use_global_stats`.
        """
        result = layer
        if isinstance(layer, _BatchNormBase):
            attrs = layer.weight is not None, layer.bias is not None
            result = SyncBatchNorm(
                layer._num_features, layer._momentum, layer._epsilon, *attrs, layer._data_format
            )
            result._name = layer._name
            for key, parameter in layer.named_parameters(include_sublayers=False):
                setattr(result, key, parameter)
        for key, child in list(layer.named_children()):
            result.add_sublayer(key, cls.convert_sync_batchnorm(child))
        return result
