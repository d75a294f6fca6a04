"""Saving a model so that it runs without its source (`paddle.jit`).

The file is in minitensor's own format. Paddle and Paddle Inference cannot read it.
"""

from ._load import TranslatedLayer, load
from ._save import save
from ._to_static import enable_to_static, not_to_static, to_static

__all__ = ["TranslatedLayer", "enable_to_static", "load", "not_to_static", "save", "to_static"]
