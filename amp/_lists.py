"""Paddle's default op lists. They go by op name, which is often not the name of the function."""

import difflib
import functools

from minitensor.core.op import EVERY_OP


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Products: they gain the most from halves, and lose little, since their sums are kept in float32.
_WHITE = _names("""
    conv2d einsum matmul matmul_v2 linear_v2 mul max_pool2d_with_index
    fused_gemm_epilogue fused_rotary_position_embedding flash_attn
""")
_WHITE_FLOAT16 = _names("""
    fused_attention fused_feedforward
    fake_quantize_dequantize_abs_max fake_quantize_dequantize_moving_average_abs_max
""")

# Results that outgrow a half's range or precision: steep functions, long sums, norms and losses.
_BLACK = _names("""
    tan acos asin sinh cosh atanh tanh_shrink erfinv exp expm1 log log10 log2 reciprocal rsqrt pow square
    reduce_sum mean reduce_mean reduce_prod cumprod cumsum dist pnorm frobenius_norm renorm
    group_norm layer_norm softmax softmin softplus log_softmax
    softmax_with_cross_entropy sigmoid_cross_entropy_with_logits c_softmax_with_cross_entropy
    c_softmax_with_multi_label_cross_entropy cross_entropy cross_entropy2 nll_loss huber_loss
    triplet_margin_loss log_loss hsigmoid_loss margin_cross_entropy
""")

# Black even at O2. Their gradients are scattered sums.
_ALWAYS_BLACK = _names("""
    linear_interp_v2 nearest_interp_v2 bilinear_interp_v2 bicubic_interp_v2 trilinear_interp_v2
    lookup_table lookup_table_v2 scatter
""")

WHITE = {"float16": _WHITE | _WHITE_FLOAT16, "bfloat16": _WHITE}
BLACK = {"OD": frozenset[str](), "O1": _BLACK | _ALWAYS_BLACK, "O2": _ALWAYS_BLACK}


def white_list() -> dict[str, dict[str, set[str]]]:
    """The ops that run in half by default, by dtype and level. It is a copy."""
    return {dtype: {level: set(names) for level in BLACK} for dtype, names in WHITE.items()}


def black_list() -> dict[str, dict[str, set[str]]]:
    """The ops that run in float32 by default, by dtype and level. It is a copy."""
    return {dtype: {level: set(names) for level, names in BLACK.items()} for dtype in WHITE}


OP_OF_FUNCTION = {
    "add": "elementwise_add",
    "subtract": "elementwise_sub",
    "multiply": "elementwise_mul",
    "divide": "elementwise_div",
    "matmul": "matmul_v2",
    "linear": "linear_v2",
    "embedding": "lookup_table_v2",
    "cross_entropy": "softmax_with_cross_entropy",
    "max_pool2d": "pool2d",
    "avg_pool2d": "pool2d",
    "norm": "p_norm",
}


@functools.cache
def complaint_about(name: str) -> str | None:
    """Why listing `name` changes nothing, or None if it is an op's name."""
    ops = {op.name: op.name for op in EVERY_OP} | {"sync_batch_norm": "batch_norm"}  # one op is both here
    if name in ops or (name in WHITE["float16"] | BLACK["O1"] and name not in OP_OF_FUNCTION):
        return None
    known = {op.label: op.name for op in reversed(EVERY_OP)} | OP_OF_FUNCTION | ops
    close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.7)
    return f"no op here is called {name!r}" + (f"; did you mean {known[close[0]]!r}?" if close else "")
