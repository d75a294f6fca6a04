"""CIFAR, in the folders where torchvision keeps it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from minitensor._common.files.atomic import PathLike, write_atomically
from minitensor._common.files.cifar import read_batches, read_entries, read_members
from minitensor._common.files.download import fetch, is_intact
from minitensor.vision import datasets as engine

from .folder import Transform, _Pictures


class CIFAR10(_Pictures):
    """Pictures of 32 x 32 in ten classes (Krizhevsky, 2009). A sample is a PIL image and an int.

    The files in `root/cifar-10-batches-py` are pickles, but none of their code is run. If one is missing or
    fails its checksum, `download` unpacks the archive in `root`, after fetching it unless it is there.

    Attributes:
        data: All the images, as a uint8 array [N, 32, 32, 3].
        targets: All the labels, as a list.
    """

    base_folder, filename = "cifar-10-batches-py", "cifar-10-python.tar.gz"
    url, tgz_md5 = f"https://www.cs.toronto.edu/~kriz/{filename}", engine.Cifar10.data_md5
    train_list: Sequence[tuple[str, str]] = (
        ("data_batch_1", "c99cafc152244af753f735de768cd75f"),
        ("data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"),
        ("data_batch_3", "54ebc095f3ab1f0389bbae665268c751"),
        ("data_batch_4", "634d18415352ddfa80567beed471001a"),
        ("data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"),
    )
    test_list: Sequence[tuple[str, str]] = (("test_batch", "40351d587109b95175f43aff81a1287e"),)
    meta: ClassVar = {
        "filename": "batches.meta",
        "key": "label_names",
        "md5": "5ff9c542aee3614f3951f8cda6e48888",
    }

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(transform, target_transform)
        self.root, self.train = os.path.expanduser(root), train
        if download:
            self.download()
        if unsound := self._unsound():
            raise RuntimeError(
                "Dataset not found or corrupted. You can use download=True to download it: "
                f"{self._path(unsound[0])} is missing or fails its checksum"
            )
        paths = [self._path(name) for name, _ in (self.train_list if train else self.test_list)]
        rows, self.targets = read_batches({str(path): path.read_bytes() for path in paths})
        self.data, meta = rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), self._path(self.meta["filename"])
        self.classes = read_entries(meta.read_bytes(), str(meta))[self.meta["key"]]
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    def _path(self, name: str) -> Path:
        return Path(self.root, self.base_folder, name)

    def _unsound(self) -> list[str]:
        files = *self.train_list, *self.test_list, (self.meta["filename"], self.meta["md5"])
        return [name for name, md5 in files if not is_intact(self._path(name), md5)]

    def download(self) -> None:
        """Unpack each file that is missing or damaged."""
        if not (unsound := self._unsound()):
            return
        if not is_intact(archive := Path(self.root, self.filename), self.tgz_md5):
            try:
                fetch(self.url, archive, self.tgz_md5)
            except (OSError, ImportError) as error:
                raise RuntimeError(
                    f"Error downloading {self.url}: {error}. Put it into {self.root}."
                ) from error
        for name, content in read_members(archive, unsound.__contains__).items():
            with write_atomically(self._path(name)) as file:
                file.write(content)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        from PIL import Image

        return self._transformed(Image.fromarray(self.data[index]), self.targets[index])

    def __len__(self) -> int:
        return len(self.data)


class CIFAR100(CIFAR10):
    """As `CIFAR10`, in a hundred classes."""

    base_folder, filename = "cifar-100-python", "cifar-100-python.tar.gz"
    url, tgz_md5 = f"https://www.cs.toronto.edu/~kriz/{filename}", engine.Cifar100.data_md5
    train_list = (("train", "16019d7e3df5f24257cddd939b257f8d"),)
    test_list = (("test", "f0ef6b0ae62326f3e7ffdfab6717acfc"),)
    meta: ClassVar = {
        "filename": "meta",
        "key": "fine_label_names",
        "md5": "7973b15100ade9c7d40fb424638fde48",
    }
