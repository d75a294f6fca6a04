"""Which library reads pictures."""

import importlib
import os
from typing import Any

from minitensor._common.files.atomic import PathLike
from minitensor._errors import one_of

_backend = "pil"


def set_image_backend(backend: str) -> None:
    """Have datasets and `image_load` give PIL images, with "pil", or arrays, with "cv2".

    As in Paddle, "tensor" can be set too, but nothing loads with it.
    """
    global _backend
    _backend = one_of("set_image_backend", "backend", backend, ("pil", "cv2", "tensor"))


def get_image_backend() -> str:
    """What `set_image_backend` chose: at first, "pil"."""
    return _backend


def chosen_backend(where: str, backend: str | None) -> str:
    return one_of(where, "backend", backend or _backend, ("pil", "cv2"))


def image_load(path: PathLike, backend: str | None = None) -> Any:
    """A picture as Pillow opens it or, with "cv2", as OpenCV reads it: a BGR array, or None on failure."""
    if chosen_backend("image_load", backend) == "cv2":
        return importlib.import_module("cv2").imread(os.fspath(path))
    from PIL import Image

    return Image.open(path)
