"""What O1 does with each function. A bare name is `torch.name` and the Tensor method of that name."""

from torch.amp._lists import Rule, table

_CONVOLUTIONS = "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d conv_tbc"

# Ascend runs on a CPU build of torch, for which APEX leaves out bmm, addbmm and baddbmm.
_TORCH = {
    **table(Rule.LOWER, f"{_CONVOLUTIONS} prelu addmm addmv addr matmul mm mv"),
    **table(Rule.LOWER, "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell"),
    **table(Rule.FLOAT32, "acos asin cosh sinh tan erfinv exp expm1 log log2 log10 reciprocal rsqrt pow"),
    **table(Rule.FLOAT32, "cumprod cumsum dist norm prod std sum var renorm cpu"),
    **table(Rule.PROMOTE, "add sub mul div addcdiv addcmul atan2 cross bilinear dot cat stack"),
    **table(Rule.PROMOTE, "eq equal ne ge gt le lt"),
}
_FUNCTIONAL = {
    **table(Rule.LOWER, f"{_CONVOLUTIONS} linear prelu"),
    **table(Rule.PROMOTE, "bilinear"),
    **table(
        Rule.FLOAT32,
        """
        interpolate grid_sample softplus softmin softmax log_softmax gelu layer_norm group_norm
        local_response_norm normalize cosine_similarity cross_entropy nll_loss poisson_nll_loss mse_loss
        l1_loss smooth_l1_loss kl_div ctc_loss cosine_embedding_loss hinge_embedding_loss
        margin_ranking_loss multilabel_margin_loss multilabel_soft_margin_loss multi_margin_loss
        soft_margin_loss triplet_margin_loss binary_cross_entropy_with_logits
        """,
    ),
    **table(Rule.BANNED, "binary_cross_entropy"),
}

RULES = {f"torch.{name}": rule for name, rule in _TORCH.items()}
RULES |= {f"torch.functional.{name}": rule for name, rule in _FUNCTIONAL.items()}
CUDA_RULES = RULES | table(Rule.LOWER, "torch.bmm torch.addbmm torch.baddbmm")
