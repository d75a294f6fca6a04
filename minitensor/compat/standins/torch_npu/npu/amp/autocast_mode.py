"""`torch_npu.npu.amp.autocast`."""

from torch import dtype as DType
from torch import float16
from torch.amp import autocast_mode


class autocast(autocast_mode.autocast):
    """`torch.autocast("npu", ...)`."""

    def __init__(self, enabled: bool = True, dtype: DType = float16, cache_enabled: bool = True) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)
