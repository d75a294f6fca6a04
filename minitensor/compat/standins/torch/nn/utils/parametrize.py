"""Tensors of a module that are computed from other parameters whenever they are read."""

import contextlib
from collections.abc import Iterator
from typing import Any

from minitensor.core.mode import no_grad

from ..._tensor import Tensor
from ..modules import Module, ModuleDict, ModuleList
from ..parameter import Parameter


class ParametrizationList(ModuleList):
    """Functions to apply in turn. The first takes `original`, or `original0`, `original1` and so on."""

    def __init__(self, modules: Any, original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        stored = self._inverse(original)
        if isinstance(stored, Tensor):
            original.data = stored  # it stays the object that an optimizer may hold
        parts = {"": original} if isinstance(stored, Tensor) else dict(enumerate(stored))
        self._names = [f"original{suffix}" for suffix in parts]
        for name, part in zip(self._names, parts.values(), strict=True):
            if isinstance(original, Parameter):
                setattr(self, name, part if part is original else Parameter(part, original.requires_grad))
            else:
                self.register_buffer(name, part)

    @no_grad()
    def _inverse(self, value: Any) -> Any:
        for module in reversed([*self]):
            with contextlib.suppress(NotImplementedError):
                value = module.right_inverse(value) if hasattr(module, "right_inverse") else value
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that they give `value`."""
        stored = self._inverse(value)
        for name, part in zip(self._names, [stored] if isinstance(stored, Tensor) else stored, strict=True):
            getattr(self, name).data = part

    def forward(self) -> Any:
        values = [getattr(self, name) for name in self._names]
        for module in self:
            values = [module(*values)]
        return values[0]


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module is parametrized, or any is."""
    found = getattr(module, "parametrizations", ())
    return bool(len(found)) if tensor_name is None else tensor_name in found


def type_before_parametrizations(module: Module) -> type:
    """The class that the module was made as."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: Any, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Any:
    """Have `module.<tensor_name>` be `parametrization` of what it was. `unsafe` has no effect."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if not isinstance(original := getattr(module, tensor_name, None), Tensor):
        raise ValueError(f"Module '{module}' has no parameter or buffer named '{tensor_name}'")
    functions = ParametrizationList([parametrization], original)
    delattr(module, tensor_name)
    if not is_parametrized(module):  # properties belong to a class, so the module gets one of its own
        module.__class__ = type(f"Parametrized{type(module).__name__}", (type(module),), {})
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = functions
    computed = property(
        lambda it: it.parametrizations[tensor_name](),
        lambda it, value: it.parametrizations[tensor_name].right_inverse(value),
    )
    setattr(type(module), tensor_name, computed)
    return module


def remove_parametrizations(module: Any, tensor_name: str, leave_parametrized: bool = True) -> Any:
    """Make the tensor a plain one again: as it is computed now, or else the original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"Module {module} does not have a parametrization on {tensor_name}")
    functions, value = module.parametrizations[tensor_name], getattr(module, tensor_name)
    if (plain := getattr(functions, "original", None)) is None:
        if not leave_parametrized:
            raise ValueError("a tensor that is computed from several has no original; leave it parametrized")
        plain = Parameter(value, value.requires_grad) if functions._parameters else value
    elif leave_parametrized:
        plain.data = value
    delattr(type(module), tensor_name)
    del module.parametrizations[tensor_name]
    (module.register_parameter if isinstance(plain, Parameter) else module.register_buffer)(
        tensor_name, plain
    )
    if not is_parametrized(module):
        del module.parametrizations
        module.__class__ = type(module).__bases__[0]
    return module


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """A `with` block that has no effect: a tensor is computed at each reading."""
    yield
