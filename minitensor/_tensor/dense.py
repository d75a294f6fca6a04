"""What Paddle has beneath a tensor, and trainers reach for when they load or cast weights in place."""

from typing import Any, Self

import numpy as np

from minitensor._common.conversion import to_array
from minitensor.core import mutation
from minitensor.device import DeviceLike, resolve


class DenseTensor:
    """The memory of a tensor, outside the graph. `Tensor.get_tensor` gives it."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def set(self, array: Any, place: DeviceLike, zero_copy: bool = False) -> None:
        """Give the tensor a copy of an array, with its shape and dtype. `zero_copy` has no effect."""
        mutation.share(self._owner, self._owner._wrap(to_array(array), resolve(place)))

    def _share_data_with(self, other: "DenseTensor") -> Self:
        mutation.share(self._owner, other._owner)
        return self

    def _set_dims(self, dims: list[int]) -> None:
        mutation.share(self._owner, self._owner.detach().view(dims))

    def _clear(self) -> None:
        """No effect: the values stay readable, and go when nothing holds them."""

    def shape(self) -> list[int]:
        """The length of each axis."""
        return list(self._owner.shape)

    def _dtype(self) -> Any:
        return self._owner.dtype

    def _place(self) -> Any:
        return self._owner.place

    def _numel(self) -> int:
        return self._owner._array.size

    def _is_initialized(self) -> bool:
        return True

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self._owner.numpy(), dtype)


class Beneath:
    """The methods of Paddle's Tensor that lead there."""

    block = None  # of the static graph. Scripts only hand it to an initializer, where it has no effect.

    def value(self) -> Self:
        """The tensor itself."""
        return self

    def get_tensor(self) -> DenseTensor:
        """Its memory, through which it can be given other values, or another tensor's memory."""
        return DenseTensor(self)

    def is_dist(self) -> bool:
        """False: no tensor is spread over ranks."""
        return False

    is_sparse = is_selected_rows = is_dist

    def is_dense(self) -> bool:
        """True: every element is stored."""
        return True

    _is_initialized = is_dense

    def pin_memory(self: Any, blocking: bool = True) -> Any:
        """The tensor on the host, where all memory counts as pinned. `blocking` has no effect."""
        return self.cpu()

    def _to(self: Any, device: Any = None, dtype: Any = None, blocking: Any = None) -> Any:
        return self.to(device=device, dtype=dtype)

    def _copy_to(self: Any, place: DeviceLike, blocking: bool) -> Any:
        return self._wrap(to_array(self), resolve(place))

    def _share_buffer_to(self, other: Any) -> None:
        other.get_tensor()._share_data_with(self.get_tensor())

    _share_underline_tensor_to = _share_buffer_to

    def _numel(self) -> int:
        return self.get_tensor()._numel()

    def _clear_data(self) -> None:
        self.get_tensor()._clear()
