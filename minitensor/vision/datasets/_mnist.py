"""MNIST and Fashion-MNIST."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor._common.files.atomic import PathLike
from minitensor._common.files.download import cache_path, fetch, is_intact
from minitensor._common.files.idx import read_idx
from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor._tensor.dtypes import get_default_dtype
from minitensor.core.rounding import Array
from minitensor.io import Dataset


class MNIST(Dataset[tuple[Any, Array]]):
    """Handwritten digits (LeCun, Cortes and Burges). A sample is an image and an int64 label of shape [1].

    Args:
        image_path, label_path: IDX files, gzipped or not. Paddle needs them gzipped.
        mode: Which files to use where no path is given: "train" or "test".
        transform: Applied to each image.
        download: Fetch the files into ~/.cache/paddle/dataset if they are not there. It needs tqdm.
        backend: "pil", the default, gives PIL images and needs Pillow; "cv2", float arrays from 0 to 255.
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
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        self.mode = one_of(type(self).__name__, "mode", mode.lower(), ("train", "test"))
        self.backend = one_of(type(self).__name__, "backend", backend or "pil", ("pil", "cv2"))
        self.transform, self.dtype = transform, get_default_dtype()
        self.image_path = self._cached("image", download) if image_path is None else image_path
        self.label_path = self._cached("label", download) if label_path is None else label_path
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

    def _cached(self, part: str, download: bool) -> str:
        url, md5 = self._source(part)
        path, name = cache_path(f"dataset/{self.NAME}", url), type(self).__name__
        found = path if is_intact(path, md5) else path.with_suffix("")  # or a copy that the user has unpacked
        if found.is_file():
            if not download:
                warn(
                    f"{name}: with download=False, Paddle ignores its cache and needs {part}_path",
                    UpstreamWarning,
                )
            return str(found)
        problem = f"{path} is {'damaged (its checksum is wrong)' if path.exists() else 'missing'}"
        urls = " and ".join(self._source(each)[0] for each in ("image", "label"))
        advice = f"Put {urls} into {path.parent}, or pass image_path and label_path."
        if not download:
            raise FileNotFoundError(f"{name}: {problem}, and download is False. {advice}")
        try:
            fetch(url, path, md5)
        except (OSError, ImportError) as error:
            raise RuntimeError(f"{name}: {problem}, and the download failed: {error}. {advice}") from error
        return str(path)

    def __getitem__(self, idx: int) -> tuple[Any, Array]:
        image: Any = np.array(self.images[idx]).reshape(self._image_shape)
        if self.backend == "pil":
            from PIL import Image

            image = Image.fromarray(image.astype(np.uint8))
        if self.transform is not None:
            image = self.transform(image)
        if self.backend == "cv2":
            image = image.astype(self.dtype)
        return image, np.array(self.labels[idx], np.int64)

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
