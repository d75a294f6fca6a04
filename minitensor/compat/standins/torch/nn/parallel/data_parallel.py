"""`DataParallel` as it is on a machine with one device."""

from collections.abc import Sequence
from typing import Any

from ..._device import DeviceLike, resolve
from ..._tensor import Tensor
from ..modules import Module


def _moved(value: Any, device: DeviceLike) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if type(value) is dict:
        return {key: _moved(each, device) for key, each in value.items()}
    return type(value)(_moved(each, device) for each in value) if type(value) in (list, tuple) else value


class DataParallel(Module):
    """Moves the inputs to the module's device, and runs the whole batch there.

    The batch is never split, so `dim` has no effect, and neither have `device_ids` after the first.
    """

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.output_device, self.dim = module, output_device, dim
        self.device_ids = [0] if device_ids is None else list(device_ids)
        if device_ids is not None and len(self.device_ids) == 1:
            module.to(resolve(self.device_ids[0]))

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if (first := next(self.module.parameters(), None)) is not None:
            inputs, kwargs = _moved((inputs, kwargs), first._device)
        outputs = self.module(*inputs, **kwargs)
        return outputs if self.output_device is None else _moved(outputs, self.output_device)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[Any] | None = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """One call of a `DataParallel`. `inputs` is one input, or a tuple of them."""
    inputs = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    return DataParallel(module, device_ids, output_device, dim)(*inputs, **module_kwargs or {})
