"""Layers that run through a whole sequence: a loop over any cell, and stacks that run as the op `rnn`."""

import functools
from typing import Any

from minitensor import ops
from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, check_tensor
from minitensor.ops.nn import dense
from minitensor.ops.nn.operands import check_optional, noting_kernel
from minitensor.ops.nn.recurrent import Weights, rnn_op, run_layers
from minitensor.ops.typing import Tensor

from ._cells import GRUCell, LSTMCell, SimpleRNNCell, first_leaf, map_nested
from ._containers import LayerList
from ._layer import Layer
from .parameters import AttrLike

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "SimpleRNN"]

_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _blend(on: Tensor, new: Tensor, old: Tensor) -> Tensor:
    on = on.reshape([-1] + [1] * (new.ndim - 1))
    return new * on + old * (1 - on)


def _loop(
    cell: Any,
    inputs: Any,
    states: Any,
    lengths: Tensor | None,
    time_major: bool,
    reverse: bool,
    **kwargs: Any,
) -> tuple[Any, Any]:
    axis, first = 0 if time_major else 1, first_leaf("inputs", inputs)
    if first.ndim < 2 or not first.shape[axis]:
        raise ValueError(f"inputs must have a batch axis and at least one step, got {describe(first)}")
    steps = range(first.shape[axis])
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - axis)
    mask = None if lengths is None else dense.sequence_mask(lengths, len(steps), first.dtype)
    outputs = []
    for t in reversed(steps) if reverse else steps:
        output, new = cell(
            map_nested(lambda x, t=t: x[t] if time_major else x[:, t], inputs), states, **kwargs
        )
        states = new if mask is None else map_nested(functools.partial(_blend, mask[:, t]), new, states)
        outputs.append(output)
    return map_nested(lambda *each: ops.stack(each, axis), *(outputs[::-1] if reverse else outputs)), states


class RNN(Layer):
    """Runs a cell over inputs of [batch, time, ...] or, if `time_major`, of [time, batch, ...]."""

    def __init__(self, cell: Any, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        """The outputs of all the steps, and the last states. `kwargs` go to the cell.

        Beyond its `sequence_length`, a sequence holds its states, but its outputs are not zeroed.
        """
        return _loop(
            self.cell, inputs, initial_states, sequence_length, self.time_major, self.is_reverse, **kwargs
        )


class BiRNN(Layer):
    """Runs one cell forwards and another backwards, as `RNN` does, and joins their outputs' features."""

    def __init__(self, cell_fw: Any, cell_bw: Any, time_major: bool = False) -> None:
        super().__init__()
        if (one := cell_fw.input_size) != (other := cell_bw.input_size):
            raise ValueError(f"BiRNN: the cells must have one input_size, got {one} and {other}")
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, tuple[Any, Any]]:
        """As `RNN.forward`, with a pair of states, one for each cell."""
        starts = (None, None) if initial_states is None else initial_states
        if len(starts) != 2:
            raise ValueError(f"BiRNN: initial_states must be a pair, one for each cell, got {len(starts)}")
        onward, one = _loop(
            self.cell_fw, inputs, starts[0], sequence_length, self.time_major, False, **kwargs
        )
        back, other = _loop(self.cell_bw, inputs, starts[1], sequence_length, self.time_major, True, **kwargs)
        return map_nested(lambda *pair: ops.concat(pair, -1), onward, back), (one, other)


