"""The functional forms of the layers (`paddle.nn.functional`)."""

from minitensor.ops.nn.activations import *
from minitensor.ops.nn.attention import *
from minitensor.ops.nn.convolution import *
from minitensor.ops.nn.dense import *
from minitensor.ops.nn.gates import *
from minitensor.ops.nn.losses import *
from minitensor.ops.nn.normalization import *
from minitensor.ops.nn.padding import *
from minitensor.ops.nn.pooling import *
from minitensor.ops.nn.resampling import *

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_norm",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "celu", "channel_shuffle", "conv1d",
    "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose", "cosine_similarity",
    "cross_entropy", "dropout", "dropout2d", "dropout3d", "elu", "embedding", "fold", "gelu", "glu",
    "group_norm", "hardsigmoid", "hardswish", "hardtanh", "instance_norm", "interpolate", "kl_div", "l1_loss",
    "label_smooth", "layer_norm", "leaky_relu", "linear", "log_sigmoid", "log_softmax", "max_pool1d",
    "max_pool2d", "max_pool3d", "mish", "mse_loss", "nll_loss", "normalize", "one_hot", "pad",
    "pixel_shuffle", "pixel_unshuffle", "prelu", "relu", "relu6", "relu_", "scaled_dot_product_attention",
    "selu", "sequence_mask", "sigmoid", "silu", "smooth_l1_loss", "softmax", "softmax_with_cross_entropy",
    "softplus", "softsign", "square_error_cost", "swiglu", "swish", "tanh", "tanhshrink", "unfold",
    "upsample", "zeropad2d",
]  # fmt: skip
