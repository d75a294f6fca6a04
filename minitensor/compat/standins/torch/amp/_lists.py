"""What autocast does with each function, on each kind of device. Functions on no list are left alone.

torch's own lists name its primitives. Ours also name the functions that torch builds from those, such as
`normalize` from `norm`, because here a function is cast as a whole. Where that depends on the arguments,
they name the function's `variants`.
"""

from enum import Enum


class Rule(Enum):
    LOWER = "in autocast's dtype"
    FLOAT16 = "in float16, even if autocast's dtype is bfloat16"
    FLOAT32 = "in float32"
    FLOAT32_ONLY = "in float32, but torch refuses a half before it would cast it"
    PROMOTE = "in float32 if the inputs' dtypes differ"
    BANNED = "not at all"


def table(rule: Rule, names: str) -> dict[str, Rule]:
    """One rule for each of the names, which spaces separate."""
    return dict.fromkeys(names.split(), rule)


_PRODUCTS = """
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d conv_tbc prelu linear matmul mm
    bmm addmm addbmm baddbmm einsum linalg_multi_dot matrix_power scaled_dot_product_attention
"""
_LOSSES = """
    nll_loss poisson_nll_loss mse_loss l1_loss smooth_l1_loss huber_loss kl_div cosine_embedding_loss
    hinge_embedding_loss margin_ranking_loss multilabel_margin_loss multi_margin_loss soft_margin_loss
    triplet_margin_loss binary_cross_entropy_with_logits
"""
_FUNCTIONS = """
    acos asin cosh sinh tan erfinv exp expm1 log log2 log10 log1p reciprocal rsqrt pow
    softplus softmax softmin log_softmax gumbel_softmax logsumexp sum prod cumsum cumprod
    layer_norm group_norm norm linalg_norm linalg_vector_norm linalg_matrix_norm normalize renorm
    cosine_similarity dist pdist cdist pairwise_distance
"""

NPU = {
    **table(Rule.LOWER, f"{_PRODUCTS} mv addmv addr einsum_without_products"),
    **table(Rule.LOWER, "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell rnn_tanh rnn_relu"),
    **table(Rule.FLOAT32, _FUNCTIONS + _LOSSES),
    **table(Rule.PROMOTE, "addcdiv addcmul atan2 bilinear cross dot tensordot grid_sample"),
    **table(Rule.FLOAT32_ONLY, "norm_of_singular_values"),
    **table(Rule.PROMOTE, "full_tensordot index_put scatter_add"),
    **table(Rule.BANNED, "binary_cross_entropy"),
}
CUDA = {
    **NPU,
    **table(Rule.LOWER, "linalg_vecdot affine_grid"),
    **table(Rule.FLOAT16, "lstm packed_lstm gru rnn_tanh rnn_relu"),  # cuDNN's
    **table(Rule.FLOAT32, "rms_norm interpolate upsample"),
    **table(Rule.FLOAT32, "nms roi_align deform_conv2d"),  # torchvision's
    **table(Rule.PROMOTE, "vdot"),
}
CPU = {
    **table(Rule.LOWER, f"{_PRODUCTS} linalg_vecdot tensordot affine_grid lstm rnn_tanh rnn_relu"),
    **table(Rule.FLOAT32, f"{_LOSSES} cross_entropy binary_cross_entropy ctc_loss"),
    **table(Rule.FLOAT32, "avg_pool3d max_pool3d adaptive_avg_pool3d adaptive_max_pool3d grid_sample"),
    **table(Rule.FLOAT32, "max_unpool1d max_unpool2d max_unpool3d nms roi_align"),
    **table(Rule.FLOAT32, "prod trace cdist quantile inverse linalg_cholesky linalg_solve linalg_svdvals"),
    **table(Rule.FLOAT32, "reflect_pad1d reflect_pad2d replicate_pad1d replicate_pad2d replicate_pad3d"),
    **table(Rule.PROMOTE, "cat stack hstack vstack column_stack roll index_copy"),
}


def rules_of(kind: str) -> dict[str, Rule]:
    """The lists for one of the engine's kinds of device. Any plug-in device has the NPU's."""
    return CPU if kind == "cpu" else CUDA if kind == "gpu" else NPU
