"""Attention that never rounds its scores to a half (`paddle.nn.functional.flash_attention`).

The kernels take only float16 and bfloat16, as [batch, length, heads, features]. Keys and values may have
fewer heads than queries. With `causal`, the last query lines up with the last key, and a query that sees no
key gives zeros. `rng_name` has no effect.
"""

import itertools
from typing import Any

import numpy as np

from minitensor import ops
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import float32, int32
from minitensor.core.op import Op
from minitensor.core.random import generator
from minitensor.core.rounding import Array, ignore_float_errors
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, check_tensor, integers, number
from minitensor.ops.nn.attention import (
    attend,
    attention_op,
    backends,
    check_shapes,
    composed_attention,
    outside_band,
    sdp_kernel,
)  # fmt: skip
from minitensor.ops.nn.fused import HALVES, check_same_dtype, kernel_inputs, uncast
from minitensor.ops.typing import Tensor

__all__ = [
    "flash_attention",
    "flash_attn_qkvpacked",
    "flash_attn_unpadded",
    "flashmask_attention",
    "sdp_kernel",
]

# Only `flash_attn` itself is on the white list, so `auto_cast` does not make halves for these.
_packed, _unpadded, _flashmask, _efficient = map(
    attention_op.named,
    ("flash_attn_qkvpacked", "flash_attn_unpadded", "flashmask_attention", "memory_efficient_attention"),
)


def _check(ndim: int, query: Tensor, key: Tensor, value: Tensor) -> None:
    if query.ndim != ndim:
        raise ValueError(f"query must have {ndim} axes, got {describe(query)}")
    check_shapes(query, key, value, enable_gqa=True)


