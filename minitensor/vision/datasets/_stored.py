"""What the datasets that come as one download share."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from minitensor._common.files.download import cache_path, fetch, is_intact
from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor._tensor.dtypes import get_default_dtype
from minitensor.core.rounding import Array
from minitensor.io import Dataset

from .._image import chosen_backend

Transform = Callable[[Any], Any] | None


class Stored(Dataset[tuple[Any, Array]]):
    """Labelled images that are all in memory."""

    NAME: ClassVar[str]  # its folder in the cache

    def __init__(self, mode: str, transform: Transform, backend: str | None) -> None:
        self.mode = one_of(type(self).__name__, "mode", mode.lower(), ("train", "test"))
        self.backend = chosen_backend(type(self).__name__, backend)
        self.transform, self.dtype = transform, get_default_dtype()

    def _cached(self, argument: str, sources: Mapping[str, tuple[str, str]], download: bool) -> str:
        """The file for an argument that was left out. `sources` has each argument's URL and checksum."""
        url, md5 = sources[argument]
        path, name = cache_path(f"dataset/{self.NAME}", url), type(self).__name__
        found = path if is_intact(path, md5) else path.with_suffix("")  # or a copy that the user has unpacked
        if found.is_file():
            if not download:
                warn(
                    f"{name}: with download=False, Paddle ignores its cache and needs {argument}",
                    UpstreamWarning,
                )
            return str(found)
        problem = f"{path} is {'damaged (its checksum is wrong)' if path.exists() else 'missing'}"
        urls = " and ".join(each for each, _ in sources.values())
        advice = f"Put {urls} into {path.parent}, or pass {' and '.join(sources)}."
        if not download:
            raise FileNotFoundError(f"{name}: {problem}, and download is False. {advice}")
        try:
            fetch(url, path, md5)
        except (OSError, ImportError) as error:
            raise RuntimeError(f"{name}: {problem}, and the download failed: {error}. {advice}") from error
        return str(path)

    def _sample(self, pixels: Array, label: Any) -> tuple[Any, Array]:
        image: Any = np.array(pixels, order="C")
        if self.backend == "pil":
            from PIL import Image

            image = Image.fromarray(image.astype(np.uint8))
        if self.transform is not None:
            image = self.transform(image)
        if self.backend == "cv2":
            image = image.astype(self.dtype)
        return image, np.array(label, np.int64)
