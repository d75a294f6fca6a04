"""The ops. Each is an array rule, a derivative for each input, and a function with Paddle's signature.

This namespace holds those that `paddle` itself offers. `nn.functional` picks the rest from their modules.
"""

from . import _kernels
from .arithmetic import *
from .bounds import *
from .comparison import *
from .contraction import *
from .counting import *
from .elementary import *
from .gathering import *
from .joining import *
from .layout import *
from .matrices import *
from .products import *
from .reduction import *
from .repetition import *
from .scattering import *
from .selection import *
from .slicing import *
from .sorting import *
from .statistics import *
from .trigonometry import *