def _halves(op: Op, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
    formats = (*HALVES, float32) if op is _efficient else HALVES
    query, key, value = kernel_inputs(op.name, formats, query=query, key=key, value=value)
    check_same_dtype(query=query, key=key, value=value)
    if op is not _efficient and ((size := query.shape[-1]) % 8 or size > 256):
        warn(f"Paddle's {op.name} needs a multiple of 8 features, up to 256, not {size}", UpstreamWarning)
    return [query, key, value]


def _source(fixed_seed_offset: Tensor | None) -> np.random.Generator:
    if fixed_seed_offset is None:
        return generator
    return np.random.default_rng([each % 2**64 for each in integers(fixed_seed_offset)])


def _scale(query: Tensor, softmax_scale: float | None) -> float:
    if softmax_scale is None:
        return max(query.shape[-1], 1) ** -0.5
    warn("Paddle takes softmax_scale only on a GPU, with FLAGS_flash_attn_version=3", UpstreamWarning)
    return number(softmax_scale)


def _run(
    op: Op, inputs: list[Tensor], scale: float, causal: bool, p: float, source: Any, hidden: Any = None
) -> list[Tensor]:
    """The kernel's results, the first in the layout of the query."""
    with uncast:
        query, key, value = (ops.swapaxes(x, 1, 2) for x in inputs)
    queries, keys = query.shape[2], key.shape[2]
    if causal and queries != keys:
        causal, hidden = False, outside_band(queries, keys) | (False if hidden is None else hidden)
    keep = source.random((*query.shape[:3], keys), np.float32) >= number(p) if p else None
    out, *rest = attend(query, key, value, scale, hidden=hidden, causal=bool(causal), p=p, keep=keep, op=op)
    with uncast:
        return [ops.swapaxes(out, 1, 2), *rest]


def _on_chosen_backend(
    op: Op, inputs: list[Tensor], scale: float, causal: bool, p: float, return_softmax: bool, source: Any
) -> tuple[Tensor, Tensor | None]:
    _check(4, *inputs)
    enabled, on_gpu = backends.get(), inputs[0]._device.place.is_gpu_place()
    if enabled.math and not (on_gpu and (enabled.flash or enabled.mem_efficient)):
        query, key, value = (ops.swapaxes(x, 1, 2) for x in inputs)
        if key.shape[1] not in (1, query.shape[1]):
            warn("off the flash kernel, Paddle needs as many heads of key as of query", UpstreamWarning)
        out, weights = composed_attention(query, key, value, None, p, bool(causal), scale)
        return ops.swapaxes(out, 1, 2), weights if return_softmax else None
    if not enabled.flash or (enabled.mem_efficient and inputs[0].shape[-1] > 256):
        op, return_softmax = _efficient, False
        if causal:
            warn("Paddle ignores causal=True on its memory-efficient backend", UpstreamWarning)
    if return_softmax and not p:
        raise ValueError("return_softmax is only supported when dropout > 0.0, in training")
    out, weights, *_ = _run(op, _halves(op, *inputs), scale, causal, p, source)
    return out, weights._detached() if return_softmax else None


@api(torch_names=False)
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`softmax(query @ key.T / sqrt(features)) @ value`, and the softmax itself or None.

    As in Paddle, any device but a GPU composes it from plain ops, unless `sdp_kernel` forbids that. Those
    take any float, round the scores, and line up the first query with the first key.

    Args:
        fixed_seed_offset: Two integers that decide the kernel's dropout, in place of the random stream.
    """
    p, scale = dropout if training else 0, _scale(query, softmax_scale)
    inputs, source = [query, key, value], _source(fixed_seed_offset)
    return _on_chosen_backend(attention_op, inputs, scale, causal, p, return_softmax, source)


@api(torch_names=False)
def flash_attn_qkvpacked(
    qkv: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None]:
    """`flash_attention` of [batch, length, parts, heads, features], ending in the key and the value."""
    if qkv.ndim != 5 or qkv.shape[2] < 3:
        raise ValueError(f"qkv must be [batch, length, 3 or more, heads, features], got {describe(qkv)}")
    with uncast:
        inputs = [ops.flatten(qkv[:, :, :-2], 2, 3), qkv[:, :, -2], qkv[:, :, -1]]
    p, source = dropout if training else 0, _source(fixed_seed_offset)
    return _on_chosen_backend(_packed, inputs, _scale(qkv, None), causal, p, return_softmax, source)


def _lengths(argument: str, bounds: Tensor, x: Tensor, longest: int) -> list[int]:
    """Those of the sequences, and last that of any padding after them."""
    if bounds._format is not int32 or bounds.ndim != 1:
        raise TypeError(f"{argument} must be an int32 vector, got {describe(bounds)}")
    edges = bounds._read().tolist()
    lengths = [b - a for a, b in itertools.pairwise([*edges, x.shape[0]])]
    if edges[:1] != [0] or not edges[1:] or min(lengths) < 0:
        raise ValueError(f"{argument} must rise from 0 to at most {x.shape[0]}, got {edges}")
    if max(lengths[:-1]) > number(longest):
        raise ValueError(
            f"{argument} has a sequence of {max(lengths[:-1])}, over its max_seqlen of {longest}"
        )
    return lengths


@api(torch_names=False)
def flash_attn_unpadded(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, None]:
    """Attention within each of several sequences that lie end to end, as [tokens, heads, features].

    `cu_seqlens_q` and `cu_seqlens_k` hold where each begins, and then where the last ends.
    """
    if return_softmax:
        raise NotImplementedError("flash_attn_unpadded: return_softmax is not covered; use flash_attention")
    _check(3, query, key, value)
    of_query = _lengths("cu_seqlens_q", cu_seqlens_q, query, max_seqlen_q)
    of_key = _lengths("cu_seqlens_k", cu_seqlens_k, key, max_seqlen_k)
    if len(of_query) != len(of_key):
        raise ValueError(f"there are {len(of_query) - 1} sequences of queries, but {len(of_key) - 1} of keys")
    query, key, value = _halves(_unpadded, query, key, value)
    p, source = dropout if training else 0, _source(fixed_seed_offset)
    with uncast:
        parts = ops.split(query[None], of_query, 1), *(ops.split(x[None], of_key, 1) for x in (key, value))
        *sequences, (padding, _, _) = map(list, zip(*parts, strict=True))
        outs = [_run(_unpadded, each, number(scale), causal, p, source)[0] for each in sequences]
        rest = query._like(np.zeros((*padding.shape[:3], value.shape[2]), query._array.dtype))
        return ops.concat([*outs, rest], 1)[0], None


def _hidden_rows(indices: Tensor, causal: bool, query: Tensor, key: Tensor) -> Array:
    """FlashMask's mask, [batch, heads, queries, keys]. Each key hides from one or two ranges of queries."""
    check_tensor("startend_row_indices", indices)
    (batch, queries, heads, _), counts = query.shape, (1, 2) if causal else (2, 4)
    fitting = [(batch, h, key.shape[1], n) for h in (1, key.shape[2], heads) for n in counts]
    if indices._format is not int32 or indices._array.shape not in fitting:
        raise ValueError(
            f"with causal={causal}, startend_row_indices must be int32[{batch}, 1 or heads, {key.shape[1]}, "
            f"{counts[0]} or {counts[1]}], got {describe(indices)}"
        )
    bounds = [*np.moveaxis(indices._read(), -1, 0)[:, :, :, None]]
    if len(bounds) == counts[0]:  # the lower range runs to the last query, and the upper from the first
        bounds[1:1] = [queries] if causal else [queries, 0]
    rows = np.arange(queries)[:, None]
    hidden = np.any([(a <= rows) & (rows < b) for a, b in zip(bounds[::2], bounds[1::2], strict=True)], 0)
    return hidden if hidden.shape[1] == 1 else hidden.repeat(heads // hidden.shape[1], 1)


@ignore_float_errors
def _log_sum_exp(largest: Array, sums: Array) -> Array:
    """As in the kernel, it is +inf for a query that sees no key."""
    return np.where(sums == 0, np.inf, largest + np.log(sums.astype(np.float64))).astype(np.float32)[..., 0]


@api(torch_names=False)
def flashmask_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: int | tuple[int, int] | None = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
    block_mask: Tensor | None = None,
) -> Any:
    """Flash attention under a mask that says, for each key, which ranges of queries may not see it.

    Args:
        startend_row_indices: int32 [batch, 1 or heads, keys, n]. If `causal`, n is 1 (a start) or 2 (a start
            and an end). Otherwise it is 2 (one range's start and another's end) or 4 (two whole ranges).
        window_size: In place of those, how many keys a query sees before and after its own.
        return_softmax_lse: Return a list, with the log of each softmax's sum, as [batch, heads, queries].
        return_seed_offset: Return a list, that ends in a `fixed_seed_offset` to repeat this dropout.
    """
    if block_mask is not None:
        raise NotImplementedError("flashmask_attention: block_mask is not covered; use startend_row_indices")
    _check(4, query, key, value)
    hidden = None
    if window_size is not None:
        if startend_row_indices is not None or query.shape[1] != key.shape[1]:
            raise ValueError("window_size needs as many queries as keys, and no startend_row_indices")
        sizes = integers(window_size)
        hidden = outside_band(query.shape[1], key.shape[1], sizes[0], sizes[-1])
    elif startend_row_indices is not None:
        hidden = _hidden_rows(startend_row_indices, bool(causal), query, key)
    op, p = attention_op if hidden is None else _flashmask, dropout if training else 0
    if fixed_seed_offset is None:
        fixed_seed_offset = query._like(np.array([generator.integers(2**63) if p else 0, 0], np.int64))
    inputs, scale = _halves(op, query, key, value), _scale(query, softmax_scale)
    out, _, largest, sums = _run(op, inputs, scale, causal, p, _source(fixed_seed_offset), hidden)
    results = [out, out._like(_log_sum_exp(largest._read(), sums._read()))] if return_softmax_lse else [out]
    results += [fixed_seed_offset] if return_seed_offset else []
    return results if results[1:] else out
