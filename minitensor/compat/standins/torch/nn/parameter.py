"""The tensors that a module registers when they are set as its attributes."""

from typing import Any, Self

from .._creation import zeros
from .._tensor import Tensor


class Parameter(Tensor):
    """A leaf that takes gradients, on the memory of `data`."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True, **state: Any) -> Self:
        # accelerate passes another parameter's `__dict__`. torch's is empty, and ours has private fields.
        if unknown := [name for name in state if not name.startswith("_")]:
            raise TypeError(f"Parameter: got an unexpected keyword argument {unknown[0]!r}")
        if not isinstance(data, Tensor | None):
            raise TypeError(f"Parameter: data must be a Tensor, got {type(data).__name__}")
        return Tensor._make_subclass(cls, zeros(0) if data is None else data, requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = super().__deepcopy__(memo)
        twin._grad = None  # as in torch, and unlike the copy of a plain tensor
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class _Marked(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return hasattr(instance, "_is_buffer")


class Buffer(metaclass=_Marked):
    """A tensor on the memory of `data`, marked so that assigning it does what `register_buffer` does."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        tensor: Any = zeros(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        tensor._is_buffer, tensor.persistent = True, persistent
        return tensor
