"""The ops. Each is an array rule, a derivative for each input, and a function with Paddle's signature.

This namespace holds those that `paddle` itself offers. `nn.functional` picks the rest from their modules.
"""

from . import (
    _fused,
    arithmetic,
    bounds,
    comparison,
    contraction,
    counting,
    elementary,
    gathering,
    in_place,
    joining,
    layout,
    matrices,
    products,
    reduction,
    repetition,
    scattering,
    selection,
    slicing,
    sorting,
    statistics,
    trigonometry,
)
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

_IN_PLACE = in_place.forms_of(globals(), in_place.FUNCTIONS)
globals().update(_IN_PLACE)

__all__: list[str] = []
__all__ += arithmetic.__all__
__all__ += bounds.__all__
__all__ += comparison.__all__
__all__ += contraction.__all__
__all__ += counting.__all__
__all__ += elementary.__all__
__all__ += gathering.__all__
__all__ += joining.__all__
__all__ += layout.__all__
__all__ += matrices.__all__
__all__ += products.__all__
__all__ += reduction.__all__
__all__ += repetition.__all__
__all__ += scattering.__all__
__all__ += selection.__all__
__all__ += slicing.__all__
__all__ += sorting.__all__
__all__ += statistics.__all__
__all__ += trigonometry.__all__
__all__ += list(_IN_PLACE)
