"""Layers (`paddle.nn`)."""

from minitensor._tensor import Parameter

from . import functional, init, initializer, utils
from ._activation import *
from ._clip import *
from ._containers import *
from ._conv import *
from ._dense import *
from ._layer import *
from ._loss import *
from ._norm import *
from ._padding import *
from ._pooling import *
from ._resampling import *
from ._transformer import *

__all__ = [name for name in dir() if not name.startswith("_")]
