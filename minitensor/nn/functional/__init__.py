"""The functional forms of the layers (`paddle.nn.functional`)."""

from minitensor.ops.nn.activations import *
from minitensor.ops.nn.attention import *
from minitensor.ops.nn.convolution import *
from minitensor.ops.nn.dense import *
from minitensor.ops.nn.losses import *
from minitensor.ops.nn.normalization import *
from minitensor.ops.nn.padding import *
from minitensor.ops.nn.pooling import *
from minitensor.ops.nn.resampling import *

__all__ = [name for name in dir() if not name.startswith("_")]
