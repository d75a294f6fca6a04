"""Pictures from folders."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from minitensor._common.files.atomic import PathLike
from minitensor._common.files.pictures import IMG_EXTENSIONS, files_under, folders_in, read_rgb
from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor.dtypes import get_default_dtype
from minitensor.io import Dataset

from .._image import get_image_backend, image_load
from ._stored import Transform


def _read(path: str) -> Any:
    if get_image_backend() != "cv2":
        return read_rgb(path)
    if (bgr := image_load(path)) is None:
        raise OSError(f"OpenCV cannot read {path} as a picture")
    return bgr[..., ::-1].copy()


class _Folder(Dataset[Any]):
    samples: list[Any]

    def __init__(
        self,
        root: PathLike,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.loader, self.transform = root, loader or _read, transform
        self.extensions, self.dtype = (
            IMG_EXTENSIONS if extensions is None else extensions,
            get_default_dtype(),
        )
        name = type(self).__name__
        if isinstance(self.extensions, str):
            raise TypeError(f"{name}: extensions must be a list or tuple, got {extensions!r}")
        if is_valid_file is not None:
            warn(f"{name}: Paddle ignores is_valid_file; choose files by their extensions", UpstreamWarning)
        ends = tuple(each.lower() for each in self.extensions)
        self._find(os.path.expanduser(root), is_valid_file or (lambda path: path.lower().endswith(ends)))
        if not self.samples:
            raise RuntimeError(
                f"{name}: found 0 files in the folders of {root} that end in {', '.join(ends)}"
            )

    def _find(self, root: str, wanted: Callable[[str], bool]) -> None:
        self.samples = files_under(root, wanted)

    def _load(self, path: str) -> Any:
        return self.loader(path) if self.transform is None else self.transform(self.loader(path))

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Folder):
    """The pictures at any depth under `root`, with no labels. A sample is a list of one image.

    Args:
        loader: Reads a path. By default it gives RGB, as a PIL image or an array, by `get_image_backend()`.
        extensions: How the wanted files' names end, in any case. By default, as those of common pictures do.
        transform: Applied to each image.
        is_valid_file: Says of a path whether it is wanted, in place of `extensions`.
    """

    def __getitem__(self, index: int) -> list[Any]:
        return [self._load(self.samples[index])]


class DatasetFolder(_Folder):
    """The pictures under `root/<class>/`. A sample is an image and the number of its class, in order of name.

    The arguments are those of `ImageFolder`.
    """

    def _find_classes(self, dir: str) -> tuple[list[str], dict[str, int]]:
        return (classes := folders_in(dir)), {name: label for label, name in enumerate(classes)}

    def _find(self, root: str, wanted: Callable[[str], bool]) -> None:
        self.classes, self.class_to_idx = self._find_classes(root)
        folders = [(os.path.join(root, name), label) for name, label in sorted(self.class_to_idx.items())]
        self.samples = [(path, label) for folder, label in folders for path in files_under(folder, wanted)]
        self.targets = [label for _, label in self.samples]

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        return self._load(path), label
