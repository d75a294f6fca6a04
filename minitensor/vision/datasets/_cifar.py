"""CIFAR-10 and CIFAR-100."""

from typing import Any

from minitensor._common.files.atomic import PathLike
from minitensor._common.files.cifar import read_batches, read_members
from minitensor.core.rounding import Array

from ._stored import Stored, Transform


class Cifar10(Stored):
    """Pictures of 32 x 32 in ten classes (Krizhevsky, 2009). A sample is an image and a 0-d int64 label.

    Args:
        data_file: The "python version" archive. It holds pickles, but none of their code is run.
        mode: "train" or "test".
        transform: Applied to each image.
        download: Fetch the archive into ~/.cache/paddle/dataset if it is not there. It needs tqdm.
        backend: "pil" gives PIL images; "cv2", float arrays [H, W, C]. By default, `get_image_backend()`.
    """

    NAME = "cifar"
    data_url = "https://dataset.bj.bcebos.com/cifar/cifar-10-python.tar.gz"
    data_md5 = "c58f30108f718f92721af3b95e74349a"
    _batches = "data_batch", "test_batch"  # in the names of the files for training, and for testing

    def __init__(
        self,
        data_file: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        sources = {"data_file": (self.data_url, self.data_md5)}
        self.data_file = self._cached("data_file", sources, download) if data_file is None else data_file
        self.flag = self._batches[self.mode == "test"]
        if not (batches := read_members(self.data_file, lambda name: self.flag in name)):
            raise ValueError(
                f"{type(self).__name__}: {self.data_file} has no file with {self.flag!r} in its name"
            )
        images, labels = read_batches({f"{name} in {self.data_file}": it for name, it in batches.items()})
        self.data = list(zip(images, labels, strict=True))

    def __getitem__(self, idx: int) -> tuple[Any, Array]:
        image, label = self.data[idx]
        return self._sample(image.reshape(3, 32, 32).transpose(1, 2, 0), label)

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """As `Cifar10`, in a hundred classes."""

    data_url = "https://dataset.bj.bcebos.com/cifar/cifar-100-python.tar.gz"
    data_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    _batches = "train", "test"
