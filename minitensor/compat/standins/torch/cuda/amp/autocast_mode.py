"""`torch.cuda.amp.autocast`."""

from ... import float16
from ..._dtypes import DType
from ...amp import autocast_mode
from ...amp._per_device import deprecated


class autocast(autocast_mode.autocast):
    """`torch.autocast("cuda", ...)`."""

    def __init__(self, enabled: bool = True, dtype: DType = float16, cache_enabled: bool = True) -> None:
        deprecated("cuda", "autocast")
        super().__init__("cuda", dtype, enabled, cache_enabled)
