"""Attention: each query takes a mean of the values, weighted by how well it matches their keys.

Here queries, keys and values are [batch, heads, length, features], except in Paddle's public function.
"""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from minitensor import ops
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import FORMAT_OF, bool_, float32
from minitensor.core.op import Op, define_op
from minitensor.core.promotion import any_floats
from minitensor.core.random import generator
from minitensor.core.rounding import Array, round_nearest, widen
from minitensor.core.summation import contract, total
from minitensor.core.tensor import describe
from minitensor.device import MatrixUnit
from minitensor.ops.arguments import api, check_tensor, constant, number
from minitensor.ops.selection import select
from minitensor.ops.typing import Tensor

from .dense import _dropout, dropout
from .softmax import _softmax, _softmax_dx, softmax

__all__ = ["scaled_dot_product_attention", "sdp_kernel"]


def _scores(query: Array, key: Array, mask: Array | None, scale: float, unit: MatrixUnit) -> Array:
    """They stay in float32. As halves they are a common place to overflow."""
    scores = np.empty((*query.shape[:-1], key.shape[-2]), FORMAT_OF[query.dtype].compute)
    contract(unit, query, key.mT, scores, 2, 1)
    scores *= scale
    if mask is not None:
        scores += widen(mask)
    return scores


def outside_band(
    queries: int, keys: int, before: float = math.inf, after: float = 0, end: bool = True
) -> Array:
    """True where a key is too far before or after a query. `end` lines up the last two, not the first."""
    ahead = np.arange(keys) - np.arange(queries)[:, None] - (keys - queries if end else 0)
    return (ahead < -before) | (ahead > after)


@define_op("flash_attn:attention", promote=any_floats, outputs=("out", "weights"), extras=("largest", "sums"))
def attention_op(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    hidden: Array | None,
    keep: Array | None,
    *,
    scale: float,
    causal: bool,
    factor: float,
    unit: MatrixUnit,
) -> tuple[Array, Array, Array, Array]:
    """A flash kernel. The powers are rounded for the matrix unit, and the division by their sum comes last.

    `mask` is added to the scores. `hidden` takes keys away, and a query that is left with none gives zeros.
    `keep` and `factor` are dropout's.
    """
    scores = _scores(query, key, mask, scale, unit)
    unseen = np.tri(*scores.shape[-2:]) == 0 if causal else np.zeros(scores.shape[-1], bool)
    unseen = unseen if hidden is None else unseen | hidden
    np.copyto(scores, -np.inf, where=unseen)
    blind = unseen.all(-1, keepdims=True)
    largest = np.where(blind, 0, scores.max(-1, keepdims=True, initial=-np.inf))
    powers = ops.exp.op.on_arrays(scores - largest)
    sums = total(powers, (3,), True)
    divisor = np.where(blind, 1, sums)
    out = np.empty((*query.shape[:-1], value.shape[-1]), scores.dtype)
    kept = round_nearest(powers if keep is None else powers * keep, FORMAT_OF[value.dtype])
    contract(unit, kept, value, out, 2, 1)
    return out / divisor * factor, powers / divisor, largest, sums


@attention_op.derivative("query", "key", "value", "mask")
def _attention_d(
    grad: list[Tensor],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    weights: Tensor,
    keep: Tensor | None,
    scale: float,
    factor: float,
) -> list[Tensor]:
    def dropped(x: Tensor) -> Tensor:
        return x if keep is None else _dropout(x, keep, factor=factor)

    of_scores = _softmax_dx(dropped(ops.matmul(grad[0], value, transpose_y=True)) + grad[1], weights, -1)
    return [
        ops.matmul(of_scores, key) * scale,
        ops.matmul(of_scores, query, transpose_x=True) * scale,
        ops.matmul(dropped(weights), grad[0], transpose_x=True),
        of_scores,
    ]


@define_op("flash_attn:attention_weights", promote=any_floats)
def _attention_weights(
    query: Array, key: Array, mask: Array | None, *, scale: float, causal: bool, unit: MatrixUnit
) -> Array:
    """The first half of attention, for a chip that must narrow the product with the values."""
    scores = _scores(query, key, mask, scale, unit)
    if causal:
        np.copyto(scores, -np.inf, where=np.tri(*scores.shape[-2:]) == 0)
    return _softmax.on_arrays(scores, axis=-1)


@_attention_weights.derivative("query")
def _attention_weights_dquery(grad: Tensor, out: Tensor, key: Tensor, scale: float) -> Tensor:
    return ops.matmul(_softmax_dx(grad, out, -1), key) * scale


@_attention_weights.derivative("key")
def _attention_weights_dkey(grad: Tensor, out: Tensor, query: Tensor, scale: float) -> Tensor:
    return ops.matmul(_softmax_dx(grad, out, -1), query, transpose_x=True) * scale


