"""`npu_fusion_attention`, the flash attention of the 910B."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch._missing import lacks

from minitensor._errors import one_of
from minitensor.core.formats import bool_, float32, uint8
from minitensor.core.random import generator
from minitensor.core.rounding import Array
from minitensor.core.tensor import describe
from minitensor.ops.arguments import integers, number
from minitensor.ops.nn.attention import attend, outside_band

from ._registry import FLOATS, check_dtype, operator, undocumented

__all__ = ["_npu_dropout_gen_mask", "npu_fusion_attention"]

_OP = "npu_fusion_attention"
_ALL = 2147483647
# The sparse modes. In most, the mask is a fixed pattern that only stands for the real one.
_DEFAULT, _WHOLE, _TOP_LEFT, _BOTTOM_RIGHT, _BAND, _PREFIX, _SHORT_PREFIX, _LAST_CUT, _FIRST_CUT = range(9)


def _error(problem: str) -> RuntimeError:
    return RuntimeError(f"{_OP}: {problem}")


# ---- Layouts: B is the batch, S the length, N the heads, D their features, H = N * D, and T all the tokens.


def _as_bnsd(layout: str, heads: int, *inputs: Tensor) -> list[Tensor]:
    shown = ", ".join(map(describe, inputs))
    if any(x.ndim != len(layout) for x in inputs):
        raise _error(f"query, key and value must have {len(layout)} axes for {layout}, got {shown}")
    if "H" in layout:
        size = max(inputs[0].shape[2] // heads, 1)
        counts = heads, *[max(inputs[1].shape[2] // size, 1)] * 2
        if any(x.shape[2] % count for x, count in zip(inputs, counts, strict=True)):
            raise _error(f"the last axes of {shown} do not divide into heads, with head_num={heads}")
        inputs = tuple(x.unflatten(2, (n, x.shape[2] // n)) for x, n in zip(inputs, counts, strict=True))
    order = layout.replace("H", "ND").replace("T", "BS")
    q, k, v = ((x[None] if "T" in layout else x).permute([order.index(c) for c in "BNSD"]) for x in inputs)
    if q.shape[1] != heads or not k.shape[1] or heads % k.shape[1]:
        raise _error(f"query must have head_num={heads} heads, a multiple of key's; got {shown} as {layout}")
    if k.shape[:3] != v.shape[:3] or q.shape[::3] != k.shape[::3] or not v.shape[3] <= k.shape[3] <= 768:
        raise _error(
            "key and value must be alike, with the batch and the features of query, up to 768, of which "
            f"value may have fewer; got {shown} as {layout}"
        )
    return [q, k, v]


def _from_bnsd(layout: str, x: Tensor) -> Tensor:
    x = x.permute(["BNSD".index(c) for c in layout.replace("H", "ND").replace("T", "BS")])
    return (x.flatten(2) if "H" in layout else x[0] if "T" in layout else x).contiguous()


def _lengths(argument: str, ends: Any, tokens: int) -> list[int]:
    """Those of the sequences. Zeros at the end of the list stand for sequences that are left out."""
    ends = list(integers(() if ends is None else ends))
    used = len(np.trim_zeros(ends, "b"))
    lengths = [b - a for a, b in itertools.pairwise([0, *ends[:used]])] + [0] * (len(ends) - used)
    if not lengths or min(lengths) < 0 or sum(lengths) > tokens:
        raise _error(f"for TND, {argument} must hold where each sequence ends, up to {tokens}; got {ends}")
    return lengths


# ---- Masks, which are True where a query may not see a key


@functools.cache
def _fixed_pattern(with_prefix: bool) -> Array:
    triangle = ~np.tri(2048, dtype=np.bool_)
    return (
        np.concatenate([triangle, np.tile(np.arange(2048) >= 1024, (1024, 1))]) if with_prefix else triangle
    )


class _Masking(NamedTuple):
    mask: Array | None
    mode: int
    before: int
    after: int

    def check_pattern(self) -> None:
        if self.mask is not None and self.mode not in (_DEFAULT, _WHOLE, _PREFIX):
            pattern = _fixed_pattern(self.mode == _SHORT_PREFIX)
            if not np.array_equal(self.mask.squeeze(), pattern):
                wanted = f"the vendor's fixed {list(pattern.shape)} pattern, such as ones(2048, 2048).triu(1)"
                undocumented(_OP, f"with sparse_mode={self.mode}, atten_mask should be {wanted}")

    def hidden(self, shape: tuple[int, ...], prefix: Sequence[int]) -> Array | None:
        """For scores of that shape. As on the chip, without a mask the mode has no effect."""
        if (mask := self.mask) is None:
            return None
        batch, heads, queries, keys = shape
        if self.mode in (_TOP_LEFT, _BOTTOM_RIGHT):
            return outside_band(queries, keys, end=self.mode == _BOTTOM_RIGHT)
        if self.mode == _BAND:
            return outside_band(queries, keys, self.before, self.after)
        if self.mode in (_PREFIX, _SHORT_PREFIX) and len(prefix) != batch:
            raise _error(
                f"with sparse_mode={self.mode}, prefix needs a length for each sequence, got {prefix}"
            )
        if self.mode == _SHORT_PREFIX:
            return outside_band(queries, keys) & (np.arange(keys) >= np.reshape(prefix, (-1, 1, 1, 1)))
        if mask.shape not in [(*outer, queries, keys) for outer in ((), (1, 1), (batch, 1), (batch, heads))]:
            raise _error(
                f"atten_mask must be [{queries}, {keys}], after no axes or [1, 1], [{batch}, 1] or "
                f"[{batch}, {heads}]; got {list(mask.shape)}"
            )
        if (
            self.mode == _DEFAULT
            and (outside_band(queries, keys, self.before, self.after, False) & ~mask).any()
        ):
            undocumented(
                _OP, "atten_mask shows keys outside pre_tockens and next_tockens, which a chip may skip"
            )
        return mask

    def of_each(self, lengths: list[tuple[int, int]]) -> list["_Masking"]:
        """One for each sequence of a TND batch."""
        if self.mask is not None and self.mode in (_DEFAULT, _WHOLE):
            longest = tuple(map(max, zip(*lengths, strict=True)))
            if self.mask.ndim != 2 or np.less(self.mask.shape, longest).any():
                raise _error(f"for TND, atten_mask must be {list(longest)}, got {list(self.mask.shape)}")
            return [self._replace(mask=self.mask[:queries, :keys]) for queries, keys in lengths]
        if self.mode not in (_LAST_CUT, _FIRST_CUT):
            return [self] * len(lengths)
        # One causal sequence was cut between two devices, and the band says what is left of it here.
        present = [i for i, (queries, _) in enumerate(lengths) if queries] or [0]
        cut, rest = (present[-1], _BOTTOM_RIGHT) if self.mode == _LAST_CUT else (present[0], _TOP_LEFT)
        return [self._replace(mode=_BAND if i == cut else rest) for i in range(len(lengths))]


# ---- Dropout


def _kept(count: int, p: float, seed: int, offset: int) -> Array:
    return np.random.default_rng([seed % 2**64, offset % 2**64]).random(count, np.float32) >= p


@operator()
def _npu_dropout_gen_mask(
    self: Tensor,
    size: Sequence[int],
    p: float,
    seed: int,
    offset: int,
    *,
    parallel: bool = True,
    sync: bool | None = None,
) -> Tensor:
    """A bit for each element, set if dropout keeps it. `parallel` and `sync` have no effect."""
    count = math.ceil(math.prod(integers(size)) / 128) * 128
    return self._like(np.packbits(_kept(count, p, seed, offset), bitorder="little"))


def _unpacked(dropout_mask: Tensor, count: int) -> Array:
    if dropout_mask.numel() * 8 < count:
        raise _error(f"dropout_mask needs a bit for each of {count} scores, got {describe(dropout_mask)}")
    return np.unpackbits(dropout_mask._read(), bitorder="little").view(bool)


# ---- The operator


def _sequences(
    inputs: list[Tensor], query_ends: Any, key_ends: Any, masking: _Masking, prefix: Sequence[int]
) -> list[tuple[Sequence[Tensor], Array | None]]:
    """The inputs and the mask of each sequence of a TND batch. Queries left over make one with no keys."""
    (_, heads, queries, _), keys = inputs[0].shape, inputs[1].shape[2]
    of_query, of_key = (
        _lengths("actual_seq_qlen", query_ends, queries),
        _lengths("actual_seq_kvlen", key_ends, keys),
    )
    if len(of_query) != len(of_key):
        raise _error("the size of actual_seq_qlen and actual_seq_kvlen must be the same")
    lengths = [*zip(of_query, of_key, strict=True)]
    masks = [
        each.hidden((1, heads, *lengths[i]), prefix[i : i + 1])
        for i, each in enumerate(masking.of_each(lengths))
    ]
    of_query, of_key = [*of_query, queries - sum(of_query)], [*of_key, 0, keys - sum(of_key)]
    parts = (x.split(sizes, 2) for x, sizes in zip(inputs, (of_query, of_key, of_key), strict=True))
    return [*zip(zip(*parts, strict=False), [*masks, None], strict=True)]


def _statistic(parts: Sequence[Tensor], layout: str, softmax_layout: str) -> Tensor:
    """For TND, each sequence's numbers lie head by head, whatever the shape says, unless asked otherwise."""
    if layout != "TND":
        return parts[0].repeat_interleave(8, -1)
    flat = torch.cat([(x.transpose(1, 2) if softmax_layout else x).flatten() for x in parts])
    return flat.view(-1, parts[0].shape[1], 1).repeat_interleave(8, -1)


