"""Recurrent layers. One op runs one layer in one direction, through all the steps of [time, batch, features].

States and gates stay in float32 from the first step to the last. Only what enters a matrix product is rounded
to the weights' format, as a matrix unit needs it. What each kind does between products is in `cells.py`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minitensor import ops
from minitensor.core.formats import FORMAT_OF
from minitensor.core.mode import switch
from minitensor.core.op import define_op
from minitensor.core.promotion import floats
from minitensor.core.rounding import Array, round_nearest, widen
from minitensor.core.summation import contract, repeated_product
from minitensor.device import MatrixUnit
from minitensor.ops.layout import with_shape
from minitensor.ops.selection import select
from minitensor.ops.typing import Tensor

from .cells import CELLS, Cell, apply
from .dense import dropout
from .operands import checked_lengths


def _step(formula: Any, a: Array, b: Array, carry: Array, out: Array, idle: Array | None) -> None:
    """A sequence that is `idle` gives zeros, and holds its carry."""
    held = None if idle is None else carry[idle]
    apply(formula, a, b, carry, out)
    if idle is not None:
        carry[idle], out[idle] = held, 0


def _schedule(active: Array, reverse: bool) -> list[tuple[int, Array | None]]:
    """Each step in its turn, with the sequences that are shorter than that, if any."""
    steps = [(t, None if all_on else ~active[t]) for t, all_on in enumerate(np.ravel(active.all(1)))]
    return steps[::-1] if reverse else steps


def _check_shapes(cell: Cell, batch: int, features: int, units: int, width: int, **arrays: Any) -> None:
    rows = cell.gates * units
    wanted = (batch, width), (batch, units), (rows, features), (rows, width), (rows,), (rows,), (width, units)
    for (name, array), shape in zip(arrays.items(), wanted, strict=True):
        if array is not None and array.shape != shape:
            raise ValueError(f"for this input, {name} must have shape {list(shape)}, got {list(array.shape)}")


@define_op(
    "rnn",
    promote=floats,
    matrix=True,
    switch="rnn",
    outputs=("out", "last_h", "last_c"),
    extras=("states", "kept", "active"),
    first_order=True,
)
def rnn_op(
    x: Array,
    h: Array | None,
    c: Array | None,
    w_ih: Array,
    w_hh: Array,
    b_ih: Array | None,
    b_hh: Array | None,
    w_hr: Array | None,
    lengths: Array | None,
    *,
    mode: str,
    reverse: bool,
    unit: MatrixUnit,
) -> tuple[Array, ...]:
    cell, (time, batch, features), format = CELLS[mode], x.shape, FORMAT_OF[x.dtype]
    units = len(w_hh) // cell.gates
    width = units if w_hr is None else len(w_hr)
    _check_shapes(
        cell, batch, features, units, width, h=h, c=c, w_ih=w_ih, w_hh=w_hh, b_ih=b_ih, b_hh=b_hh, w_hr=w_hr
    )
    ends = np.full(batch, time) if lengths is None else checked_lengths("lengths", lengths, batch, time)
    active = np.arange(time)[:, None] < ends

    first = {"h": h, "c": c}.get(cell.carries or "")
    carry = np.zeros((batch, units), format.compute) if first is None else np.array(widen(first), order="C")
    h = np.zeros((batch, width), format.compute) if h is None else widen(h)
    out, states = np.empty((time, batch, width), h.dtype), np.empty((time, batch, width), h.dtype)
    kept = np.empty((time, batch, cell.kept, units), h.dtype)
    from_input = np.empty((time, batch, cell.gates, units), h.dtype)
    contract(unit, x, w_ih.T, from_input.reshape(time, batch, len(w_ih)), 0, 1, b_ih)  # all steps at once
    recur = repeated_product(unit, w_hh.T, b_hh, batch, time)
    project = None if w_hr is None else repeated_product(unit, w_hr.T, None, batch, time)
    for t, idle in _schedule(active, reverse):
        states[t] = h
        _step(cell.forward, from_input[t], recur(h).reshape(from_input[t].shape), carry, kept[t], idle)
        out[t] = project(kept[t, :, 0]) if project else kept[t, :, 0]
        h = out[t] if idle is None else np.where(idle[:, None], h, out[t])
    last = out, h.copy(), carry if cell.carries == "c" else np.empty((batch, 0), h.dtype)
    return *(round_nearest(each, format) for each in last), round_nearest(states, format), kept, active


@define_op("rnn_grad", matrix=True, switch="rnn", outputs=("from_input", "from_state", "dout", "dh", "dc"))
def _through_time(
    grad: Array,
    dh: Array,
    dc: Array,
    w_hh: Array,
    w_hr: Array | None,
    kept: Array,
    active: Array,
    *,
    mode: str,
    reverse: bool,
    unit: MatrixUnit,
) -> tuple[Array, ...]:
    """The steps in the other order. It gives the gradients of the gates' two parts, and of the states."""
    cell, (time, batch, _, units), format = CELLS[mode], kept.shape, FORMAT_OF[grad.dtype]
    grad, dh, kept = widen(grad), widen(dh), widen(kept)
    carry = np.array(widen(dc), order="C") if cell.carries == "c" else np.zeros((batch, units), dh.dtype)
    dout, dgates = np.empty(grad.shape, dh.dtype), np.empty((time, batch, cell.gradients * units), dh.dtype)
    slots, rows = dgates.reshape(time, batch, cell.gradients, units), cell.gates * units
    recur = repeated_product(unit, w_hh, None, batch, time)
    project = None if w_hr is None else repeated_product(unit, w_hr, None, batch, time)
    for t, idle in _schedule(active, not reverse):
        np.add(grad[t], dh, dout[t])
        _step(
            cell.backward, (project(dout[t]) if project else dout[t])[:, None], kept[t], carry, slots[t], idle
        )
        earlier = recur(dgates[t, :, -rows:])
        dh = earlier if idle is None else np.where(idle[:, None], dh, earlier)
    results = dgates[..., :rows], dgates[..., -rows:], dout, dh + carry if cell.carries == "h" else dh, carry
    return tuple(round_nearest(each, format) for each in results)


