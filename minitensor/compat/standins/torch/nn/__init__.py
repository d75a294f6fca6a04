"""Layers, with torch's layouts, initialization and state-dict keys."""

from . import _reduction, functional, init, modules, parallel, parameter, utils
from .modules import *
from .parallel import DataParallel
from .parameter import Buffer, Parameter
