"""minitensor's stand-in for torchvision: a few datasets, the basic transforms, ResNets, ops and grids."""

import importlib.util as _loading
import sys as _sys

from torch._missing import getattr_of

from minitensor.compat._standins import projects_own as _projects_own

__version__ = "0.28.0"

if _spec := _projects_own(__name__):  # ported models often bring a changed copy
    _sys.modules[__name__] = _own = _loading.module_from_spec(_spec)
    _spec.loader.exec_module(_own)  # type: ignore[union-attr]
else:
    from . import datasets, models, ops, transforms, utils

__getattr__ = getattr_of(__name__)
