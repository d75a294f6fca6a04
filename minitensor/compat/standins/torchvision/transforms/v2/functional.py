"""What the image processors of transformers call. Images only: there are no boxes, masks or videos."""

import torch
from torch._missing import lacks

from .. import functional as _first
from ..functional import InterpolationMode as InterpolationMode

crop, center_crop, pad, resize = _first.crop, _first.center_crop, _first.pad, _first.resize
normalize, rgb_to_grayscale = _first.normalize, _first.rgb_to_grayscale
pil_to_tensor, to_pil_image, to_tensor = _first.pil_to_tensor, _first.to_pil_image, _first.to_tensor


def grayscale_to_rgb(inpt: torch.Tensor) -> torch.Tensor:
    """An image of one channel, repeated in three. A colour image stays as it is."""
    if not isinstance(inpt, torch.Tensor):
        return inpt.convert("RGB")
    return inpt if inpt.shape[-3] >= 3 else rgb_to_grayscale(inpt, 3)


def to_dtype(inpt: torch.Tensor, dtype: torch.dtype = torch.float32, scale: bool = False) -> torch.Tensor:
    """The image in another dtype. With `scale`, white stays white: 1 in a float, and 255 in a byte."""
    if not scale or inpt.dtype is dtype or (inpt.dtype.is_floating_point and dtype.is_floating_point):
        return inpt.to(dtype)
    if dtype.is_floating_point:
        return inpt.to(dtype) * (1 / torch.iinfo(inpt.dtype).max)
    if not (inpt.dtype.is_floating_point and dtype is torch.uint8):
        raise lacks(f"to_dtype(scale=True) from {inpt.dtype} to {dtype}")
    return (inpt * 255.999).to(dtype)  # so that each byte stands for as wide a range