@_attention_weights.derivative("mask")
def _attention_weights_dmask(grad: Tensor, out: Tensor) -> Tensor:
    return _softmax_dx(grad, out, -1)


def share_heads(query: Tensor, x: Tensor) -> Tensor:
    """Keys or values, with each head repeated for its group of the query's heads."""
    return x if x.shape[1] == query.shape[1] else ops.repeat_interleave(x, query.shape[1] // x.shape[1], 1)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    *,
    mask: Tensor | None = None,
    hidden: Array | None = None,
    causal: bool = False,
    p: float = 0.0,
    keep: Array | None = None,
    op: Op = attention_op,
) -> list[Tensor]:
    """The results of `attention_op`, with dropout of probability `p`, drawn here unless `keep` is given."""
    if not 0 <= (p := number(p)) <= 1:
        raise ValueError(f"the dropout must be from 0 to 1, got {p}")
    if p and keep is None:
        keep = generator.random((*query.shape[:3], key.shape[2]), np.float32) >= p
    flags = (None if each is None else query._like(each) for each in (hidden, keep))
    inputs = query, share_heads(query, key), share_heads(query, value), mask, *flags
    return op(*inputs, scale=scale, causal=causal, factor=1 / (1 - p) if p < 1 else 1.0)


def flash_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, p: float, causal: bool, scale: float
) -> Tensor:
    if query._format is float32 and query._device.matrix_unit.float32_as != "float32":
        weights = _attention_weights(query, share_heads(query, key), mask, scale=scale, causal=causal)
        return ops.matmul(dropout(weights, p), share_heads(query, value))
    return attend(query, key, value, scale, mask=mask, causal=causal, p=p)[0]


def composed_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, p: float, causal: bool, scale: float
) -> tuple[Tensor, Tensor]:
    """Paddle's "math" backend, which rounds at each step. It gives the weights too."""
    scores = ops.matmul(query * scale, share_heads(query, key), transpose_y=True)
    if mask is not None:
        scores = scores + mask
    if causal:  # Paddle's stand-in for -inf
        scores = scores + constant(np.triu(np.full(scores._array.shape[-2:], -1e4, np.float32), 1), scores)
    weights = dropout(softmax(scores), p)
    return ops.matmul(weights, share_heads(query, value)), weights


class Backends(NamedTuple):
    math: bool = True
    flash: bool = True
    mem_efficient: bool = True


backends = ContextVar("minitensor_attention_backends", default=Backends())  # noqa: B039 (a tuple)


@contextlib.contextmanager
def sdp_kernel(
    enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True
) -> Iterator[dict[str, Any]]:
    """Choose what attention may run on. Only the math backend rounds its scores."""
    if not (enable_math or enable_flash or enable_mem_efficient):
        raise ValueError("sdp_kernel: at least one backend must be enabled")
    token = backends.set(Backends(*map(bool, (enable_math, enable_flash, enable_mem_efficient))))
    try:
        yield {}
    finally:
        backends.reset(token)


def _has_kernel(query: Tensor, key: Tensor, value: Tensor) -> bool:
    """Whether Paddle would pick a fused kernel for these halves."""
    enabled, on_host = backends.get(), query._device.place.is_cpu_place()
    aligned = not (query.shape[-1] % 8 or value.shape[-1] % 8)
    fits = query._format is key._format is value._format and aligned and not on_host
    if fits and query._format.is_narrow and (enabled.flash or enabled.mem_efficient):
        return True
    if not (enabled.math or (fits and enabled.mem_efficient)):
        raise RuntimeError(
            f"No available backend for scaled_dot_product_attention of {describe(query)} on {query._device}; "
            "give sdp_kernel enable_math=True"
        )
    return not enabled.math


def check_shapes(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> None:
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
    check_shapes(query, key, value, enable_gqa)
    batched, flash = query.ndim == 4, _has_kernel(query, key, value)
    query, key, value = (ops.swapaxes(x if batched else x[None], 1, 2) for x in (query, key, value))
    if attn_mask is not None:
        check_tensor("attn_mask", attn_mask)
        attn_mask = attn_mask[:, None] if flash and attn_mask.ndim == 3 else attn_mask
        attn_mask = additive_mask(attn_mask, query, (*query.shape[:3], key.shape[2]))
        if is_causal:
            warn("both apply here, but Paddle ignores attn_mask if is_causal; merge them", UpstreamWarning)
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else number(scale)
    arguments = query, key, value, attn_mask, dropout_p if training else 0, bool(is_causal), scale
    result = flash_attention(*arguments) if flash else composed_attention(*arguments)[0]
    return ops.swapaxes(result, 1, 2) if batched else ops.swapaxes(result[0], 0, 1)
