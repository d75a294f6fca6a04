"""The ops. Each is an array rule, a derivative for each input, and a function with Paddle's signature.

This namespace holds those that `paddle` itself offers. `nn.functional` picks the rest from their modules.
"""

from . import (
    arithmetic,
    comparison,
    contraction,
    elementary,
    gathering,
    joining,
    layout,
    products,
    reduction,
    selection,
    sorting,
    statistics,
)
from .arithmetic import *
from .comparison import *
from .contraction import *
from .elementary import *
from .gathering import *
from .joining import *
from .layout import *
from .products import *
from .reduction import *
from .selection import *
from .sorting import *
from .statistics import *

__all__: list[str] = []
__all__ += arithmetic.__all__ + comparison.__all__ + contraction.__all__ + elementary.__all__
__all__ += gathering.__all__ + joining.__all__ + layout.__all__ + products.__all__
__all__ += reduction.__all__ + selection.__all__ + sorting.__all__ + statistics.__all__
