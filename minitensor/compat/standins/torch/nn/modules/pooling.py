"""Pooling over one, two or three axes."""

from typing import Any

from ._stateless import Stateless, layer
from .utils import _pair, _single, _triple

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "MaxPool1d", "MaxPool2d", "MaxPool3d",
    "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d",
]  # fmt: skip


class _Sliding(Stateless):
    def _keep(self, **options: Any) -> None:
        if options["stride"] is None:
            options["stride"] = options["kernel_size"]
        if self._function.startswith(("avg_pool1d", "max_unpool")):  # torch keeps tuples for these alone
            as_tuple = {"1d": _single, "2d": _pair, "3d": _triple}[self._function[-2:]]
            options |= {name: as_tuple(options[name]) for name in _WINDOW.split()}
        super()._keep(**options)


class _Unpooling(_Sliding):
    def forward(self, input: Any, indices: Any, output_size: Any = None) -> Any:
        return super().forward(input, indices, output_size=output_size)


_WINDOW = "kernel_size stride padding"
_MAX = f"{_WINDOW} dilation ceil_mode", f"{_WINDOW} dilation return_indices ceil_mode"

MaxPool1d = layer("MaxPool1d", "max_pool1d", *_MAX, base=_Sliding)
MaxPool2d = layer("MaxPool2d", "max_pool2d", *_MAX, base=_Sliding)
MaxPool3d = layer("MaxPool3d", "max_pool3d", *_MAX, base=_Sliding)
MaxUnpool1d = layer("MaxUnpool1d", "max_unpool1d", _WINDOW, _WINDOW, _Unpooling)
MaxUnpool2d = layer("MaxUnpool2d", "max_unpool2d", _WINDOW, _WINDOW, _Unpooling)
MaxUnpool3d = layer("MaxUnpool3d", "max_unpool3d", _WINDOW, _WINDOW, _Unpooling)
AvgPool1d = layer("AvgPool1d", "avg_pool1d", _WINDOW, f"{_WINDOW} ceil_mode count_include_pad", _Sliding)
AvgPool2d = layer("AvgPool2d", "avg_pool2d", _WINDOW, base=_Sliding)
AvgPool3d = layer("AvgPool3d", "avg_pool3d", _WINDOW, base=_Sliding)
AdaptiveMaxPool1d = layer("AdaptiveMaxPool1d", "adaptive_max_pool1d", "output_size")
AdaptiveMaxPool2d = layer("AdaptiveMaxPool2d", "adaptive_max_pool2d", "output_size")
AdaptiveMaxPool3d = layer("AdaptiveMaxPool3d", "adaptive_max_pool3d", "output_size")
AdaptiveAvgPool1d = layer("AdaptiveAvgPool1d", "adaptive_avg_pool1d", "output_size")
AdaptiveAvgPool2d = layer("AdaptiveAvgPool2d", "adaptive_avg_pool2d", "output_size")
AdaptiveAvgPool3d = layer("AdaptiveAvgPool3d", "adaptive_avg_pool3d", "output_size")
