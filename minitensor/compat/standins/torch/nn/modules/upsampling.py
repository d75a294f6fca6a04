"""Resizing and rearranging images."""

from typing import Any

from ._stateless import Stateless, layer

__all__ = [
    "ChannelShuffle", "Fold", "PixelShuffle", "PixelUnshuffle", "Unfold", "Upsample", "UpsamplingBilinear2d",
    "UpsamplingNearest2d",
]  # fmt: skip


class _Resize(Stateless):
    def _keep(self, **options: Any) -> None:
        factor = options["scale_factor"]
        factor = tuple(map(float, factor)) if isinstance(factor, tuple | list) else factor and float(factor)
        super()._keep(**options | {"scale_factor": factor})

    def extra_repr(self) -> str:
        target = f"size={self.size}" if self.scale_factor is None else f"scale_factor={self.scale_factor}"
        return f"{target}, mode={self.mode!r}"


_TARGET, _WINDOW = "size scale_factor", "kernel_size dilation padding stride"

Upsample = layer(
    "Upsample", "interpolate", "", f"{_TARGET} mode align_corners recompute_scale_factor", _Resize
)
UpsamplingNearest2d = layer("UpsamplingNearest2d", "interpolate", "", _TARGET, Upsample, mode="nearest")
UpsamplingBilinear2d = layer(
    "UpsamplingBilinear2d", "interpolate", "", _TARGET, Upsample, mode="bilinear", align_corners=True
)
PixelShuffle = layer("PixelShuffle", "pixel_shuffle", "upscale_factor")
PixelUnshuffle = layer("PixelUnshuffle", "pixel_unshuffle", "downscale_factor")
ChannelShuffle = layer("ChannelShuffle", "channel_shuffle", "groups")
Unfold = layer("Unfold", "unfold", _WINDOW)
Fold = layer("Fold", "fold", f"output_size {_WINDOW}")
