"""Float32 gradients for half weights, as `amp.decorate(master_grad=True)` gives them.

Paddle keeps them in `main_grad`. Here they are in `grad`, where optimizers and scalers look anyway.
"""

from typing import Any

from minitensor._errors import one_of
from minitensor.core.formats import float32
from minitensor.nn import Layer

from ..._data_parallel import Wrapper
from .._proxy import Proxy

__all__ = ["MixPrecisionLayer", "MixPrecisionOptimizer", "MixPrecisionScaler"]


class MixPrecisionLayer(Wrapper):
    """Makes the model's gradients add up in float32, whether or not it is then called through this."""

    def __init__(self, layers: Layer, dtype: str = "float16") -> None:
        one_of("MixPrecisionLayer", "dtype", dtype, ("float16", "bfloat16"))
        super().__init__(layers, "mix_precision")
        for parameter in layers.parameters():
            if parameter._format.is_float and parameter._format.compute == float32.storage:
                parameter._grad_format = float32


class MixPrecisionOptimizer(Proxy):
    """Passes everything on to the optimizer."""

    _inner = "_inner_opt"

    def __init__(self, optimizer: Any) -> None:
        super().__init__(optimizer)


class MixPrecisionScaler(Proxy):
    """Passes everything on to the scaler."""

    _inner = "_inner_scaler"

    def __init__(self, scaler: Any) -> None:
        super().__init__(scaler)
