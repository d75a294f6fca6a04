"""Linear maps, embeddings, dropout and labels."""

import operator

import numpy as np

from minitensor import ops
from minitensor._errors import one_of
from minitensor.core import mutation
from minitensor.core.basics import Shape, as_type
from minitensor.core.formats import DTypeLike, Format, as_format, bfloat16, float16, float32
from minitensor.core.mode import current_mode, switch
from minitensor.core.observers import observers
from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.random import generator
from minitensor.core.rounding import Array, ignore_float_errors, round_to, widen
from minitensor.core.tensor import describe
from minitensor.ops.arguments import Ints, api, check_tensor, integers, number
from minitensor.ops.indexing import TENSOR, scatter_sum, take
from minitensor.ops.products import affine
from minitensor.ops.selection import select
from minitensor.ops.typing import Tensor

__all__ = [
    "cosine_similarity", "dropout", "dropout2d", "dropout3d", "embedding", "label_smooth", "linear",
    "one_hot", "sequence_mask",
]  # fmt: skip


@api(torch_names=False)
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x @ weight + bias`, for a weight of shape [in, out]."""
    if bias is not None:
        check_tensor("bias", bias)
    return affine(x, weight, bias)


def _check_ids(ids: Array, count: int) -> None:
    if ids.dtype.kind not in "iu":
        raise TypeError("the ids must be integers; convert with astype('int64')")
    if ids.size and (ids.min() < 0 or int(ids.max()) >= count):
        raise ValueError(f"the ids must be from 0 to {count - 1}, got {ids.min()} to {ids.max()}")


@define_op("lookup_table_v2:embedding", moves=True)
def embedding_op(weight: Array, ids: Array, *, padding: int | None, by_frequency: bool) -> Array:
    _check_ids(ids, len(weight))
    rows = weight.take(ids, 0)
    if padding is not None:
        rows[ids == np.int64(padding)] = 0
    return rows


@embedding_op.derivative("weight")
def _embedding_dweight(
    grad: Tensor, ids: Tensor, weight_shape: Shape, padding: int | None, by_frequency: bool
) -> Tensor:
    if padding is not None:
        grad = select((ids == padding)[..., None], 0, grad)
    if by_frequency:
        counts = np.bincount(ids._array.ravel()).astype(grad._array.dtype)
        grad = grad / take(grad._like(counts), ids, pattern=(TENSOR, None))
    return scatter_sum(grad, ids, pattern=(TENSOR, ...), shape=weight_shape)


# To Paddle this is another op, and one that is not on AMP's black list.
_embedding_by_frequency = embedding_op.named("embedding_with_scaled_gradient")


@ignore_float_errors
def limit_rows(weight: Tensor, ids: Array, max_norm: float, p: float) -> None:
    """Shrink the rows that are about to be looked up, in place and outside the graph."""
    _check_ids(ids, weight.shape[0])
    ids = np.unique(ids)
    rows = widen(weight._array[ids])
    norms = np.linalg.norm(rows.astype(np.float64), p, axis=1)
    if (long := norms > max_norm).any():
        weight._array[ids[long]] = round_to(
            rows[long] * (max_norm / (norms[long, None] + 1e-7)), weight._format
        )
        weight._memory.version += 1


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    """`padding_idx` counted from the front."""
    if padding_idx is not None and not -rows <= operator.index(padding_idx) < rows:
        raise ValueError(f"padding_idx must be within [-{rows}, {rows}), got {padding_idx}")
    return None if padding_idx is None else operator.index(padding_idx) % rows


@api()
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rows of `weight` at the ids in `x`.

    Args:
        padding_idx: An id that gives zeros, and whose row gets no gradient.
        max_norm: Rows that are looked up and have a greater `norm_type`-norm are first shrunk, in `weight`.
        sparse: Has no effect: the gradient is always dense.
        scale_grad_by_freq: Divide each row's gradient by how often its id occurs in `x`.
    """
    if weight.ndim != 2:
        raise ValueError(f"weight, the second argument, must be a matrix; got {describe(weight)}")
    padding = padding_row(padding_idx, weight.shape[0])
    if max_norm:
        if max_norm < 0:
            raise ValueError(f"max_norm must be positive, got {max_norm}")
        limit_rows(weight, x._read(), max_norm, norm_type)
    if sparse:
        vars(weight)["_is_sparse_table"] = True  # for Adam's `lazy_mode`
    op = _embedding_by_frequency if scale_grad_by_freq else embedding_op
    options, mode = {"padding": padding, "by_frequency": bool(scale_grad_by_freq)}, current_mode()
    watched = (mode.grad_enabled and weight._requires_grad) or observers or weight._device.checks_results
    if watched or not mode.policy or weight._format not in (float16, bfloat16):
        return op(weight, x, **options)
    # AMP casts the whole table, at each token. Where nothing could tell, only the rows are cast.
    dtype = next(iter(mode.policy.input_formats(op.name, (weight, x), weight._device)), None)
    with switch(policy=None):
        return as_type(op(weight, x, **options), dtype or weight._format)


@define_op("dropout", promote=floats)
def _dropout(x: Array, keep: Array | None, *, factor: float) -> Array:
    return x * factor if keep is None else np.asarray(np.where(keep, x * factor, 0), order="C")


@_dropout.derivative("x", one_step=True)
def _dropout_dx(grad: Tensor, keep: Tensor | None, factor: float) -> Tensor:
    return _dropout(grad, keep, factor=factor)


@api()
def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: Ints | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """In training, zero each element with probability `p`.

    Args:
        axis: Draw along these axes only, so that whole slices are dropped.
        mode: "upscale_in_train" divides what is kept by `1 - p`. "downscale_in_infer" leaves it,
            and multiplies by `1 - p` outside training instead.
    """
    p = number(p)
    if not 0 <= p <= 1:
        raise ValueError(f"p must be from 0 to 1, got {p}")
    upscale = (
        one_of("dropout", "mode", mode, ("upscale_in_train", "downscale_in_infer")) == "upscale_in_train"
    )
    if p == 0 or (axis is not None and upscale and not training):
        return x
    if inplace:
        if axis is not None:
            raise NotImplementedError("dropout: inplace=True cannot be combined with an axis")
        return mutation.in_place(dropout, x, p, training=training, mode=mode)
    if not training:
        return _dropout(x, None, factor=1.0 if upscale else 1.0 - p)
    axes = range(x.ndim) if axis is None else integers(axis)
    if not all(0 <= each < x.ndim for each in axes):
        raise ValueError(f"each axis must be from 0 to {x.ndim - 1}, got {axis}")
    shape = [size if i in axes else 1 for i, size in enumerate(x._array.shape)]
    keep = x._like(np.asarray(generator.random(shape, np.float32) >= p))
    return _dropout(x, keep, factor=1 / (1 - p) if upscale and p < 1 else 1.0)


def _drop_channels(op: str, x: Tensor, p: float, training: bool, data_format: str, space: str) -> Tensor:
    one_of(op, "data_format", data_format, (f"NC{space}", f"N{space}C"))
    if x.ndim != len(data_format):
        raise ValueError(f"expected {len(data_format)} axes ({data_format}), got shape {list(x.shape)}")
    return dropout(x, p, [0, data_format.index("C")], training)


@api(torch_names=False)
def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """`dropout` of whole channels of each image."""
    return _drop_channels("dropout2d", x, p, training, data_format, "HW")


@api(torch_names=False)
def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """`dropout` of whole channels of each volume."""
    return _drop_channels("dropout3d", x, p, training, data_format, "DHW")


@define_op("one_hot_v2:one_hot")
def one_hot_op(ids: Array, *, classes: int, dtype: Format) -> Array:
    classes = int(ids.max(initial=0)) + 1 if classes == -1 else classes
    _check_ids(ids, classes)
    return ids[..., None] == np.arange(classes)


@api()
def one_hot(x: Tensor, num_classes: int | Tensor = -1, name: str | None = None) -> Tensor:
    """For each id, a float32 row with a 1 at that place. By default the largest id sets the length."""
    return one_hot_op(x, classes=operator.index(num_classes), dtype=float32)


@define_op("sequence_mask")
def _sequence_mask(lengths: Array, *, width: int, dtype: Format) -> Array:
    return np.arange(int(lengths.max(initial=0)) if width < 0 else width) < lengths[..., None]


@api(torch_names=False)
def sequence_mask(
    x: Tensor, maxlen: int | Tensor | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """For each length, a row of that many ones and then zeros. By default the longest sets `maxlen`."""
    width = -1 if maxlen is None else operator.index(maxlen)
    if width == 0:
        raise ValueError("maxlen must not be 0; leave it out to fit the longest")
    return _sequence_mask(x._detached(), width=width, dtype=as_format(dtype))


@define_op("label_smooth", promote=floats)
def _label_smooth(label: Array, prior: Array | None, *, epsilon: float) -> Array:
    classes = label.shape[-1]
    if prior is not None and prior.size != classes:
        raise ValueError(f"prior_dist must have one value for each of the {classes} classes")
    return (1 - epsilon) * label + (epsilon / classes if prior is None else epsilon * prior.ravel())


@_label_smooth.derivative("label", one_step=True)
def _label_smooth_dlabel(grad: Tensor, epsilon: float) -> Tensor:
    return grad * (1 - epsilon)


@api()
def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """`(1 - epsilon) * label + epsilon * prior_dist` for one-hot labels. The default prior is uniform."""
    if prior_dist is not None:
        check_tensor("prior_dist", prior_dist)
    if not 0 <= epsilon <= 1:
        raise ValueError(f"epsilon must be from 0 to 1, got {epsilon}")
    return _label_smooth(label, prior_dist, epsilon=float(epsilon))


@api()
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """`sum(x1 * x2) / max(norm(x1) * norm(x2), eps)` along an axis, after broadcasting."""
    shape = np.broadcast_shapes(x1._array.shape, x2._array.shape)
    x1, x2 = (x if x._array.shape == shape else ops.expand(x, shape) for x in (x1, x2))
    squares = ops.sum(x1 * x1, axis) * ops.sum(x2 * x2, axis)
    return ops.sum(x1 * x2, axis) / ops.sqrt(ops.clip(squares, eps * eps))