@rnn_op.derivative("x", "h", "c", "w_ih", "w_hh", "b_ih", "b_hh", "w_hr")
def _rnn_backward(
    grad: list[Tensor],
    x: Tensor,
    w_ih: Tensor,
    w_hh: Tensor,
    w_hr: Tensor | None,
    states: Tensor,
    kept: Tensor,
    active: Tensor,
    mode: str,
    reverse: bool,
) -> tuple[Any, ...]:
    from_input, from_state, dout, dh, dc = _through_time(
        *grad, w_hh, w_hr, kept, active, mode=mode, reverse=reverse
    )
    return (
        lambda: ops.matmul(from_input, w_ih),
        dh,
        dc,
        lambda: _summed_outer(from_input, x if active._array.all() else select(active[..., None], x, 0)),
        lambda: _summed_outer(from_state, states),
        from_input,  # like any broadcast input's, a bias's gradient is then summed over steps and batch
        from_state,
        lambda: _summed_outer(dout, kept[:, :, 0]),
    )


def _summed_outer(a: Tensor, b: Tensor) -> Tensor:
    """A weight's gradient, as one product over all the steps and the whole batch."""
    a, b = (with_shape(x, shape=(x.shape[0] * x.shape[1], x.shape[2])) for x in (a, b))
    return ops.matmul(a, b, transpose_x=True)


class Weights(NamedTuple):
    """Of one layer in one direction. Each matrix is [outputs, inputs], with the gates one below another."""

    w_ih: Tensor
    w_hh: Tensor
    b_ih: Tensor | None = None
    b_hh: Tensor | None = None
    w_hr: Tensor | None = None  # projects an LSTM's output to fewer features


def run_layers(
    mode: str,
    x: Tensor,
    states: Sequence[Tensor],
    weights: Sequence[Weights],
    directions: int,
    lengths: Tensor | None,
    p: float,
) -> tuple[Tensor, list[Tensor]]:
    """The output and the last states of a stack of layers, with dropout between them.

    Args:
        states: `h` and, for an LSTM, `c`, each [layers * directions, batch, features]; or none, for zeros.
        weights: For each layer, those of each direction.
        lengths: Beyond its length, a sequence gives zeros and holds its states.
    """
    glue = switch(policy=None)  # upstream's kernel is the whole stack, so a cast policy has no say inside it
    ends: list[list[Tensor]] = []
    for first in range(0, len(weights), directions):
        with glue:
            x = dropout(x, p) if first else x
            starts = [[each[first + i] for each in states] + [None, None] for i in range(directions)]
        ends += [
            rnn_op(x, h, c, *weights[first + i], lengths, mode=mode, reverse=i == 1)
            for i, (h, c, *_) in enumerate(starts)
        ]
        with glue:
            x = ops.concat([each[0] for each in ends[first:]], -1) if directions > 1 else ends[-1][0]
    with glue:
        return x, [ops.stack([each[i] for each in ends]) for i in ((1, 2) if mode == "LSTM" else (1,))]
