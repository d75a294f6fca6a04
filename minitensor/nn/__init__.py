"""Layers (`paddle.nn`)."""

from minitensor._tensor import Parameter

from . import functional, init, initializer, utils
from ._activation import *
from ._cells import *
from ._clip import *
from ._containers import *
from ._conv import *
from ._dense import *
from ._layer import *
from ._loss import *
from ._margins import *
from ._norm import *
from ._padding import *
from ._pooling import *
from ._recurrent import *
from ._resampling import *
from ._transformer import *
from ._unpooling import *

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "GRU", "LSTM", "RNN", "SELU", "AdaptiveAvgPool1D", "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2D", "AdaptiveAvgPool2d", "AdaptiveAvgPool3D", "AdaptiveAvgPool3d", "AdaptiveMaxPool1D",
    "AdaptiveMaxPool1d", "AdaptiveMaxPool2D", "AdaptiveMaxPool2d", "AdaptiveMaxPool3D", "AdaptiveMaxPool3d",
    "AvgPool1D", "AvgPool2D", "AvgPool3D", "BCELoss", "BCEWithLogitsLoss", "BatchNorm", "BatchNorm1D",
    "BatchNorm2D", "BatchNorm3D", "BiRNN", "CTCLoss", "ChannelShuffle", "ClipGradByGlobalNorm",
    "ClipGradByNorm", "ClipGradByValue", "Conv1D", "Conv1DTranspose", "Conv1d", "Conv2D", "Conv2DTranspose",
    "Conv2d", "Conv3D", "Conv3DTranspose", "Conv3d", "CosineEmbeddingLoss", "CosineSimilarity",
    "CrossEntropyLoss", "Dropout", "Dropout2D", "Dropout3D", "Embedding", "Flatten", "Fold", "GRUCell",
    "GroupNorm", "Hardsigmoid", "Hardswish", "Hardtanh", "HingeEmbeddingLoss", "Identity", "InstanceNorm1D",
    "InstanceNorm2D", "InstanceNorm3D", "KLDivLoss", "L1Loss", "LSTMCell", "Layer", "LayerDict", "LayerList",
    "LayerNorm", "LeakyReLU", "Linear", "LogSigmoid", "LogSoftmax", "MSELoss", "MarginRankingLoss",
    "MaxPool1D", "MaxPool2D", "MaxPool3D", "MaxUnPool1D", "MaxUnPool2D", "MaxUnPool3D", "MaxUnpool1d",
    "MaxUnpool2d", "MaxUnpool3d", "Mish", "Module", "ModuleDict", "ModuleList", "MultiHeadAttention",
    "MultiLabelMarginLoss", "MultiLabelSoftMarginLoss", "MultiMarginLoss", "NLLLoss", "PReLU", "Pad1D",
    "Pad2D", "Pad3D", "PairwiseDistance", "Parameter", "ParameterDict", "ParameterList", "PixelShuffle",
    "PixelUnshuffle", "RNNCellBase", "ReLU", "ReLU6", "Sequential", "SiLU", "Sigmoid", "Silu", "SimpleRNN",
    "SimpleRNNCell", "SmoothL1Loss", "SoftMarginLoss", "Softmax", "Softplus", "Softsign", "Swish",
    "SyncBatchNorm", "Tanh", "Tanhshrink", "Transformer", "TransformerDecoder", "TransformerDecoderLayer",
    "TransformerEncoder", "TransformerEncoderLayer", "TripletMarginLoss", "TripletMarginWithDistanceLoss",
    "Unflatten", "Unfold", "Upsample", "UpsamplingBilinear2D", "UpsamplingBilinear2d", "UpsamplingNearest2D",
    "UpsamplingNearest2d", "ZeroPad1D", "ZeroPad1d", "ZeroPad2D", "ZeroPad2d", "ZeroPad3D", "ZeroPad3d",
    "functional", "init", "initializer", "utils",
]  # fmt: skip
