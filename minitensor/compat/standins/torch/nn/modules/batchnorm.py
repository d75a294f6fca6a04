"""The norms that can keep running statistics of each channel."""

from typing import Any, ClassVar

from minitensor import _world
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import int64
from minitensor.ops.nn.normalization import update_running
from minitensor.ops.nn.operands import check_lengths
from minitensor.ops.nn.synchronized import sync_batch_norm

from ..._creation import zeros
from ..._tensor import Tensor
from ...distributed._group import ProcessGroup, is_initialized
from .. import functional as F
from .. import init
from .module import Module
from .normalization import Affine

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "SyncBatchNorm"]


class _NormBase(Affine):
    _ranks: ClassVar[tuple[int, ...]] = (2, 3, 4, 5)  # how many axes an input may have
    _version = 2

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        for name, shape, kind in (
            ("running_mean", num_features, dtype),
            ("running_var", num_features, dtype),
            ("num_batches_tracked", (), int64),
        ):
            self.register_buffer(
                name, zeros(shape, device=device, dtype=kind) if track_running_stats else None
            )
        self._create(num_features, device, dtype, weight=affine, bias=affine and bias)

    def reset_running_stats(self) -> None:
        """Forget every batch."""
        if self.track_running_stats:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        """Forget every batch, and set the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            raise ValueError(
                f"expected {' or '.join(f'{n}D' for n in self._ranks)} input (got {input.ndim}D input)"
            )

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if self.num_batches_tracked is not None:  # old files lack it
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    """With `momentum=None`, the running statistics are plain averages over all batches."""

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        momentum = self.momentum or 0.0
        if self.training and self.track_running_stats and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            momentum = 1 / float(self.num_batches_tracked) if self.momentum is None else momentum
        untouched = self.training and not self.track_running_stats
        mean, variance = (None, None) if untouched else (self.running_mean, self.running_var)
        return self._normalize(input, mean, variance, momentum)

    def _normalize(self, input: Tensor, mean: Any, variance: Any, momentum: float) -> Tensor:
        measure = self.training or mean is None
        return F.batch_norm(input, mean, variance, self.weight, self.bias, measure, momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of [batch, channels] or [batch, channels, length]."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of a batch of images."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Standardizes each channel of a batch of volumes."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch norm that trains on the statistics of all ranks' batches together. Every rank must call it."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: ProcessGroup | None = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _normalize(self, input: Tensor, mean: Any, variance: Any, momentum: float) -> Any:
        if self.training and is_initialized() and input.is_cpu:
            warn("SyncBatchNorm works on the CPU here, but torch's refuses to train there", UpstreamWarning)
        if not (self.training and _world.joined()):
            return super()._normalize(input, mean, variance, momentum)
        check_lengths(input.shape[1], "channel", running_mean=mean, weight=self.weight)
        out, *latest, count = sync_batch_norm(input, self.weight, self.bias, 1, self.eps)
        if mean is not None and count > 1:
            update_running(mean, latest[0], 1 - momentum)
            update_running(variance, latest[1], 1 - momentum, count / (count - 1))
        return out

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: ProcessGroup | None = None) -> Any:
        """`module`, with each batch norm replaced by a SyncBatchNorm that shares its tensors."""
        result = module
        if isinstance(module, _BatchNorm):
            options = module.eps, module.momentum, module.affine, module.track_running_stats
            result = SyncBatchNorm(module.num_features, *options, process_group).train(module.training)
            for name in "weight", "bias", "running_mean", "running_var", "num_batches_tracked":
                setattr(result, name, getattr(module, name))
        for name, child in list(module.named_children()):
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result
