"""Paddle's fused rotary position embedding."""

from typing import Any

import numpy as np

from minitensor import ops
from minitensor.core.formats import FORMAT_OF, int64
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, check_tensor, constant, number
from minitensor.ops.layout import with_shape
from minitensor.ops.nn.dense import embedding
from minitensor.ops.nn.fused import FLOATS, check_same_dtype, kernel_inputs, uncast
from minitensor.ops.nn.rotary import rotary
from minitensor.ops.typing import Tensor


@uncast
def _rows_of(table: Tensor, position_ids: Tensor | None, q: Tensor, time_major: bool) -> Tensor:
    """Each token's row of a table of sines or cosines, shaped to broadcast with `q`. It gets no gradient."""
    shape, (batch, length) = table._array.shape, q._array.shape[:2][:: -1 if time_major else 1]
    shape = shape[1::2] if len(shape) == 4 and shape[::2] == (1, 1) else shape
    if len(shape) != 2 or shape[1] % 2 or shape[1] > q.shape[3]:
        raise ValueError(
            "sin and cos must be [length, features] or [1, length, 1, features], with an even number of "
            f"features up to {q.shape[3]}; got {describe(table)}"
        )
    table = with_shape(table._detached(), shape=shape)
    if position_ids is None:
        if shape[0] != length:
            raise ValueError(f"without position_ids, sin and cos must have {length} rows, got {shape[0]}")
        rows = table[None]
    else:
        check_tensor("position_ids", position_ids)
        if position_ids._format is not int64 or position_ids._array.shape != (batch, length):
            raise ValueError(f"position_ids must be int64[{batch}, {length}], got {describe(position_ids)}")
        rows = embedding(position_ids, table)
    return (ops.swapaxes(rows, 0, 1) if time_major else rows)[:, :, None]


def _turned(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    if (width := cos.shape[3]) == x.shape[3] and cos._format is x._format:
        return rotary(x, cos, sin, interleaved=interleaved)
    with uncast:
        return ops.concat([rotary(x[..., :width], cos, sin, interleaved=interleaved), x[..., width:]], -1)


@api(torch_names=False)
def fused_rotary_position_embedding(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    sin: Tensor | None = None,
    cos: Tensor | None = None,
    position_ids: Tensor | None = None,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Any, ...]:
    """Turn pairs of features by their position. Each input is [batch, length, heads, features], or None.

    Args:
        sin, cos: Tables with a row for each position. Features beyond their width are left as they are. By
            default, pair i turns by `position / rotary_emb_base ** (2 * i / features)`.
        position_ids: int64 [batch, length], the row for each token.
        use_neox_rotary_style: Pair neighbours, and not the two halves of the features.
        time_major: The length comes before the batch.
    """
    q, k, v, sin, cos = kernel_inputs(rotary.name, FLOATS, q=q, k=k, v=v, sin=sin, cos=cos)
    check_same_dtype(q=q, k=k, v=v, sin=sin, cos=cos)
    shapes = [x._array.shape for x in (q, k, v) if x is not None]
    if len({(*shape[:2], *shape[3:]) for shape in shapes}) > 1 or q.ndim != 4 or q.shape[3] % 2:
        raise ValueError(
            "q, k and v must be [batch, length, heads, features], alike but for the heads, with an even "
            f"number of features; got {', '.join(map(describe, (q, k, v)))}"
        )
    if sin is None or cos is None:
        if position_ids is not None or not use_neox_rotary_style:
            raise ValueError("position_ids and use_neox_rotary_style=False need both sin and cos")
        periods = float(number(rotary_emb_base)) ** (np.arange(q.shape[3]) // 2 * 2 / q.shape[3])
        angles = np.arange(q.shape[0 if time_major else 1])[:, None] / periods
        wide = FORMAT_OF[q._format.compute]  # the kernel does not round its own tables to a half
        sin, cos = constant(np.sin(angles), q, wide), constant(np.cos(angles), q, wide)
    elif sin.shape != cos.shape:
        raise ValueError(f"sin and cos must have the same shape, got {describe(sin)} and {describe(cos)}")
    cos, sin = (_rows_of(table, position_ids, q, bool(time_major)) for table in (cos, sin))
    return tuple(x if x is None else _turned(x, cos, sin, bool(use_neox_rotary_style)) for x in (q, k, v))
