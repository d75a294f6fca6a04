"""Changing a tensor in place without ever making a gradient wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minitensor.device import Device

from .basics import as_type, clone
from .dialect import engine_error
from .formats import Format
from .graph import Leaf, attach, edge_to, is_leaf
from .mode import current_mode, switch
from .observers import notify, observers, round_constant
from .rounding import Array, saturate_and_flag
from .tensor import Memory, Operand, T, Tensor, check_supported, describe


def overwrite(tensor: Tensor, values: Array) -> None:
    """Write new values behind the graph's back. A backward pass that saved the old ones will refuse."""
    if observers:
        notify("on_write", tensor, values)
    tensor._array[...] = values
    tensor._memory.version += 1


def replace(tensor: Tensor, array: Array, device: Device | None = None) -> None:
    """Give a leaf other memory, of any dtype or shape, while it stays the same object."""
    version = tensor._memory.version
    tensor._array, tensor._device, tensor._memory, tensor._view = (
        array,
        device or tensor._device,
        Memory(),
        None,
    )
    tensor._memory.version = version + 1
    old = tensor._node
    tensor._node = Leaf(tensor)
    if isinstance(old, Leaf):
        tensor._node.hooks = old.hooks
    if not tensor._format.is_float:
        tensor._node = None


def share(tensor: Tensor, other: Tensor) -> None:
    """Let a leaf use the memory of another tensor."""
    if tensor._grad is not None and tensor._array.shape != other._array.shape:
        tensor._grad = None
    replace(tensor, other._array, other._device)
    tensor._memory = other._memory
    if tensor._grad is not None:
        convert(tensor._grad, tensor._grad_format or other._format, other._device)


def clear_grad(tensor: Tensor, set_to_zero: bool) -> None:
    """Fill the gradient with zeros, or drop it."""
    grad = tensor._grad
    if grad is None or not set_to_zero:
        tensor._grad = None
    elif grad._requires_grad:  # it is part of a graph, which may still need its values
        tensor._grad = grad._like(np.zeros_like(grad._array))
    else:
        overwrite(grad, np.zeros((), grad._array.dtype))
        grad._cleared = True


def convert(tensor: Tensor, dtype: Format | None = None, device: Device | None = None) -> None:
    """Change the dtype or device of a leaf and of its gradient."""
    dtype, device = dtype or tensor._format, device or tensor._device
    if dtype is not tensor._format or device is not tensor._device:
        check_supported(dtype, device)
        rounded = round_constant(tensor._array, dtype, tensor._dialect.clamped)
        array = rounded.copy() if dtype is tensor._format else saturate_and_flag(rounded, device)
        replace(tensor, np.asarray(array, order="C"), device)
        if tensor._grad is not None:
            convert(tensor._grad, tensor._grad_format or dtype, device)


def check_writable(op: str, target: Tensor, *sources: Operand) -> bool:
    """Return whether a write of `sources` into `target` will be recorded. Raise if it cannot be."""
    if (
        not current_mode().grad_enabled
        or not target._format.is_float
        or not any(map(edge_to, (target, *sources)))
    ):
        return False
    if target._requires_grad and is_leaf(target):
        problem = f"{op}: a leaf Tensor that doesn't stop gradient can't use inplace strategy. "
        raise engine_error(ValueError, problem, "Write to it under {no_grad}(), or to a clone().")
    if target._view is not None and target._view[0]() is not None:
        raise RuntimeError(
            f"{op}: this tensor is a view of another, whose gradient would miss the write. "
            "Assign to the base tensor in one step, as in x[i, j] = y, or write to a clone()."
        )
    return True


def adopt_history(target: Tensor, result: Tensor) -> None:
    """After a recorded write, `target` is the output of the op that made `result`. Its views are stale."""
    attach(target, result._node)
    target._memory.rewrites += 1
    if target._view is not None:
        target._view = None  # its base is gone, so it becomes the base


def in_place(function: Callable[..., Tensor], target: T, *args: Any, **kwargs: Any) -> T:
    """`target[...] = function(target, ...)`. The cast policy does not apply."""
    op = f"{function.__name__}_"
    recorded = check_writable(op, target, *args, *kwargs.values())
    with switch(policy=None):
        source = clone(target) if recorded else target  # backward may need the values about to be lost
        kwargs = {key: source if value is target else value for key, value in kwargs.items()}
        result = function(source, *(source if arg is target else arg for arg in args), **kwargs)
        if result._array.shape != target._array.shape or result._format.is_float != target._format.is_float:
            raise ValueError(f"{op}: the result, {describe(result)}, does not fit into {describe(target)}")
        result = as_type(result, target._format)
    overwrite(target, result._array)
    if recorded:
        adopt_history(target, result)
    return target


def become(op: str, target: T, result: Tensor) -> T:
    """Let `target` stand for `result` from now on, whatever its shape and dtype. Its old memory stays."""
    if result._node is None and is_leaf(target):
        share(target, result)  # under no_grad, a parameter stays one
    elif target._requires_grad and is_leaf(target):
        check_writable(op, target)
    else:
        target._array, target._device, target._memory = result._array, result._device, result._memory
        attach(target, result._node)
    if result._view is not None and result._view[0]() is not target:
        target._view = result._view
    return target


def rearrange(function: Callable[..., Tensor], target: T, *args: Any, **kwargs: Any) -> T:
    """The in-place form of a function that changes the shape or dtype, such as `reshape`."""
    with switch(policy=None):
        result = function(target, *args, **kwargs)
    return target if result is target else become(f"{function.__name__}_", target, result)


def write_out(out: Any, result: Any) -> Any:
    """Put a function's result into its `out` argument: into the same memory, if it fits there."""
    if isinstance(result, tuple) and isinstance(out, tuple | list):
        return tuple(write_out(*pair) for pair in zip(out, result, strict=True))
    if not (isinstance(out, Tensor) and isinstance(result, Tensor)):
        raise TypeError(f"out must be a Tensor for each result, got {type(out).__name__}")
    if (out._array.shape, out._format, out._device) != (result._array.shape, result._format, result._device):
        return become("out", out, result)
    recorded = check_writable("out", out, result)
    overwrite(out, result._array)
    if recorded:
        adopt_history(out, result)
    return out
