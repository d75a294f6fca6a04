"""Many tensors as views of one flat buffer, so that one pass over the buffer covers them all."""

import itertools
import operator
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from minitensor.core.formats import Format
from minitensor.core.mutation import overwrite
from minitensor.core.rounding import Array, round_to
from minitensor.core.tensor import describe
from minitensor.ops.nn.clipping import scale_gradients, total_norm
from minitensor.ops.typing import Tensor


def same_objects(these: Sequence[object], those: Sequence[object]) -> bool:
    """Like `==` for lists, but it never compares values."""
    return len(these) == len(those) and all(map(operator.is_, these, those))


def spans(tensors: Iterable[Tensor]) -> list[slice]:
    """Where each tensor lies in a buffer of them all."""
    ends = itertools.accumulate((tensor._array.size for tensor in tensors), initial=0)
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def check_one_device(tensors: Iterable[Tensor]) -> None:
    """Raise unless the tensors could share a buffer."""
    if len(devices := dict.fromkeys(tensor._device for tensor in tensors)) > 1:
        found = " and ".join(map(str, devices))
        raise RuntimeError(f"Tensors to combine must be on the same device, but found {found}")


def _allocate(tensors: Sequence[Tensor], dtype: Format) -> tuple[Tensor, list[Array]]:
    """A buffer of zeros, and a view of it in the shape of each tensor."""
    check_one_device(tensors)
    places = spans(tensors)
    array = np.zeros(places[-1].stop, dtype.storage)
    views = [array[place].reshape(each._array.shape) for each, place in zip(tensors, places, strict=True)]
    return tensors[0]._like(array), views


def combine(tensors: Sequence[Tensor], copy_values: bool = True) -> Tensor:
    """Move one or more tensors of one dtype into a new buffer. They share its version from then on."""
    flat, views = _allocate(tensors, tensors[0]._format)
    for tensor, view in zip(tensors, views, strict=True):
        if copy_values:
            view[...] = tensor._array
        # Its node stays, so a graph that was recorded before the move still delivers its gradient.
        tensor._array, tensor._memory, tensor._view = view, flat._memory, None
    return flat


def npu_combine_tensors(list_of_tensor: Iterable[Tensor], require_copy_value: bool = True) -> Tensor | None:
    """Make the tensors views of one new 1-D tensor, and return that, or None if they have no elements.

    Args:
        list_of_tensor: Contiguous tensors of one dtype, on one device.
        require_copy_value: If False, they lose their values and become zeros.

    >>> a, b = paddle.to_tensor([1.0, 2.0]), paddle.to_tensor([3.0])
    >>> flat = paddle.optimizer.npu_combine_tensors([a, b])
    >>> flat.scale_(10).tolist(), b.tolist()
    ([10.0, 20.0, 30.0], [30.0])
    """
    tensors = list(list_of_tensor)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise RuntimeError(f"Tensors to combine must not have `{tensor!r:.80}`.")
        if tensor._format is not tensors[0]._format:
            found = f"{describe(tensors[0])} and {describe(tensor)}"
            raise RuntimeError(f"Tensors to combine must have the same dtype, but found {found}")
        if not tensor._array.flags.c_contiguous:
            raise RuntimeError(f"Tensors to combine must be contiguous, but {describe(tensor)} is not")
    return combine(tensors, require_copy_value) if any(each._array.size for each in tensors) else None


def get_part_combined_tensor(combined_tensor: Tensor | None, index: int, size: int) -> Tensor | None:
    """A view of `size` elements of a flat tensor, from `index` on, or None if there are none.

    >>> flat = paddle.to_tensor([10.0, 20.0, 30.0, 40.0])
    >>> paddle.optimizer.get_part_combined_tensor(flat, index=1, size=2).tolist()
    [20.0, 30.0]
    """
    if combined_tensor is None or size == 0:
        return None
    flat = combined_tensor
    if flat.ndim != 1 or not 0 <= index <= index + size <= flat._array.size:
        raise RuntimeError(f"get_part_combined_tensor: {describe(flat)} has no part [{index}:{index + size}]")
    return flat._plain._wrap(flat._array[index : index + size], flat._device, flat._memory)


def is_combined_tensor_valid(
    combined_tensor: Tensor | None, list_of_tensor: Iterable[Tensor | None] | None
) -> bool:
    """Whether all the tensors, if there are any, still lie contiguous inside the flat one.

    >>> a, b = paddle.ones([2]), paddle.ones([1])
    >>> flat = paddle.optimizer.npu_combine_tensors([a, b])
    >>> paddle.optimizer.is_combined_tensor_valid(flat, [a, b])
    True
    >>> paddle.optimizer.is_combined_tensor_valid(flat, [a, b.clone()])
    False
    """
    tensors = [] if list_of_tensor is None else list(list_of_tensor)
    if combined_tensor is None:
        return not tensors
    first, last = byte_bounds(combined_tensor._array)

    def inside(array: Array) -> bool:
        start, end = byte_bounds(array)
        return not array.size or (first <= start <= end <= last and array.flags.c_contiguous)

    return all(tensor is not None and inside(tensor._array) for tensor in tensors)


class FlatGradients:
    """The gradients of one or more parameters of one dtype, as views of `tensor`.

    Backward adds to a gradient in place, so they stay there unless a script drops or replaces one.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.parameters = list(parameters)
        wider = (parameter._grad_format for parameter in parameters if parameter._grad_format)
        self.tensor, self._views = _allocate(parameters, next(wider, parameters[0]._format))
        self.attach()

    def attach(self) -> None:
        """Bring back each gradient that is elsewhere. One that is None becomes zeros."""
        strays = [
            (parameter, view)
            for parameter, view in zip(self.parameters, self._views, strict=True)
            if parameter._grad is None or parameter._grad._array is not view
        ]
        flat, values = self.tensor, [self._values(*stray) for stray in strays]
        for (parameter, view), each in zip(strays, values, strict=True):
            parameter._grad = flat._plain._wrap(view, flat._device, flat._memory)
            overwrite(parameter._grad, each)

    def _values(self, parameter: Tensor, view: Array) -> Array:
        if (grad := parameter._grad) is None:
            return np.zeros((), view.dtype)
        if grad._array.shape != view.shape:
            raise ValueError(f"{describe(grad)} cannot be the gradient of {describe(parameter)}")
        array = round_to(grad._array, self.tensor._format)
        return array.copy() if np.may_share_memory(array, self.tensor._array) else array

    def zero(self) -> None:
        """Fill all the gradients with zeros."""
        self.attach()
        overwrite(self.tensor, np.zeros((), self.tensor._array.dtype))


def clip_flat(grads: Sequence[Tensor], max_norm: float, norm_type: float = 2.0) -> Tensor:
    """Scale flat gradients in place to a joint norm of at most `max_norm`. Return the norm before."""
    norm = total_norm(grads, float(norm_type))
    if (factor := float(max_norm) / (norm.item() + 1e-6)) < 1:
        scale_gradients(grads, factor)
    return norm
