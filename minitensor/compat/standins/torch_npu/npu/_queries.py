"""The queries in which `torch.npu` differs from `torch.cuda`."""

from torch import dtype as DType
from torch._accelerator import Accelerator
from torch._device import DeviceLike, count
from torch.amp import autocast_mode

from .._chips import is_first_generation


class Npu(Accelerator):
    def get_device_name(self, device_name: DeviceLike = None) -> str:
        """The vendor's name for the chip: "Ascend910A" or "Ascend910B1"."""
        if isinstance(device_name, int) and not 0 <= device_name < count("npu"):
            raise AssertionError("Invalid device id")
        return "Ascend910A" if is_first_generation(self._find(device_name).profile) else "Ascend910B1"

    def get_amp_supported_dtype(self) -> list[DType]:
        """What autocast can cast to on this chip."""
        return autocast_mode.supported_dtypes("npu")

    def is_autocast_enabled(self) -> bool:
        """Whether tensors on an NPU are being cast."""
        return autocast_mode.is_autocast_enabled("npu")

    def get_autocast_dtype(self) -> DType:
        """The dtype that autocast uses, or would use, on an NPU."""
        return autocast_mode.get_autocast_dtype("npu")

    def set_autocast_enabled(self, enable: bool) -> None:
        """`torch.set_autocast_enabled("npu", enable)`."""
        autocast_mode.set_autocast_enabled("npu", enable)

    def set_autocast_dtype(self, dtype: DType) -> None:
        """`torch.set_autocast_dtype("npu", dtype)`."""
        autocast_mode.set_autocast_dtype("npu", dtype)
