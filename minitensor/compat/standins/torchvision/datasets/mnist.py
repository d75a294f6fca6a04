"""MNIST, in the folders where torchvision keeps it."""

import gzip
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from minitensor._common.files.atomic import PathLike, write_atomically
from minitensor._common.files.download import fetch, is_intact
from minitensor._common.files.idx import read_idx
from minitensor.vision import datasets as engine

from .folder import _Pictures


def _resources(like: type[engine.MNIST]) -> list[tuple[str, str]]:
    """The name and checksum of each file. Paddle serves the same ones."""
    parts = "TRAIN_IMAGE", "TRAIN_LABEL", "TEST_IMAGE", "TEST_LABEL"
    return [(getattr(like, f"{part}_URL").rpartition("/")[2], getattr(like, f"{part}_MD5")) for part in parts]


class MNIST(_Pictures):
    """Handwritten digits (LeCun, Cortes and Burges). A sample is a PIL image, which needs Pillow, and an int.

    The IDX files are in `root/MNIST/raw`. `download` fetches those that are missing, and needs tqdm.

    Attributes:
        data: All the images, as uint8 [N, 28, 28].
        targets: All the labels, as int64 [N].
    """

    mirrors: Sequence[str] = ("https://ossci-datasets.s3.amazonaws.com/mnist/",)
    resources = _resources(engine.MNIST)
    classes: Sequence[str] = [
        f"{digit} - {name}"
        for digit, name in enumerate(
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
        )
    ]

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(transform, target_transform)
        self.root, self.train = os.path.expanduser(root), train
        if download:
            self.download()
        paths = [self._unpacked(name) for name, _ in (self.resources[:2] if train else self.resources[2:])]
        if missing := [path for path in paths if not path.is_file()]:
            raise RuntimeError(
                f"Dataset not found. You can use download=True to download it: {missing[0]} is missing"
            )
        images, labels = read_idx(paths[0], 3), read_idx(paths[1], 1)
        if len(images) != len(labels):
            raise ValueError(f"{paths[0]} has {len(images)} images, but {paths[1]} has {len(labels)} labels")
        self.data, self.targets = (
            torch.tensor(images, device="cpu"),
            torch.tensor(labels, device="cpu").long(),
        )

    @property
    def raw_folder(self) -> str:
        """Where the files are."""
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class."""
        return {name: label for label, name in enumerate(self.classes)}

    def _unpacked(self, name: str) -> Path:
        return Path(self.raw_folder, name.removesuffix(".gz"))

    def download(self) -> None:
        """Unpack each file that is missing, after fetching it unless a good copy is in the folder."""
        for name, md5 in self.resources:
            packed = Path(self.raw_folder, name)
            if self._unpacked(name).is_file():
                continue
            if not is_intact(packed, md5):
                self._fetch(packed, md5)
            with write_atomically(self._unpacked(name)) as file:
                file.write(gzip.decompress(packed.read_bytes()))

    def _fetch(self, path: Path, md5: str) -> None:
        failures = []
        for url in (mirror + path.name for mirror in self.mirrors):
            try:
                return fetch(url, path, md5)
            except (OSError, ImportError) as error:
                failures.append(f"Tried {url}, got: {error}")
        raise RuntimeError(
            "\n".join([f"Error downloading {path.name}; put it into {path.parent}.", *failures])
        )

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        from PIL import Image

        return self._transformed(Image.fromarray(self.data[index].numpy()), int(self.targets[index]))

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        facts = f"Number of datapoints: {len(self)}", f"Root location: {self.root}"
        return "\n    ".join(
            [f"Dataset {type(self).__name__}", *facts, f"Split: {'Train' if self.train else 'Test'}"]
        )


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, in the form of `MNIST`."""

    mirrors = ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",)
    resources = _resources(engine.FashionMNIST)
    classes = (
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    )
