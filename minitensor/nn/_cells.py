"""Recurrent cells, of one step. Each runs the ops that Paddle's does, as `auto_cast` goes op by op."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from minitensor import ops
from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor._tensor.creation import full
from minitensor.ops.arguments import api, check_tensor, integers
from minitensor.ops.nn.activations import relu
from minitensor.ops.typing import Tensor

from ._layer import Layer
from .initializer import Constant, Uniform
from .parameters import AttrLike

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


def map_nested(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """`function` of the matching leaves of lists, tuples and dicts. A shape counts as a leaf."""
    if isinstance(first, Mapping):
        return {key: map_nested(function, first[key], *(each[key] for each in others)) for key in first}
    if not isinstance(first, list | tuple) or (first and all(isinstance(each, int) for each in first)):
        return function(first, *others)
    items = [map_nested(function, *leaves) for leaves in zip(first, *others, strict=True)]
    return getattr(first, "_make", type(first))(items)  # a named tuple has `_make`


def first_leaf(argument: str, nested: Any) -> Tensor:
    leaves: list[Any] = []
    map_nested(leaves.append, nested)
    check_tensor(argument, leaves[0] if leaves else nested)
    return leaves[0]


class RNNCellBase(Layer):
    """The base of a cell for `RNN`, whose `forward(inputs, states)` returns the output and the new states."""

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: Any = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States full of `init_value`, for a batch as long as that axis of `batch_ref`.

        `shape` and `dtype` are nested as the states are, by default `state_shape` and `state_dtype`.
        """
        reference = first_leaf("batch_ref", batch_ref)
        shapes = self.state_shape if shape is None else shape
        try:
            dtypes = self.state_dtype if dtype is None else dtype
        except NotImplementedError:
            dtypes = None

        def state(shape: Any, dtype: Any) -> Tensor:
            sizes = integers(shape)
            sizes = reference.shape[batch_dim_idx], *(sizes[1:] if sizes[0] == -1 else sizes)
            return full(sizes, float(init_value), dtype, device=reference.place)

        nested = isinstance(dtypes, list | tuple | Mapping)
        return map_nested(state, shapes, dtypes if nested else map_nested(lambda _: dtypes, shapes))

    @property
    def state_shape(self) -> Any:
        """The shape of each state, without the batch axis. A subclass defines it."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape, or be given its states")

    @property
    def state_dtype(self) -> Any:
        """The dtype of each state. Unless a subclass defines it, states have the default dtype."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_dtype")


class _Cell(RNNCellBase):
    def __init__(self, gates: int, inputs: int, units: int, states: int, attrs: Sequence[AttrLike]) -> None:
        super().__init__()
        if units <= 0:
            raise ValueError(f"hidden_size of {type(self).__name__} must be greater than 0, got {units}")
        self.input_size, self.hidden_size = inputs, units
        self._gate_activation: Callable[[Tensor], Tensor] = ops.sigmoid
        self._activation: Callable[[Tensor], Tensor] = ops.tanh
        self.weight_ih = self._parameter([gates * units, inputs], attrs[0])
        self.weight_hh = self._parameter([gates * units, states], attrs[1])
        self.bias_ih, self.bias_hh = (self._parameter([gates * units], attr) for attr in attrs[2:])

    def _parameter(self, shape: list[int], attr: AttrLike) -> Any:
        """As in Paddle, an attr of False gives a frozen weight of ones, or bias of zeros."""
        is_bias, bound = len(shape) == 1, self.hidden_size**-0.5
        if attr is not False:
            return self.create_parameter(shape, attr, None, is_bias, Uniform(-bound, bound))
        frozen = self.create_parameter(shape, None, None, is_bias, Constant(0.0 if is_bias else 1.0))
        frozen.stop_gradient = True
        return frozen

    @property
    def state_shape(self) -> Any:
        """The shape of the state, without the batch axis."""
        return (self.hidden_size,)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


def _part(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = ops.matmul(x, weight, transpose_y=True)
    return product if bias is None else product + bias


class SimpleRNNCell(_Cell):
    """`h = activation(inputs @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)`, with "tanh" or "relu"."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(1, input_size, hidden_size, hidden_size, attrs)
        self.activation = one_of("SimpleRNNCell", "activation", activation, ("tanh", "relu"))
        self._activation_fn = ops.tanh if activation == "tanh" else relu

    @api()
    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output and the new state, which are one tensor."""
        h = self.get_initial_states(inputs) if states is None else states
        h = _part(inputs, self.weight_ih, self.bias_ih) + _part(h, self.weight_hh, self.bias_hh)
        return (h := self._activation_fn(h)), h

    def extra_repr(self) -> str:
        return super().extra_repr() + (", activation=relu" if self.activation == "relu" else "")


class LSTMCell(_Cell):
    """One step of an LSTM. The weights' rows are the input gate, the forget gate, the news, the output gate.

    With `proj_size`, the output is projected to so many features by `weight_ho`.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        if hidden_size > 0 and not 0 <= proj_size < hidden_size:
            raise ValueError(f"proj_size must be from 0 to hidden_size - 1, got {proj_size}")
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(4, input_size, hidden_size, proj_size or hidden_size, attrs)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._parameter([hidden_size, proj_size], weight_hh_attr)

    @api()
    def forward(
        self, inputs: Tensor, states: Sequence[Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """The output `h`, and the new states `(h, c)`."""
        h, c = self.get_initial_states(inputs) if states is None else states
        gates = _part(inputs, self.weight_ih, self.bias_ih) + _part(h, self.weight_hh, None)
        admit, keep, news, show = ops.split(gates if self.bias_hh is None else gates + self.bias_hh, 4, -1)
        admit, keep, show = map(self._gate_activation, (admit, keep, show))
        c = keep * c + admit * self._activation(news)
        h = show * self._activation(c)
        h = ops.matmul(h, self.weight_ho) if self.proj_size else h
        return h, (h, c)

    @property
    def state_shape(self) -> Any:
        """The shapes of `h` and `c`, without the batch axis."""
        if self.proj_size:
            warn(
                "with proj_size, Paddle's LSTMCell mixes up its states' shapes; pass them in", UpstreamWarning
            )
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)


class GRUCell(_Cell):
    """One step of a GRU. The weights' rows are the reset gate, the update gate and the news."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(3, input_size, hidden_size, hidden_size, attrs)

    @api()
    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output and the new state, which are one tensor."""
        h = self.get_initial_states(inputs) if states is None else states
        x = ops.split(_part(inputs, self.weight_ih, self.bias_ih), 3, 1)
        state = ops.split(_part(h, self.weight_hh, self.bias_hh), 3, 1)
        recall, keep = (self._gate_activation(x[i] + state[i]) for i in (0, 1))
        news = self._activation(x[2] + recall * state[2])
        return (h := (h - news) * keep + news), h
