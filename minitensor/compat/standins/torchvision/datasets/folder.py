"""Pictures from a folder for each class, or made up in their place. Both need Pillow."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from minitensor._common.files.atomic import PathLike
from minitensor._common.files.pictures import IMG_EXTENSIONS, files_under, folders_in, read_rgb

from ..transforms.functional import to_pil_image

Transform = Callable[[Any], Any] | None
default_loader = read_rgb


class _Pictures(Dataset[tuple[Any, Any]]):
    def __init__(self, transform: Transform, target_transform: Transform) -> None:
        self.transform, self.target_transform = transform, target_transform

    def _transformed(self, image: Any, target: int) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )


class ImageFolder(_Pictures):
    """The pictures at any depth under `root/<class>/`. Classes are numbered in the order of their names."""

    def __init__(
        self,
        root: PathLike,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(transform, target_transform)
        self.root, self.loader = os.path.expanduser(root), loader
        self.classes = folders_in(self.root)
        if not self.classes:
            raise FileNotFoundError(
                f"ImageFolder: {self.root} must hold a folder for each class, but has none"
            )
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        wanted = is_valid_file or (lambda path: path.lower().endswith(IMG_EXTENSIONS))
        self.samples: list[tuple[str, int]] = []
        for name, label in self.class_to_idx.items():
            top = os.path.join(self.root, name)
            found = [(path, label) for path in files_under(top, wanted)]
            if not found and not allow_empty:
                raise FileNotFoundError(
                    f"ImageFolder: {top} has no picture; remove it, or pass allow_empty=True"
                )
            self.samples += found
        self.imgs, self.targets = self.samples, [label for _, label in self.samples]

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)


class FakeData(_Pictures):
    """Noise with random labels. A sample depends only on its index plus `random_offset`."""

    def __init__(
        self,
        size: int = 1000,
        image_size: Sequence[int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Transform = None,
        target_transform: Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform, target_transform)
        self.size, self.image_size = size, image_size
        self.num_classes, self.random_offset = num_classes, random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if not -self.size <= index < self.size:
            raise IndexError(f"FakeData: index {index} is out of range for {self.size} samples")
        source = np.random.default_rng(int(index) % self.size + self.random_offset)
        pixels = np.moveaxis(source.integers(256, size=self.image_size, dtype=np.uint8), 0, -1)
        return self._transformed(to_pil_image(pixels), int(source.integers(self.num_classes)))

    def __len__(self) -> int:
        return self.size
