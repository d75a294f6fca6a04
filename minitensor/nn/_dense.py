"""Linear maps, embeddings, dropout, and layers that only change a shape."""

from typing import Any

from minitensor import ops
from minitensor._tensor.dtypes import get_default_dtype
from minitensor.core.formats import DTypeLike
from minitensor.core.mode import no_grad
from minitensor.core.tensor import describe
from minitensor.device import DeviceLike
from minitensor.ops.arguments import Ints, api, axis_of, check_tensor, integers
from minitensor.ops.layout import with_shape
from minitensor.ops.nn import dense
from minitensor.ops.typing import Tensor

from ._layer import Layer
from .parameters import AttrLike

__all__ = [
    "CosineSimilarity", "Dropout", "Dropout2D", "Dropout3D", "Embedding", "Flatten", "Identity", "Linear",
    "Unflatten",
]  # fmt: skip


def _named(name: str | None) -> str:
    return f", name={name}" if name else ""


class Identity(Layer):
    """Returns its input. So that it can stand in for any layer, it takes arguments, which have no effect."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """`input @ weight + bias`. The weight is [in_features, out_features]; `bias_attr=False` means no bias."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=get_default_dtype())
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name

    def forward(self, input: Tensor) -> Tensor:
        return dense.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        inputs, outputs = self.weight.shape
        return f"in_features={inputs}, out_features={outputs}, dtype={self._dtype}{_named(self.name)}"


class Embedding(Layer):
    """A table with a trainable row for each id. See `functional.embedding`.

    `_weight` is a table to use in place of a new one, and `_freeze` stops its gradient.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=get_default_dtype() if dtype is None else dtype)
        shape = integers([num_embeddings, embedding_dim])
        if min(shape) <= 0:
            raise ValueError(f"Embedding: num_embeddings and embedding_dim must be positive, got {shape}")
        padding = dense.padding_row(padding_idx, num_embeddings)
        if _weight is None:
            self.weight = self.create_parameter(shape, weight_attr, dtype, device=device)
            self.weight.trainable &= not _freeze
        else:
            check_tensor("Embedding: _weight", _weight)
            if _weight._array.shape != shape:
                raise ValueError(f"Embedding: _weight must have shape {list(shape)}, got {describe(_weight)}")
            self.weight = _weight.requires_grad_(not _freeze)
        if padding is not None:
            with no_grad():
                self.weight[padding] = 0
        self._num_embeddings, self._embedding_dim = self._size = list(shape)
        self._weight_attr = weight_attr
        self._padding_idx, self._max_norm, self._norm_type = padding_idx, max_norm, norm_type
        self._sparse, self._scale_grad_by_freq, self._name = sparse, scale_grad_by_freq, name

    @property
    def padding_idx(self) -> int | None:
        """The id that gives zeros."""
        return self._padding_idx

    @padding_idx.setter
    def padding_idx(self, value: int | None) -> None:
        self._padding_idx = value

    @api()
    def forward(self, x: Any) -> Tensor:
        options = self._padding_idx, self._max_norm, self._norm_type, self._sparse, self._scale_grad_by_freq
        return dense.embedding(x, self.weight, *options)

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f", padding_idx={self._padding_idx}"
        return (
            f"{self._num_embeddings}, {self._embedding_dim}{padding}, sparse={self._sparse}, "
            f"scale_grad_by_freq={self._scale_grad_by_freq}{_named(self._name)}"
        )


class Dropout(Layer):
    """Zeroes each element with probability `p` until `eval()` is called. See `functional.dropout`."""

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Ints | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.axis, self.mode, self.name = p, inplace, axis, mode, name

    def forward(self, input: Tensor) -> Tensor:
        return dense.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}, axis={self.axis}, mode={self.mode}{_named(self.name)}, inplace={self.inplace}"


class _ChannelDropout(Layer):
    def __init__(self, p: float, data_format: str, name: str | None) -> None:
        super().__init__()
        self.p, self.data_format, self.name = p, data_format, name

    def extra_repr(self) -> str:
        return f"p={self.p}, data_format={self.data_format}{_named(self.name)}"


class Dropout2D(_ChannelDropout):
    """`Dropout` of whole channels of each image."""

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(p, data_format, name)

    def forward(self, input: Tensor) -> Tensor:
        return dense.dropout2d(input, self.p, self.training, self.data_format)


class Dropout3D(_ChannelDropout):
    """`Dropout` of whole channels of each volume."""

    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(p, data_format, name)

    def forward(self, input: Tensor) -> Tensor:
        return dense.dropout3d(input, self.p, self.training, self.data_format)


class CosineSimilarity(Layer):
    """The cosine of the angle between two tensors' vectors along an axis."""

    @api()
    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self._axis, self._eps = axis, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return dense.cosine_similarity(x1, x2, self._axis, self._eps)

    def extra_repr(self) -> str:
        return f"axis={self._axis}, eps={self._eps}"


class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis` into one."""

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return ops.flatten(input, self.start_axis, self.stop_axis)


class Unflatten(Layer):
    """Splits one axis into several, of the lengths in `shape`. One of them may be -1, to be worked out."""

    def __init__(self, axis: int, shape: Ints, name: str | None = None) -> None:
        super().__init__()
        self.axis, self.shape, self.name = axis, shape, name

    @api()
    def forward(self, input: Tensor) -> Tensor:
        axis, sizes = axis_of(self.axis, input.ndim), input._array.shape
        return with_shape(input, shape=(*sizes[:axis], *integers(self.shape), *sizes[axis + 1 :]))

    def extra_repr(self) -> str:
        return f"axis={self.axis}, shape={self.shape}{_named(self.name)}"
