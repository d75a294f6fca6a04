"""What `Model.fit`, `evaluate` and `predict` call as they go (`paddle.callbacks`)."""

from ._base import Callback
from ._logging import ProgBarLogger, VisualDL
from ._training import EarlyStopping, LRScheduler, ModelCheckpoint, ReduceLROnPlateau

__all__ = [
    "Callback", "EarlyStopping", "LRScheduler", "ModelCheckpoint", "ProgBarLogger", "ReduceLROnPlateau",
    "VisualDL",
]  # fmt: skip
