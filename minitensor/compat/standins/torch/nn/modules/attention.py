"""Attention with several heads, and with projections that are learnt."""

import math
from typing import Any

from minitensor.core.formats import bool_

from ..._missing import lacks
from ..._tensor import Tensor
from .. import functional as F
from .. import init
from .linear import NonDynamicallyQuantizableLinear, new_parameter
from .module import Module

__all__ = ["MultiheadAttention"]

_SEPARATE = "q_proj_weight", "k_proj_weight", "v_proj_weight"


def _additive(name: str, mask: Tensor, like: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    """A mask as numbers to add to the scores. Here True means that a key is hidden."""
    if mask.shape not in shapes:
        raise RuntimeError(
            f"The shape of {name} is {tuple(mask.shape)}, but should be {' or '.join(map(str, shapes))}"
        )
    if mask._format is bool_:
        return like.new_zeros(mask.shape).masked_fill(mask, -math.inf)
    if not mask._format.is_float:
        raise AssertionError(f"only bool and floating types of {name} are supported, got {mask.dtype}")
    return mask


class MultiheadAttention(Module):
    """Inputs are [length, batch, features], or with `batch_first` [batch, length, features], or unbatched."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if add_bias_kv or add_zero_attn:
            raise lacks("MultiheadAttention with add_bias_kv or add_zero_attn")
        if num_heads < 1 or embed_dim % num_heads:
            raise AssertionError(f"embed_dim ({embed_dim}) must be divisible by num_heads ({num_heads})")
        self.embed_dim, self.kdim, self.vdim = widths = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.dropout, self.batch_first = dropout, batch_first
        self._qkv_same_embed_dim = packed = len(set(widths)) == 1
        shapes = {
            name: None if packed else (embed_dim, width)
            for name, width in zip(_SEPARATE, widths, strict=True)
        }
        shapes["in_proj_weight"] = (3 * embed_dim, embed_dim) if packed else None
        for name, shape in (*shapes.items(), ("in_proj_bias", 3 * embed_dim if bias else None)):
            self.register_parameter(name, None if shape is None else new_parameter(shape, device, dtype))
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in (*self.parameters(recurse=False), self.out_proj.bias):
            if parameter is not None:
                (init.xavier_uniform_ if parameter.ndim == 2 else init.zeros_)(parameter)

    def _heads(self, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        """The projected query, key and value, each as [batch, heads, length, features]."""
        if self._qkv_same_embed_dim and inputs[0] is inputs[1] is inputs[2]:
            parts = F.linear(inputs[0], self.in_proj_weight, self.in_proj_bias).chunk(3, -1)
        else:
            packed, bias = self.in_proj_weight, self.in_proj_bias
            weights = [getattr(self, name) for name in _SEPARATE] if packed is None else packed.chunk(3)
            parts = list(map(F.linear, inputs, weights, [None] * 3 if bias is None else bias.chunk(3)))
        parts = [x[None] if x.ndim == 2 else x if self.batch_first else x.transpose(0, 1) for x in parts]
        return [x.unflatten(2, (self.num_heads, self.head_dim)).transpose(1, 2) for x in parts]

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and the weights if needed. `is_causal` only says that `attn_mask` is the causal one."""
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            raise AssertionError("query, key and value must all be unbatched 2D or all be batched 3D tensors")
        if is_causal and attn_mask is None:
            raise RuntimeError(
                "Need attn_mask if specifying the is_causal hint; see generate_square_subsequent_mask"
            )
        q, k, v = self._heads((query, key, value))
        (batch, heads, queries, _), keys = q.shape, k.shape[2]
        mask = None
        if attn_mask is not None:
            mask = _additive("attn_mask", attn_mask, query, (queries, keys), (batch * heads, queries, keys))
            mask = mask if mask.ndim == 2 else mask.reshape(batch, heads, queries, keys)
        if key_padding_mask is not None:
            shape = (batch, keys) if query.ndim == 3 else (keys,)
            padding = _additive("key_padding_mask", key_padding_mask, query, shape).reshape(batch, 1, 1, keys)
            mask = padding if mask is None else mask + padding

        p, weights = self.dropout if self.training else 0.0, None
        if need_weights:  # then torch has no fused kernel, and the scores can overflow
            scores = (q * self.head_dim**-0.5) @ k.transpose(2, 3)
            weights = F.dropout(
                F.softmax(scores if mask is None else scores + mask.to(scores._format), -1), p
            )
            mixed = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, mask, p)
        mixed = mixed.transpose(1, 2).flatten(2)
        if query.ndim == 2:
            mixed, weights = mixed[0], None if weights is None else weights[0]
        elif not self.batch_first:
            mixed = mixed.transpose(0, 1)
        return F.linear(mixed, self.out_proj.weight, self.out_proj.bias), weights