class RNNBase(LayerList):
    """A stack of recurrent layers. Each parameter has two names, as `0.cell.weight_ih` and `weight_ih_l0`."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        kind, attrs = type(self).__name__, (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        cells: dict[str, Any] = {
            "RNN_TANH": lambda size: SimpleRNNCell(size, hidden_size, "tanh", *attrs),
            "RNN_RELU": lambda size: SimpleRNNCell(size, hidden_size, "relu", *attrs),
            "LSTM": lambda size: LSTMCell(size, hidden_size, *attrs, proj_size),
            "GRU": lambda size: GRUCell(size, hidden_size, *attrs),
        }
        cell = cells[one_of(kind, "mode", mode, cells)]
        both = one_of(kind, "direction", direction, ("forward", "bidirect", "bidirectional")) != "forward"
        if num_layers < 1 or not 0 <= dropout <= 1 or (proj_size and mode != "LSTM"):
            raise ValueError(
                f"{kind} needs num_layers of at least 1, a dropout from 0 to 1, and proj_size only for an "
                f"LSTM; got {num_layers}, {dropout} and {proj_size}"
            )
        self.mode, self.input_size, self.hidden_size, self.proj_size = (
            mode,
            input_size,
            hidden_size,
            proj_size,
        )
        self.num_layers, self.num_directions = num_layers, 1 + both
        self.time_major, self.dropout = time_major, dropout
        self.state_components, self.could_use_cudnn = 2 if mode == "LSTM" else 1, not proj_size
        for size in [input_size] + [self.num_directions * (proj_size or hidden_size)] * (num_layers - 1):
            self.append(
                BiRNN(cell(size), cell(size), time_major) if both else RNN(cell(size), False, time_major)
            )

        # Paddle deals the names out in turn, so they slip if a cell has a frozen bias or a projection.
        named = [
            name for name, attr in zip(_WEIGHTS, attrs, strict=True) if attr is not False or "weight" in name
        ]
        self._all_named = len(named) == len(_WEIGHTS)
        names = [name + suffix for suffix in self._suffixes() for name in named]
        for name, parameter in zip(names, self.parameters(), strict=False):
            setattr(self, name, parameter)
        if self.could_use_cudnn and not self._all_named:
            warn(f"Paddle's {kind} crashes if a bias's attr is False; freeze a zero bias", UpstreamWarning)

    def _suffixes(self) -> list[str]:
        return [
            f"_l{i}{way}" for i in range(self.num_layers) for way in ("", "_reverse")[: self.num_directions]
        ]

    def _weights(self) -> list[Weights]:
        if self._all_named:
            return [Weights(*(getattr(self, name + each) for name in _WEIGHTS)) for each in self._suffixes()]
        cells = [cell for layer in self for cell in layer.children()]
        return [Weights(*(getattr(cell, name) for name in _WEIGHTS)) for cell in cells]

    def flatten_parameters(self) -> None:
        """Has no effect: the parameters need not lie side by side here."""

    @api()
    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        """The last layer's outputs, and each layer's last states.

        Args:
            inputs: [batch, time, input_size] or, if `time_major`, [time, batch, input_size].
            initial_states: `h`, or for an LSTM `(h, c)`, of [layers * directions, batch, features].
            sequence_length: Beyond it, a sequence gives zeros and holds its states.
        """
        check_optional(sequence_length=sequence_length)
        if inputs.ndim != 3 or inputs.shape[2] != self.input_size:
            axes = "time, batch" if self.time_major else "batch, time"
            raise ValueError(f"inputs must have shape [{axes}, {self.input_size}], got {list(inputs.shape)}")
        states = self._checked(initial_states, inputs)
        if self.could_use_cudnn:
            x = inputs if self.time_major else ops.transpose(inputs, [1, 0, 2])
            p = self.dropout if self.training else 0
            x, states = run_layers(
                self.mode, x, states, self._weights(), self.num_directions, sequence_length, p
            )
            noting_kernel(rnn_op, x)
            x = x if self.time_major else ops.transpose(x, [1, 0, 2])
        else:
            x, states = self._cell_by_cell(inputs, states, sequence_length)
        return x, tuple(states) if states[1:] else states[0]

    def _checked(self, given: Any, inputs: Tensor) -> list[Tensor]:
        rows = [self.num_layers * self.num_directions, inputs.shape[1 if self.time_major else 0]]
        shapes = [[*rows, self.proj_size or self.hidden_size], [*rows, self.hidden_size]][
            : self.state_components
        ]
        if given is None:
            return [] if self.could_use_cudnn else [inputs.new_zeros(shape) for shape in shapes]
        states = list(given) if isinstance(given, list | tuple) else [given]
        for state in states:
            check_tensor("each of initial_states", state)
        if (found := [list(state.shape) for state in states]) != shapes:
            raise ValueError(f"initial_states must have the shapes {shapes}, got {found}")
        return states

    def _cell_by_cell(self, x: Tensor, states: list[Tensor], lengths: Any) -> tuple[Tensor, list[Tensor]]:
        """What Paddle does with a projection. Each op then follows `auto_cast`, and no output is zeroed."""
        starts = [each if each[1:] else each[0] for each in zip(*map(ops.unstack, states), strict=True)]
        ends: list[Any] = []
        for i, layer in enumerate(self):
            x = dense.dropout(x, self.dropout, training=self.training) if i else x
            x, end = layer(x, starts[2 * i : 2 * i + 2] if self.num_directions == 2 else starts[i], lengths)
            ends += end if self.num_directions == 2 else [end]
        stacked = map_nested(lambda *each: ops.stack(each), *ends)
        return x, [*stacked] if states[1:] else [stacked]

    def extra_repr(self) -> str:
        defaults = {"num_layers": 1, "time_major": False, "dropout": 0}
        changed = [
            f", {key}={vars(self)[key]}" for key, value in defaults.items() if vars(self)[key] != value
        ]
        return f"{self.input_size}, {self.hidden_size}{''.join(changed)}"


class SimpleRNN(RNNBase):
    """Layers of `SimpleRNNCell`. The other arguments are those of `LSTM`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        mode = f"RNN_{one_of('SimpleRNN', 'activation', activation, ('tanh', 'relu')).upper()}"
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(mode, input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)
        self.activation = activation


class LSTM(RNNBase):
    """Layers of `LSTMCell`. As in Paddle, `auto_cast` runs them in float32, for want of a half kernel.

    Args:
        direction: "forward", or "bidirect" (also "bidirectional") to join the outputs of both directions.
        dropout: Applies between layers.
        proj_size: Project each output to so many features. The layers then run cell by cell, as `RNN` does.

    >>> out, (h, c) = nn.LSTM(3, 8, num_layers=2, direction="bidirect")(paddle.ones([5, 7, 3]))
    >>> list(out.shape), list(h.shape)
    ([5, 7, 16], [4, 5, 8])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(
            "LSTM", input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs, proj_size
        )


class GRU(RNNBase):
    """Layers of `GRUCell`. The arguments are those of `LSTM`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("GRU", input_size, hidden_size, num_layers, direction, time_major, dropout, *attrs)
