"""Switches for vendors' libraries. Only those for TF32 have an effect, on a chip that has it."""

from .. import _tf32
from . import cuda, cudnn, mkldnn, mps

_tf32.give_properties(__name__, fp32_precision=_tf32.fp32_precision("all"))
