"""Attention: each query takes a mean of the values, weighted by how well it matches their keys.

Here queries, keys and values are [batch, heads, length, features], except in Paddle's public function.
"""

import math

import numpy as np

from minitensor import ops
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.basics import as_type
from minitensor.core.formats import FORMAT_OF, bool_
from minitensor.core.mode import switch
from minitensor.core.op import define_op
from minitensor.core.promotion import any_floats
from minitensor.core.rounding import Array, widen
from minitensor.core.summation import contract
from minitensor.core.tensor import describe
from minitensor.device import MatrixUnit
from minitensor.ops.arguments import api, check_tensor, constant, number
from minitensor.ops.selection import select
from minitensor.ops.typing import Tensor

from .dense import dropout
from .softmax import _softmax, _softmax_dx, softmax

__all__ = ["scaled_dot_product_attention"]


@define_op("flash_attn:attention_weights", promote=any_floats)
def _attention_weights(
    query: Array, key: Array, mask: Array | None, *, scale: float, causal: bool, unit: MatrixUnit
) -> Array:
    """One op, so that the scores stay in float32. As halves they are a common place to overflow."""
    scores = np.empty((*query.shape[:-1], key.shape[-2]), FORMAT_OF[query.dtype].compute)
    contract(unit, query, key.mT, scores, 2, 1)
    scores *= scale
    if mask is not None:
        scores += widen(mask)
    if causal:
        np.copyto(scores, -np.inf, where=np.tri(*scores.shape[-2:]) == 0)
    return _softmax.rule(scores, axis=-1)


@_attention_weights.derivative("query")
def _attention_weights_dquery(grad: Tensor, out: Tensor, key: Tensor, scale: float) -> Tensor:
    return ops.matmul(_softmax_dx(grad, out, -1), key) * scale


@_attention_weights.derivative("key")
def _attention_weights_dkey(grad: Tensor, out: Tensor, query: Tensor, scale: float) -> Tensor:
    return ops.matmul(_softmax_dx(grad, out, -1), query, transpose_x=True) * scale


@_attention_weights.derivative("mask")
def _attention_weights_dmask(grad: Tensor, out: Tensor) -> Tensor:
    return _softmax_dx(grad, out, -1)


def flash_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, p: float, causal: bool, scale: float
) -> Tensor:
    weights = _attention_weights(query, key, mask, scale=scale, causal=causal)
    with switch(policy=None):  # still the same kernel, for which `auto_cast` has chosen
        return ops.matmul(dropout(weights, p), as_type(value, weights._format))


def _composed(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, p: float, causal: bool, scale: float
) -> Tensor:
    scores = ops.matmul(query * scale, key, transpose_y=True)
    if mask is not None:
        scores = scores + mask
    if causal:  # Paddle's stand-in for -inf
        scores = scores + constant(np.triu(np.full(scores._array.shape[-2:], -1e4, np.float32), 1), scores)
    return ops.matmul(dropout(softmax(scores), p), value)


def _has_kernel(query: Tensor, key: Tensor, value: Tensor) -> bool:
    """Whether Paddle would pick a fused kernel for these halves."""
    on_host = query._device.place.is_cpu_place()
    aligned = not (query.shape[-1] % 8 or value.shape[-1] % 8)
    return (
        query._format.is_narrow and query._format is key._format is value._format and aligned and not on_host
    )


def _check_shapes(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> None:
    shown = ", ".join(map(describe, (query, key, value)))
    q, k, v = (each._array.shape for each in (query, key, value))
    if len(q) not in (3, 4) or k[:-1] != v[:-1] or (len(q), q[:-3], q[-1:]) != (len(k), k[:-3], k[-1:]):
        raise ValueError(
            "query, key and value must be [batch, length, heads, features], with one length for key and "
            f"value, and the same features for query and key; got {shown}"
        )
    if q[-2] != k[-2] and not (enable_gqa and k[-2] and q[-2] % k[-2] == 0):
        raise ValueError(
            f"query must have the heads of key (axis -2), or with enable_gqa a multiple of them; got {shown}"
        )


def additive_mask(mask: Tensor, query: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The mask as numbers to add to scores of that shape."""
    sizes = mask._array.shape
    if len(sizes) > 4 or any(
        have not in (1, want) for have, want in zip(sizes[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(
            f"attn_mask, {describe(mask)}, must broadcast to [batch, heads, queries, keys], {shape}"
        )
    if mask._format is bool_:
        return select(mask, constant(0, query), -math.inf)
    if not mask._format.is_float:
        raise TypeError(f"attn_mask must hold bools or floats, got {mask._format.name}; use astype('bool')")
    return mask


@api()
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """`softmax(query @ key.T * scale + attn_mask) @ value`, for inputs of [batch, length, heads, features].

    On an accelerator, halves with a multiple of 8 features take a fused kernel, whose scores are float32.

    Args:
        attn_mask: Floats to add to the scores, or bools that are True where a query may see a key. It is
            broadcast to [batch, heads, queries, keys]; the fused kernel reads three axes as lacking heads.
        is_causal: Query i sees only the keys up to i.
        backend: Has no effect.
        scale: By default `features ** -0.5`.
        enable_gqa: Let groups of query heads share each head of `key` and `value`.
    """
    _check_shapes(query, key, value, enable_gqa)
    batched, flash = query.ndim == 4, _has_kernel(query, key, value)
    query, key, value = (ops.swapaxes(x if batched else x[None], 1, 2) for x in (query, key, value))
    if key.shape[1] != query.shape[1]:
        key, value = (ops.repeat_interleave(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
    if attn_mask is not None:
        check_tensor("attn_mask", attn_mask)
        attn_mask = attn_mask[:, None] if flash and attn_mask.ndim == 3 else attn_mask
        attn_mask = additive_mask(attn_mask, query, (*query.shape[:3], key.shape[2]))
        if is_causal:
            warn("both apply here, but Paddle ignores attn_mask if is_causal; merge them", UpstreamWarning)
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else number(scale)
    attend = flash_attention if flash else _composed
    result = attend(query, key, value, attn_mask, dropout_p if training else 0, bool(is_causal), scale)
    return ops.swapaxes(result, 1, 2) if batched else ops.swapaxes(result[0], 0, 1)
