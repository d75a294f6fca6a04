"""The functional forms of the layers (`paddle.nn.functional`)."""

from minitensor.ops.nn.activations import *
from minitensor.ops.nn.attention import *
from minitensor.ops.nn.convolution import *
from minitensor.ops.nn.ctc import *
from minitensor.ops.nn.dense import *
from minitensor.ops.nn.gates import *
from minitensor.ops.nn.losses import *
from minitensor.ops.nn.margins import *
from minitensor.ops.nn.normalization import *
from minitensor.ops.nn.padding import *
from minitensor.ops.nn.pooling import *
from minitensor.ops.nn.resampling import *
from minitensor.ops.nn.sampling import *
from minitensor.ops.nn.unpooling import *
from minitensor.ops.nn.root_mean_square import *

from . import flash_attention
from .flash_attention import flash_attn_qkvpacked, flashmask_attention

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "affine_grid", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits", "celu", "channel_shuffle",
    "conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose",
    "cosine_embedding_loss", "cosine_similarity", "cross_entropy", "ctc_loss", "dice_loss", "dropout",
    "dropout2d", "dropout3d", "elu", "embedding", "flash_attention", "flash_attn_qkvpacked",
    "flashmask_attention", "fold", "gelu", "glu", "grid_sample", "group_norm", "hardsigmoid", "hardswish",
    "hardtanh", "hinge_embedding_loss", "instance_norm", "interpolate", "kl_div", "l1_loss", "label_smooth",
    "layer_norm", "leaky_relu", "linear", "log_loss", "log_sigmoid", "log_softmax", "margin_cross_entropy",
    "margin_ranking_loss", "max_pool1d", "max_pool2d", "max_pool3d", "max_unpool1d", "max_unpool2d",
    "max_unpool3d", "mish", "mse_loss", "multi_label_margin_loss", "multi_label_soft_margin_loss",
    "multi_margin_loss", "nll_loss", "normalize", "npair_loss", "one_hot", "pad", "pairwise_distance",
    "pixel_shuffle", "pixel_unshuffle", "prelu", "relu", "relu6", "relu_", "rms_norm",
    "scaled_dot_product_attention", "sdp_kernel", "selu", "sequence_mask", "sigmoid", "sigmoid_focal_loss",
    "silu", "smooth_l1_loss", "soft_margin_loss", "softmax", "softmax_with_cross_entropy", "softplus",
    "softsign", "square_error_cost", "swiglu", "swish", "tanh", "tanhshrink", "temporal_shift",
    "triplet_margin_loss", "triplet_margin_with_distance_loss", "unfold", "upsample", "zeropad2d",
]  # fmt: skip
