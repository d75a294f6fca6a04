"""Multi-head attention, composed of the same ops as Paddle's, so that it rounds in the same places."""

from typing import Any, NamedTuple

import numpy as np

from minitensor import ops
from minitensor.core.basics import as_type
from minitensor.core.formats import Format, float16
from minitensor.core.tensor import describe
from minitensor.ops.arguments import api, check_tensor
from minitensor.ops.nn.activations import softmax
from minitensor.ops.nn.dense import dropout
from minitensor.ops.typing import Tensor

from ._dense import Linear
from ._layer import Layer
from .parameters import AttrLike


def additive_mask(mask: Tensor | None, dtype: Format) -> Tensor | None:
    """A mask as numbers to add to the scores. False and integer 0 become -1e9, which in float16 is -inf."""
    if mask is None:
        return None
    check_tensor("an attention mask", mask)
    numbers: Any = as_type(mask, dtype)
    if mask._format.is_float:
        return numbers
    if dtype is float16:  # by way of its minimum, from which the doctor knows that the overflow is meant
        return (numbers - 1.0) * 65504.0 * (1e9 / 65504.0)
    return (numbers - 1.0) * 1e9


class MultiHeadAttention(Layer):
    """Attention in `num_heads` subspaces at once, over inputs of [batch, length, features].

    `kdim` and `vdim` are the features of the keys and values, if they are not `embed_dim`.
    """

    class Cache(NamedTuple):
        """The keys and values of the steps decoded so far. Each call returns a longer one."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Keys and values that are computed once, such as those of an encoder's output."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float | None = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0 or embed_dim % num_heads:
            raise ValueError(
                f"MultiHeadAttention: embed_dim ({embed_dim}) must be positive and divisible by "
                f"num_heads ({num_heads})"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if dim is None else dim for dim in (kdim, vdim))
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(dim, embed_dim, weight_attr, bias_attr)
            for dim in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def _heads(self, x: Tensor) -> Tensor:
        """[batch, length, embed_dim] as [batch, heads, length, head_dim]."""
        if x.ndim != 3:
            raise ValueError(f"MultiHeadAttention: expected [batch, length, features], got {describe(x)}")
        return ops.transpose(ops.reshape(x, [*x.shape[:2], self.num_heads, self.head_dim]), [0, 2, 1, 3])

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, as [batch, heads, length, head_dim]."""
        return self._heads(self.k_proj(key)), self._heads(self.v_proj(value))

    def gen_cache(self, key: Tensor, value: Any = None, type: type = Cache) -> Any:
        """A `StaticCache` of `key` and `value` projected, or a `Cache` of them as they are.

        With no `value`, the `Cache` is empty, and `key` gives only its batch size and dtype.
        """
        if type is MultiHeadAttention.StaticCache:
            return self.StaticCache(*self.compute_kv(key, value))
        if value is None:
            empty = np.zeros((key.shape[0], self.num_heads, 0, self.head_dim), key._array.dtype)
            key, value = key._like(empty), key._like(empty)
        return self.Cache(key, value)

    def _prepare_qkv(self, query: Tensor, key: Tensor, value: Tensor, cache: Any = None) -> tuple[Any, ...]:
        q = self._heads(self.q_proj(query))
        k, v = cache if isinstance(cache, self.StaticCache) else self.compute_kv(key, value)
        if isinstance(cache, self.Cache):
            k, v = cache = self.Cache(ops.concat([cache.k, k], 2), ops.concat([cache.v, v], 2))
        return (q, k, v) if cache is None else (q, k, v, cache)

    @api(torch_names=False)
    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """The result, followed by the weights if `need_weights` and by the new cache if given one.

        `key` and `value` default to `query`. `attn_mask` is added to the scores if it holds floats;
        otherwise it is 0 where a query must not see a key.
        """
        if cache is not None and not isinstance(cache, self.Cache | self.StaticCache):
            raise TypeError(f"MultiHeadAttention: cache must come from gen_cache, got {type(cache).__name__}")
        key, value = query if key is None else key, query if value is None else value
        q, k, v, *caches = self._prepare_qkv(query, key, value, cache)
        scores = ops.matmul(q * self.head_dim**-0.5, k, transpose_y=True)
        if (mask := additive_mask(attn_mask, scores._format)) is not None:
            scores = scores + mask
        weights = dropout(softmax(scores), self.dropout or 0, training=self.training)
        mixed = ops.transpose(ops.matmul(weights, v), [0, 2, 1, 3])
        out = self.out_proj(ops.reshape(mixed, [*mixed.shape[:2], self.embed_dim]))

        extras = ([weights] if self.need_weights else []) + caches
        return (out, *extras) if extras else out
