"""Running programs that were written for Paddle, torch, torch_npu or APEX."""

from ._cli import main
from ._standins import install_standins

__all__ = ["install_standins"]
