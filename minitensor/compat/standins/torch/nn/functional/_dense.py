"""Linear maps, embeddings, dropout, distances and attention."""

import math
from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core import mutation
from minitensor.core.formats import bool_, float32, int32, int64
from minitensor.core.tensor import describe
from minitensor.ops import products
from minitensor.ops.arguments import check_tensor, number
from minitensor.ops.nn import attention, dense
from minitensor.ops.selection import select

from ..._missing import torch_refuses
from ..._tensor import Tensor
from . import _variants
from ._calls import cast_for, composite, for_ranks, invalid, public, run

__all__ = [
    "bilinear", "cosine_similarity", "dropout", "dropout1d", "dropout2d", "dropout3d", "embedding", "linear",
    "normalize", "one_hot", "pairwise_distance", "scaled_dot_product_attention",
]  # fmt: skip


@public
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, rounded once."""
    check_tensor("linear(): weight", weight)
    if input._format is not weight._format:
        raise RuntimeError(
            f"mat1 and mat2 must have the same dtype, but got {input.dtype} and {weight.dtype}; "
            "convert with to(), or run under torch.autocast"
        )
    if input.ndim and weight.ndim == 2 and input.shape[-1] != weight.shape[1]:
        raise RuntimeError(
            f"mat1 and mat2 shapes cannot be multiplied ({math.prod(input.shape[:-1])}x{input.shape[-1]} "
            f"and {weight.shape[1]}x{weight.shape[0]})"
        )
    if input.is_npu and input._format.is_narrow and getattr(bias, "_format", None) is float32:
        # The chip adds such a bias to its float32 sums.
        return linear(input.float(), weight.float(), bias).to(input.dtype)
    if bias is None or (weight.ndim == 2 and bias.shape == weight.shape[:1]):
        return products.linear_op(input, weight, bias, flip_x=False, flip_y=True)
    return linear(input, weight) + bias


@public
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output k."""
    if input1._format is not input2._format:
        torch_refuses(f"bilinear: the inputs must have the same dtype, got {input1.dtype} and {input2.dtype}")
    return linear((input1[..., None] * input2[..., None, :]).flatten(-2), weight.flatten(1), bias)


@public
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` at the ids in `input`. `sparse` has no effect: the gradient is always dense.

    The row at `padding_idx` gets no gradient. Rows longer than `max_norm` are first shrunk, in `weight`.
    """
    if input._format not in (int64, int32):
        raise RuntimeError(
            f"embedding: the indices must be Long or Int, got {input.dtype}; convert with long()"
        )
    if weight.ndim != 2:
        raise RuntimeError(f"embedding: 'weight' must be 2-D, got {describe(weight)}")
    if max_norm is not None:
        dense.limit_rows(weight, input._read(), max_norm, norm_type)
    padding = dense.padding_row(padding_idx, len(weight))
    return _variants.embedding(weight, input, padding=padding, by_frequency=bool(scale_grad_by_freq))


@public
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """For each id, an int64 row with a 1 at that place. By default the largest id sets the length."""
    if input._format is not int64:
        raise RuntimeError(
            f"one_hot is only applicable to index tensor of type LongTensor, got {input.dtype}"
        )
    return dense.one_hot_op(input, classes=int(num_classes), dtype=int64)


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise invalid(f"dropout probability has to be between 0 and 1, but got {p}")


def _drop(input: Tensor, p: float, training: bool, inplace: bool, axes: list[int] | None) -> Any:
    check_probability(p)
    if not training or p == 0:
        return input
    return run(dense.dropout, input, inplace, p, axes)


@public
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p`, and divide the others by `1 - p`."""
    return _drop(input, p, training, inplace, None)


def _channel_dropout(rank: int) -> Any:
    def drop(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        """`dropout` of whole channels."""
        unbatched = input.ndim == rank + 1 and rank != 2  # torch's dropout2d takes three axes as a batch
        return _drop(input, p, training, inplace, [0] if unbatched else [0, 1])

    return drop


dropout1d, dropout2d, dropout3d = for_ranks(_channel_dropout, "dropout{}d")


@composite
def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, out: Any = None) -> Tensor:
    """`input / max(norm(input, p, dim), eps)`."""
    (input,) = cast_for("normalize", input)
    result = input / input.norm(p, dim, keepdim=True).clamp_min(eps)
    return result if out is None else mutation.write_out(out, result)


@public
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The inner products along an axis, once each side is divided by its length, or at least by `eps`."""
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    return (normalize(x1.expand(shape), 2, dim, eps) * normalize(x2.expand(shape), 2, dim, eps)).sum(dim)


@composite
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of `x1 - x2 + eps` along the last axis."""
    return (x1 - x2 + eps).norm(p, -1, keepdim=keepdim)


def _four_axes(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    """Broadcast the leading axes to `batch`, and make them the two that the engine's attention takes."""
    x = x if x.shape[:-2] == batch else x.expand(*batch, *x.shape[-2:])
    return x if x.ndim == 4 else x.reshape(1, math.prod(batch), *x.shape[-2:])


@public
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, for inputs of [..., length, features].

    The scores are float32, as in a fused kernel. A mask of bools is True where a query may see a key, and a
    query that may see none gives zeros.
    """
    inputs = query, key, value
    shown = ", ".join(map(describe, inputs))
    if not query._format is key._format is value._format:
        raise RuntimeError(f"Expected query, key, and value to have the same dtype, but got {shown}")
    if min(x.ndim for x in inputs) < 2 or (query.shape[-1], key.shape[-2]) != (
        key.shape[-1],
        value.shape[-2],
    ):
        raise RuntimeError(
            f"Expected [..., L, E], [..., S, E] and [..., S, V] for attention, but got {shown}"
        )
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in (query, key, value)))
    query, key, value = (_four_axes(x, batch) for x in (query, key, value))
    mask: Any = attn_mask
    if mask is not None:
        if mask._format is not bool_ and not mask._format.is_float:
            raise RuntimeError(f"Expected attn_mask dtype to be bool or float, but got {mask.dtype}")
        lengths = query.shape[2], key.shape[2]
        mask = mask if len(batch) == 2 else _four_axes(mask.expand(*batch, *lengths), batch)
        mask = attention.additive_mask(mask, query, (*query.shape[:2], *lengths))
        hidden = mask == -math.inf
        if is_causal:
            hidden = hidden | mask.new_ones(lengths, dtype=bool_).triu(1)
        blind = ops.all(hidden, -1, keepdim=True)
        mask = select(blind, 0.0, mask)
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else number(scale)
    out: Any = attention.flash_attention(query, key, value, mask, dropout_p, bool(is_causal), scale)
    out = out if mask is None else select(blind, 0.0, out)
    return out if len(batch) == 2 else out.reshape(*batch, *out.shape[2:])
