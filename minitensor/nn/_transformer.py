"""The Transformer's encoder and decoder. Inputs are [batch, length, d_model].

Each `forward` that is given a cache, from `gen_cache`, returns the new cache after its result.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from minitensor import ops
from minitensor._errors import one_of
from minitensor._tensor.creation import full
from minitensor.ops.arguments import api
from minitensor.ops.nn import activations
from minitensor.ops.typing import Tensor

from ._attention import MultiHeadAttention, additive_mask
from ._containers import LayerList
from ._dense import Dropout, Linear
from ._layer import Layer
from ._norm import LayerNorm
from .parameters import AttrLike, ParamAttr

__all__ = [
    "MultiHeadAttention", "Transformer", "TransformerDecoder", "TransformerDecoderLayer",
    "TransformerEncoder", "TransformerEncoderLayer",
]  # fmt: skip

Attrs = AttrLike | Sequence[AttrLike]


def _one_for_each(attrs: Any, parts: int) -> Sequence[AttrLike]:
    if isinstance(attrs, list | tuple):
        if len(attrs) != parts:
            raise ValueError(f"expected one attr, or a list of {parts}; got a list of {len(attrs)}")
        return attrs
    attr = ParamAttr._to_attr(attrs)
    return [
        dataclasses.replace(attr, name=f"{attr.name}_{i}") if attr and attr.name else attr
        for i in range(parts)
    ]


class _Block(Layer):
    """One or two attentions, then a feed-forward network. Each such step has a residual and a norm."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        self._config = {key: value for key, value in locals().items() if key not in ("self", "__class__")}
        super().__init__()
        if dim_feedforward <= 0:
            raise ValueError(
                f"{type(self).__name__}: dim_feedforward must be positive, got {dim_feedforward}"
            )
        one_of(type(self).__name__, "activation", activation, activations.__all__)
        self.activation, self.normalize_before = getattr(activations, activation), normalize_before
        steps = len(self._attentions) + 1
        weights, biases = _one_for_each(weight_attr, steps), _one_for_each(bias_attr, steps)
        p = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._attentions, weights, biases, strict=False):
            setattr(self, name, MultiHeadAttention(d_model, nhead, p, weight_attr=weight, bias_attr=bias))
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for step in range(1, steps + 1):
            setattr(self, f"norm{step}", LayerNorm(d_model, layer_norm_eps))
        for step in range(1, steps + 1):
            setattr(self, f"dropout{step}", Dropout(dropout))

    def _residual(self, x: Tensor, change: Tensor, norm: Layer) -> Tensor:
        return x + change if self.normalize_before else norm(x + change)

    def _attend(
        self, attention: Layer, norm: Layer, drop: Layer, x: Tensor, memory: Any, mask: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        """With no `memory`, `x` attends to itself."""
        query = norm(x) if self.normalize_before else x
        memory = query if memory is None else memory
        result = attention(query, memory, memory, mask, cache)
        change, cache = (result, None) if cache is None else result
        return self._residual(x, drop(change), norm), cache

    def _feed_forward(self, norm: Layer, drop: Layer, x: Tensor) -> Tensor:
        hidden = self.activation(self.linear1(norm(x) if self.normalize_before else x))
        return self._residual(x, drop(self.linear2(self.dropout(hidden))), norm)


class TransformerEncoderLayer(_Block):
    """Self-attention, then a feed-forward network. An attr may be a list, with one for each of the two.

    `normalize_before` puts each norm before its step instead of after the residual.
    """

    _attentions = ("self_attn",)

    @api(torch_names=False)
    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        mask = additive_mask(src_mask, src._format)
        src, cache = self._attend(self.self_attn, self.norm1, self.dropout1, src, None, mask, cache)
        src = self._feed_forward(self.norm2, self.dropout2, src)
        return src if cache is None else (src, cache)

    def gen_cache(self, src: Tensor) -> Any:
        """An empty cache, for decoding step by step."""
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    """As `TransformerEncoderLayer`, with attention to `memory`, the encoder's output, in the middle."""

    _attentions = ("self_attn", "cross_attn")

    @api(torch_names=False)
    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        tgt_mask, memory_mask = (
            additive_mask(tgt_mask, tgt._format),
            additive_mask(memory_mask, memory._format),
        )
        past, static = (None, None) if cache is None else cache
        tgt, past = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, past)
        tgt, static = self._attend(
            self.cross_attn, self.norm2, self.dropout2, tgt, memory, memory_mask, static
        )
        tgt = self._feed_forward(self.norm3, self.dropout3, tgt)
        return tgt if cache is None else (tgt, (past, static))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        """An empty cache for the self-attention, and a static one of `memory`."""
        static = self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), static


class _Stack(Layer):
    def __init__(self, first: Layer, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        if num_layers > 1 and not hasattr(first, "_config"):
            raise TypeError(f"expected an encoder or decoder layer to repeat, got {type(first).__name__}")
        self.layers = LayerList(type(first)(**first._config) if i else first for i in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, cache: Any, *inputs: Tensor, **masks: Tensor | None) -> Any:
        caches = []
        for i, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *inputs, **masks)
            else:
                x, new = layer(x, *inputs, **masks, cache=cache[i])
                caches.append(new)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    """`encoder_layer`, then new layers built with the same arguments, `num_layers` in all, then `norm`."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    @api(torch_names=False)
    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._run(src, cache, src_mask=additive_mask(src_mask, src._format))

    def gen_cache(self, src: Tensor) -> list[Any]:
        """A cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    """`decoder_layer`, then new layers built with the same arguments, `num_layers` in all, then `norm`."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    @api(torch_names=False)
    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        tgt_mask, memory_mask = (
            additive_mask(tgt_mask, tgt._format),
            additive_mask(memory_mask, memory._format),
        )
        return self._run(tgt, cache, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """A pair of caches for each layer or, with `do_zip`, all the first ones and all the second."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches, strict=True)) if do_zip else caches


def _encoder_and_decoder(attrs: Attrs) -> tuple[Attrs, Attrs]:
    """A list has an attr for self-attention, then perhaps for cross-attention, then for feed-forward."""
    if not isinstance(attrs, list | tuple):
        return attrs, attrs
    if len(attrs) not in (1, 2, 3):
        raise ValueError(f"Transformer: expected one attr, or a list of up to 3; got a list of {len(attrs)}")
    return [attrs[0], attrs[-1]], [attrs[0], attrs[1 if len(attrs) == 3 else 0], attrs[-1]]


class Transformer(Layer):
    """An encoder and a decoder, each ending in a norm. `custom_encoder` or `custom_decoder` replaces one."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        shared = d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout
        weights, biases = _encoder_and_decoder(weight_attr), _encoder_and_decoder(bias_attr)
        if custom_encoder is None:
            encoder_layer = TransformerEncoderLayer(*shared, normalize_before, weights[0], biases[0])
            custom_encoder = TransformerEncoder(encoder_layer, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            decoder_layer = TransformerDecoderLayer(*shared, normalize_before, weights[1], biases[1])
            custom_decoder = TransformerDecoder(decoder_layer, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder, self.d_model, self.nhead = custom_encoder, custom_decoder, d_model, nhead

    @api(torch_names=False)
    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        memory = self.encoder(src, src_mask=additive_mask(src_mask, src._format))
        tgt_mask, memory_mask = (
            additive_mask(tgt_mask, tgt._format),
            additive_mask(memory_mask, memory._format),
        )
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int) -> Tensor:
        """The mask that hides later positions: -inf above the diagonal, and 0 elsewhere."""
        return ops.triu(full([length, length], -math.inf), 1)
