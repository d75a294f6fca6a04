"""Recurrent layers, which run as the engine's op `rnn`, and cells, which are made of ordinary ops."""

import functools
import operator
from typing import Any, ClassVar

from minitensor import ops
from minitensor._errors import one_of, warn
from minitensor.core.basics import as_type
from minitensor.core.formats import FORMAT_OF
from minitensor.core.mode import current_mode
from minitensor.ops.arguments import check_tensor
from minitensor.ops.nn.cells import CELLS
from minitensor.ops.nn.recurrent import Weights, run_layers

from ..._casting import cast_arguments, uncast
from ..._dtypes import promote
from ..._tensor import Tensor
from .. import functional as F
from .. import init
from ..utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from .linear import new_parameter
from .module import Module

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]


def _cast(name: str, *values: Any) -> list[Any]:
    """The arguments, as autocast or APEX has them for torch's function of that name."""
    policy = current_mode().policy
    with uncast:
        return list(values) if policy is None else cast_arguments(policy, name, list(values))


def _states(mode: str, hx: Any, ndim: int) -> list[Any]:
    """`hx` as a list, with a batch axis. `ndim` is that of the input."""
    if hx is not None and mode == "LSTM" and (isinstance(hx, Tensor) or len(hx) != 2):
        raise RuntimeError("an LSTM's hx must be a pair, (h, c)")
    states = [] if hx is None else list(hx) if mode == "LSTM" else [hx]
    for each in states:
        check_tensor("hx", each)
        if each.ndim != ndim:
            raise RuntimeError(f"For {ndim}-D input, hx should also be {ndim}-D but got {each.ndim}-D tensor")
    return states


class _Recurrent(Module):
    _usual: ClassVar[dict[str, Any]]  # the options that the repr lists, unless they have these values

    def reset_parameters(self) -> None:
        """Draw every parameter evenly from within `1 / sqrt(hidden_size)` of 0."""
        bound = self.hidden_size and self.hidden_size**-0.5
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        changed = [key for key, usual in self._usual.items() if getattr(self, key, usual) != usual]
        return f"{self.input_size}, {self.hidden_size}" + "".join(
            f", {k}={getattr(self, k)}" for k in changed
        )


