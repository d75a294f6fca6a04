"""Many images as one."""

import io
import math
from typing import Any

import torch

from minitensor._common.files.streams import name_of, writing

from .transforms.functional import to_pil_image


def _stretched(x: torch.Tensor, value_range: tuple[float, float] | None) -> torch.Tensor:
    low, high = value_range or (float(x.min()), float(x.max()))
    return (x.clamp(low, high) - low) / max(high - low, 1e-5)


@torch.no_grad()
def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> torch.Tensor:
    """A batch or list of images as one [3, H, W], with `nrow` of them in each row.

    `normalize` stretches `value_range`, by default that of the batch or with `scale_each` of each image,
    to run from 0 to 1.
    """
    images = torch.stack(tensor) if isinstance(tensor, list) else tensor
    images = images[(None,) * (4 - images.ndim)]
    images = images.repeat(1, 3, 1, 1) if images.shape[1] == 1 else images
    if normalize:
        images = torch.cat(
            [_stretched(part, value_range) for part in images.split(1 if scale_each else len(images))]
        )
    if len(images) == 1:
        return images[0]
    columns, (height, width) = min(nrow, len(images)), (side + padding for side in images.shape[2:])
    size = images.shape[1], math.ceil(len(images) / columns) * height + padding, columns * width + padding
    grid = images.new_full(size, pad_value)
    for i, image in enumerate(images):
        top, left = i // columns * height, i % columns * width
        grid[:, top + padding : top + height, left + padding : left + width] = image
    return grid


def save_image(tensor: Any, fp: Any, format: str | None = None, **kwargs: Any) -> None:
    """Write `make_grid(tensor, **kwargs)`, with values from 0 to 1, to a path or a file. It needs Pillow."""
    from PIL import Image

    image = to_pil_image((make_grid(tensor, **kwargs).float() * 255 + 0.5).clamp(0, 255).to(torch.uint8))
    name = name_of(fp)
    format = format or Image.registered_extensions().get("." + name.rpartition(".")[2].lower())
    if format is None:
        raise ValueError(f"save_image: unknown file extension in {name}; end it in .png, or give a format")
    image.save(encoded := io.BytesIO(), format)  # given a real file, Pillow overlooks a short write
    with writing("save_image", fp) as file:
        file.write(encoded.getvalue())
