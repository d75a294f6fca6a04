"""The layers, in modules that have torch's names where scripts import from those."""

from .activation import *
from .attention import *
from .batchnorm import *
from .container import *
from .conv import *
from .dropout import *
from .instancenorm import *
from .linear import *
from .loss import *
from .module import Module
from .normalization import *
from .padding import *
from .pooling import *
from .rnn import *
from .sparse import *
from .transformer import *
from .upsampling import *

# Only the classes go on to `torch.nn`, which has a `utils` of its own.
globals()["__all__"] = [name for name, value in globals().items() if isinstance(value, type)]

# The layers that torch defines in another file than we do. Its files name them there.
HOMES = {
    "activation": "MultiheadAttention",
    "channelshuffle": "ChannelShuffle",
    "distance": "CosineSimilarity PairwiseDistance",
    "flatten": "Flatten Unflatten",
    "fold": "Fold Unfold",
    "pixelshuffle": "PixelShuffle PixelUnshuffle",
}