class RNNBase(_Recurrent):
    """A stack of recurrent layers, with parameters such as `weight_ih_l0` and `bias_hh_l1_reverse`."""

    _usual: ClassVar = {
        "proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False, "dropout": 0,
        "bidirectional": False,
    }  # fmt: skip

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        kind = type(self).__name__
        self.mode, self.input_size, self.hidden_size = (
            one_of(kind, "mode", mode, CELLS),
            input_size,
            hidden_size,
        )
        self.num_layers, self.bias, self.batch_first = num_layers, bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = float(dropout), bidirectional, proj_size
        for name, wanted in {
            "bias": bool,
            "batch_first": bool,
            "input_size": int,
            "hidden_size": int,
        }.items():
            if not isinstance(value := getattr(self, name), wanted):
                raise TypeError(f"{name} should be of type {wanted.__name__}, got: {type(value).__name__}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"dropout should be a number in range [0, 1], got {dropout}")
        if min(input_size, hidden_size, num_layers) <= 0:
            raise ValueError(f"{kind}: input_size, hidden_size and num_layers must be greater than zero")
        if not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1):
            raise ValueError(f"proj_size is only for an LSTM, and below hidden_size; got {proj_size}")
        if dropout and num_layers == 1:
            warn(f"dropout={dropout} comes only between layers, so it expects num_layers greater than 1")

        rows, width = CELLS[mode].gates * hidden_size, proj_size or hidden_size
        ways = ["", "_reverse"] if bidirectional else [""]
        self._all_weights: list[list[str]] = []
        for layer, inputs in enumerate([input_size] + [width * len(ways)] * (num_layers - 1)):
            shapes = {"weight_ih": [rows, inputs], "weight_hh": [rows, width]}
            shapes |= {"bias_ih": [rows], "bias_hh": [rows]} if bias else {}
            shapes |= {"weight_hr": [proj_size, hidden_size]} if proj_size else {}
            for way in ways:
                self._all_weights.append([f"{name}_l{layer}{way}" for name in shapes])
                for name, shape in zip(self._all_weights[-1], shapes.values(), strict=True):
                    setattr(self, name, new_parameter(shape, device, dtype))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self._init_flat_weights()
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Any]]:
        """The weights of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Any]:
        """What `forward` uses. As in torch, a write to this list holds until a weight is replaced by name."""
        named = [getattr(self, name, None) for name in self._flat_weights_names]
        seen = vars(self).get("_named_weights")  # a layer that real torch pickled has none
        if seen is None or len(seen) != len(named) or any(map(operator.is_not, named, seen)):
            self._init_flat_weights()
        return vars(self)["_flat_weights"]

    @_flat_weights.setter
    def _flat_weights(self, weights: list[Any]) -> None:
        self._named_weights = [getattr(self, name, None) for name in self._flat_weights_names]
        vars(self)["_flat_weights"] = weights

    def _init_flat_weights(self) -> None:
        self._flat_weights = [getattr(self, name, None) for name in self._flat_weights_names]

    def flatten_parameters(self) -> None:
        """Has no effect: the parameters need not lie side by side here."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's outputs, and each layer's last `h` or, for an LSTM, `(h, c)`.

        `input` is [time, batch, input_size], with the batch first if `batch_first`; one sequence; or packed.
        """
        check_tensor("input", input.data if isinstance(input, PackedSequence) else input)
        if isinstance(input, PackedSequence):
            x, lengths = pad_packed_sequence(input)
            ragged = len(input.data) < x.shape[0] * x.shape[1]
            x, last = self._run(x, _states(self.mode, hx, 3), lengths.to(x.device) if ragged else None)
            if input.sorted_indices is not None:
                x, lengths = x[:, input.sorted_indices], lengths[input.sorted_indices.cpu()]
            out: Any = PackedSequence(pack_padded_sequence(x, lengths).data, *input[1:])
        elif input.ndim == 3:
            x, last = self._run(
                input.transpose(0, 1) if self.batch_first else input, _states(self.mode, hx, 3)
            )
            out = x.transpose(0, 1) if self.batch_first else x
        elif input.ndim == 2:
            x, last = self._run(input[:, None], [each[:, None] for each in _states(self.mode, hx, 2)])
            out, last = x[:, 0], [each[:, 0] for each in last]
        else:
            raise ValueError(
                f"{type(self).__name__}: Expected input to be 2D or 3D, got {input.ndim}D instead"
            )
        return out, tuple(last) if last[1:] else last[0]

    def _run(self, x: Any, states: list[Any], lengths: Any = None) -> tuple[Any, list[Any]]:
        weights, name = self._flat_weights, self.mode.lower()
        if x.ndim != 3 or x.shape[2] != self.input_size or not len(x):
            raise RuntimeError(
                f"input.size(-1) must be equal to input_size, {self.input_size}, and there must be at least "
                f"one step; got {len(x)} steps of shape {list(x.shape[1:])}"
            )
        for each, width in zip(states, (self.proj_size or self.hidden_size, self.hidden_size), strict=False):
            if each.shape != (expected := (len(self._all_weights), x.shape[1], width)):
                raise RuntimeError(f"Expected hidden size {expected}, got {list(each.shape)}")
        listed = "lstm:packed_lstm" if name == "lstm" and lengths is not None else name
        x, states, weights = _cast(listed, x, states, weights)
        if current_mode().policy is not None:  # where no list names the layer, it runs in its input's dtype
            with uncast:
                states, weights = (
                    [as_type(each, x._format) for each in group] for group in (states, weights)
                )
        elif x.dtype != weights[0].dtype:
            raise ValueError(f"RNN input dtype ({x.dtype}) does not match weight dtype ({weights[0].dtype})")
        flat = iter(weights)
        fields = "w_ih w_hh" + " b_ih b_hh" * self.bias + " w_hr" * bool(self.proj_size)
        grouped = [Weights(**dict(zip(fields.split(), flat, strict=False))) for _ in self._all_weights]
        p = self.dropout if self.training else 0
        with uncast:
            return run_layers(self.mode, x, states, grouped, 2 if self.bidirectional else 1, lengths, p)


class RNN(RNNBase):
    """Layers of `RNNCell`. After `nonlinearity` come the arguments of `RNNBase`, from `bias` on."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        mode = f"RNN_{one_of('RNN', 'nonlinearity', nonlinearity, ('tanh', 'relu')).upper()}"
        super().__init__(mode, input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Layers of `LSTMCell`. The arguments are those of `RNNBase`, but for `mode`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase):
    """Layers of `GRUCell`. The arguments are those of `RNNBase`, but for `mode`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """The parameters of a cell that has `num_chunks` gates."""

    _usual: ClassVar = {"bias": True, "nonlinearity": "tanh"}

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self.weight_ih = new_parameter([num_chunks * hidden_size, input_size], device, dtype)
        self.weight_hh = new_parameter([num_chunks * hidden_size, hidden_size], device, dtype)
        for name in "bias_ih", "bias_hh":
            self.register_parameter(
                name, new_parameter(num_chunks * hidden_size, device, dtype) if bias else None
            )
        self.reset_parameters()

    def _step(self, mode: str, x: Any, hx: Any) -> Any:
        """Two products, then the gates in float32 with one rounding, as in torch's fused kernel."""
        check_tensor("input", x)
        if x.ndim not in (1, 2):
            raise ValueError(f"{type(self).__name__}: Expected input to be 1D or 2D, got {x.ndim}D instead")
        cell, shape = CELLS[mode], (*x.shape[:-1], self.hidden_size)
        states = _states(mode, hx, x.ndim) or [x.new_zeros(shape)]
        if any(each.shape != shape for each in states):
            raise RuntimeError(f"Expected hidden size {shape}, got {[list(each.shape) for each in states]}")
        weights = self.weight_ih, self.bias_ih, self.weight_hh, self.bias_hh
        x, states, weights = _cast(f"{mode.lower()}_cell", x, states, weights)
        parts = F.linear(x, *weights[:2]), F.linear(states[0], *weights[2:])
        result = promote(parts[0]._format, states[-1]._format) if cell.carries else parts[0]._format
        widened = functools.partial(as_type, dtype=FORMAT_OF[result.compute])
        with uncast:
            gates = (ops.chunk(widened(part), cell.gates, -1) for part in parts)
            c, (h, *_) = cell.forward(F, *gates, widened(states[-1]))
            return (as_type(h, result), as_type(c, result)) if mode == "LSTM" else as_type(h, result)


class RNNCell(RNNCellBase):
    """`nonlinearity(input @ weight_ih.T + bias_ih + hx @ weight_hh.T + bias_hh)`, with "tanh" or "relu"."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"Unknown nonlinearity: {self.nonlinearity}; choose 'tanh' or 'relu'")
        return self._step(f"RNN_{self.nonlinearity.upper()}", input, hx)


class LSTMCell(RNNCellBase):
    """One step of an LSTM, from `(h, c)` to the next."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        return self._step("LSTM", input, hx)


class GRUCell(RNNCellBase):
    """One step of a GRU."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step("GRU", input, hx)
