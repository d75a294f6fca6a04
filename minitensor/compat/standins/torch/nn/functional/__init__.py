"""The layers as functions, which take their parameters as arguments."""

from ._activations import *
from ._dense import *
from ._losses import *
from ._margins import *
from ._norms import *
from ._resampling import *
from ._windows import *
