"""Finding and reading the pictures in a folder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .atomic import PathLike

IMG_EXTENSIONS = ".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"


def folders_in(root: PathLike) -> list[str]:
    """The names of the folders directly in `root`, in order."""
    return sorted(each.name for each in Path(root).iterdir() if each.is_dir())


def files_under(top: PathLike, wanted: Callable[[str], bool]) -> list[str]:
    """The wanted paths at any depth, in order."""
    tree = sorted(os.walk(top, followlinks=True))
    paths = (os.path.join(folder, file) for folder, _, files in tree for file in sorted(files))
    return [path for path in paths if wanted(path)]


def read_rgb(path: PathLike) -> Any:
    """The picture in a file, as an RGB PIL image."""
    from PIL import Image

    with Image.open(path) as image:
        return image.convert("RGB")
