"""MNIST and Fashion-MNIST."""

import math
from typing import Any

import numpy as np

from minitensor._common.files.atomic import PathLike
from minitensor._common.files.idx import read_idx
from minitensor.core.rounding import Array

from ._stored import Stored, Transform


class MNIST(Stored):
    """Handwritten digits (LeCun, Cortes and Burges). A sample is an image and an int64 label of shape [1].

    Args:
        image_path, label_path: IDX files, gzipped or not. Paddle needs them gzipped.
        mode: Which files to use where no path is given: "train" or "test".
        transform: Applied to each image.
        download: Fetch the files into ~/.cache/paddle/dataset if they are not there. It needs tqdm.
        backend: "pil" gives PIL images; "cv2", float arrays from 0 to 255. By default, `get_image_backend()`.
    """

    NAME = "mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/mnist/"
    TRAIN_IMAGE_URL = URL_PREFIX + "train-images-idx3-ubyte.gz"
    TRAIN_LABEL_URL = URL_PREFIX + "train-labels-idx1-ubyte.gz"
    TEST_IMAGE_URL = URL_PREFIX + "t10k-images-idx3-ubyte.gz"
    TEST_LABEL_URL = URL_PREFIX + "t10k-labels-idx1-ubyte.gz"
    TRAIN_IMAGE_MD5 = "f68b3c2dcbeaaa9fbdd348bbdeb94873"
    TRAIN_LABEL_MD5 = "d53e105ee54ea40749a09fcbcd1e9432"
    TEST_IMAGE_MD5 = "9fb629c4189551a2d022fa330f9573f3"
    TEST_LABEL_MD5 = "ec29112dd5afa0611ce80d1b7f02629c"

    def __init__(
        self,
        image_path: PathLike | None = None,
        label_path: PathLike | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        sources = {f"{part}_path": self._source(part) for part in ("image", "label")}
        self.image_path = self._cached("image_path", sources, download) if image_path is None else image_path
        self.label_path = self._cached("label_path", sources, download) if label_path is None else label_path
        images, labels = read_idx(self.image_path, 3), read_idx(self.label_path, 1)
        if len(images) != len(labels):
            raise ValueError(
                f"{self.image_path} has {len(images)} images, but {self.label_path} has {len(labels)} labels"
            )
        self._image_shape = images.shape[1:]
        self.images = images.reshape(len(images), math.prod(self._image_shape)).astype(np.float32)
        self.labels = labels[:, np.newaxis].astype(np.int64)

    def _source(self, part: str) -> tuple[str, str]:
        """The URL and checksum of the images or the labels."""
        prefix = f"{self.mode}_{part}".upper()
        return getattr(self, f"{prefix}_URL"), getattr(self, f"{prefix}_MD5")

    def __getitem__(self, idx: int) -> tuple[Any, Array]:
        return self._sample(np.reshape(self.images[idx], self._image_shape), self.labels[idx])

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, in the form of `MNIST`."""

    NAME = "fashion-mnist"
    URL_PREFIX = "https://dataset.bj.bcebos.com/fashion_mnist/"
    TRAIN_IMAGE_URL = URL_PREFIX + "train-images-idx3-ubyte.gz"
    TRAIN_LABEL_URL = URL_PREFIX + "train-labels-idx1-ubyte.gz"
    TEST_IMAGE_URL = URL_PREFIX + "t10k-images-idx3-ubyte.gz"
    TEST_LABEL_URL = URL_PREFIX + "t10k-labels-idx1-ubyte.gz"
    TRAIN_IMAGE_MD5 = "8d4fb7e6c68d591d4c3dfef9ec88bf0d"
    TRAIN_LABEL_MD5 = "25c81989df183df01b3e8a0aad5dffbe"
    TEST_IMAGE_MD5 = "bef4ecab320f06d8554ea6380940ec79"
    TEST_LABEL_MD5 = "bb300cfdad3c16e7a12a480ee83cd310"