def _attend(
    inputs: Sequence[Tensor], hidden: Any, keep: Any, bias: Tensor | None, sink: Tensor | None, **options: Any
) -> list[Any]:
    """The result, and each softmax's largest score and sum. A sink is one more key, whose value is zero."""
    query, key, value = inputs
    shape = (*query.shape[:3], key.shape[2])
    keep = None if keep is None else keep.reshape(shape)
    if sink is not None:
        key, value = (torch.nn.functional.pad(x, (0, 0, 0, 1)) for x in (key, value))
        bias = sink.new_zeros(()) if bias is None else bias
        bias = torch.cat([bias.expand(shape), sink[:, None, None].expand(*shape[:3], 1)], -1)
        hidden, keep = (
            x if x is None else np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 1)]) for x in (hidden, keep)
        )
    out, _, largest, sums = attend(query, key, value, mask=bias, hidden=hidden, keep=keep, **options)
    return [out, largest, sums]


@operator(*FLOATS, on_910a=False)
def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = _ALL,
    next_tockens: int = _ALL,
    inner_precise: int = 0,
    prefix: Sequence[int] | None = None,
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    softmax_layout: str = "",
    sink: Tensor | None = None,
    dropout_mask: Tensor | None = None,
    seed: int = 0,
    offset: int = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor, int, int, int]:
    """`dropout(softmax((query @ key.T + pse) * scale)) @ value`. Note that `scale` is 1 unless given.

    Args:
        input_layout: "BSH", "SBH", "BSND", "BNSD", or "TND" for sequences that lie end to end. For that,
            `actual_seq_qlen` and `actual_seq_kvlen` say where each ends.
        atten_mask: True where a query may not see a key. A query that sees none gives zeros.
        sparse_mode: 0, 1 and 5 use the mask as it is. 2 is causal from the first key, and 3 from the last.
            4 is the band of `pre_tockens` and `next_tockens`, and 6 is 3 with a `prefix` that all see.
            7 and 8 are 3 and 2, with that band for the last or the first sequence.
        sink: For each head, one more score, which takes a share of the softmax and adds nothing.
        gen_mask_parallel, sync: Have no effect.

    Returns:
        The result; each softmax's largest score, and its sum, each repeated 8 times; an empty tensor;
        dropout's seed and offset; and the number of scores.
    """
    layout = one_of(_OP, "input_layout", input_layout.upper(), ("BSH", "SBH", "BNSD", "BSND", "TND"))
    is_packed, scale, p = layout == "TND", number(scale), 1 - number(keep_prob)
    one_of(_OP, "sparse_mode", sparse_mode, (*range(5), 6, 7, 8) if is_packed else range(7))
    one_of(_OP, "softmax_layout", softmax_layout, ("", "TND") if is_packed else ("",))
    if head_num < 1 or not 0 <= p < 1:
        raise _error(f"head_num must be positive and keep_prob in (0, 1], got {head_num} and {keep_prob}")
    if padding_mask is not None:
        raise _error("padding_mask is reserved, and must be None; use atten_mask")
    for argument, x in ("key", key), ("value", value), ("pse", pse):
        check_dtype(_OP, argument, x, query._format)
    check_dtype(_OP, "atten_mask", atten_mask, bool_, uint8)
    check_dtype(_OP, "sink", sink, float32)
    check_dtype(_OP, "dropout_mask", dropout_mask, uint8)
    if sink is not None and sink.shape != (head_num,):
        raise _error(f"sink must have shape [{head_num}], got {describe(sink)}")

    inputs = _as_bnsd(layout, head_num, query, key, value)
    (batch, _, queries, _), keys = inputs[0].shape, inputs[1].shape[2]
    mask = None if atten_mask is None else atten_mask._read().astype(bool, copy=False)
    masking, prefix = (
        _Masking(mask, sparse_mode, pre_tockens, next_tockens),
        integers(() if prefix is None else prefix),
    )
    masking.check_pattern()
    if is_packed:
        if pse is not None:
            raise lacks(f"torch_npu.{_OP}(pse=...) for TND")
        groups = _sequences(inputs, actual_seq_qlen, actual_seq_kvlen, masking, prefix)
    else:
        shapes = (batch, head_num, queries, keys), (batch, head_num, 1, keys), (1, head_num, queries, keys)
        if pse is not None and pse.shape not in shapes:
            raise _error(f"pse must have one of the shapes {shapes}, got {describe(pse)}")
        groups = [(inputs, masking.hidden(shapes[0], prefix))]
    is_given = sparse_mode in (_DEFAULT, _WHOLE) and inner_precise != 2
    if is_given and any(each is not None and each.size and each.all(-1).any() for _, each in groups):
        undocumented(_OP, "atten_mask hides every key from a query, which needs inner_precise=2")

    counts = [math.prod(q.shape[:3]) * k.shape[2] for (q, k, _), _ in groups]
    keeps: Sequence[Array | None] = [None] * len(groups)
    if p and dropout_mask is not None:
        keeps = np.split(_unpacked(dropout_mask, sum(counts)), np.cumsum(counts))
    elif p:  # as in torch_npu, a new seed replaces any that was given
        seed, offset = int(generator.integers(2**63)), 0
        keeps = np.split(_kept(sum(counts), p, seed, offset), np.cumsum(counts))
    bias = None if pse is None else pse.float() * scale
    results = [_attend(*group, keeps[i], bias, sink, scale=scale, p=p) for i, group in enumerate(groups)]
    outs, *statistics = zip(*results, strict=True)
    largest, sums = (_statistic(parts, layout, softmax_layout) for parts in statistics)
    out = _from_bnsd(layout, torch.cat(outs, 2) if is_packed else outs[0])
    return out, largest, sums, query.new_empty(0), seed, offset, sum(counts)
