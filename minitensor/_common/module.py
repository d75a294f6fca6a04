"""A tree of named parameters, buffers and children. Each dialect's layer class adds its own method names."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from minitensor.core import mutation
from minitensor.core.formats import Format
from minitensor.core.observers import notify, observers
from minitensor.core.tensor import check_supported
from minitensor.device import Device
from minitensor.ops.typing import Tensor

from .hooks import Hook, Hooks, add_hook, call_with_hooks

R = TypeVar("R", covariant=True)

REGISTRIES = ("_parameters", "_modules", "_buffers")
_HOOKS = ("_forward_pre_hooks", "_forward_post_hooks", "_state_dict_hooks")


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class IncompatibleKeys(NamedTuple):
    """The keys that were not loaded. One of the wrong shape is in both lists."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


class _Returning(Protocol[R]):
    """Tells type checkers that calling a layer returns what its `forward` does."""

    @property
    def forward(self) -> Callable[..., R]: ...
    def __getattr__(self, name: str) -> Any: ...


class ModuleBase:
    """Setting an attribute to a parameter or a module files it in a registry, where the walks find it."""

    _parameter_type: ClassVar[type[Tensor]]
    _tensors_become_buffers: ClassVar[bool] = False

    _parameters: dict[str, Any]
    _modules: dict[str, Any]
    _buffers: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: Hooks
    _forward_post_hooks: Hooks
    _state_dict_hooks: Hooks

    def __init__(self) -> None:
        vars(self).update({name: OrderedDict() for name in (*REGISTRIES, *_HOOKS)})
        self._non_persistent_buffers_set = set()
        self.training = True

    # ---- Calling

    def __call__(self: _Returning[R], *inputs: Any, **kwargs: Any) -> R:
        if observers:
            return self._observed_call(inputs, kwargs)
        if self._forward_pre_hooks or self._forward_post_hooks:
            return call_with_hooks(self, inputs, kwargs)
        return self.forward(*inputs, **kwargs)

    def _observed_call(self, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = None
        notify("on_enter", self)
        try:
            result = call_with_hooks(self, inputs, kwargs)
        finally:
            notify("on_exit", self, result)
        return result

    def _missing_forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """The computation, which each subclass defines. Call the layer itself, so that its hooks run."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method; define one")

    forward: Callable[..., Any] = _missing_forward  # so that a subclass may have any signature

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """Call `hook(layer, inputs)` before `forward`. It may return other inputs.

        With `with_kwargs` it is `hook(layer, inputs, kwargs)`, and may return both.
        """
        return add_hook(self._forward_pre_hooks, hook, prepend, with_kwargs)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> Hook:
        """Call `hook(layer, inputs, outputs)` after `forward`. It may return other outputs.

        With `with_kwargs` those come before `outputs`. With `always_call` it runs even if `forward` raises.
        """
        return add_hook(self._forward_post_hooks, hook, prepend, with_kwargs, always_call)

    # ---- Attributes

    def _forgot_init(self) -> str:
        return f"{type(self).__name__}.__init__ must call super().__init__() first"

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        if "_parameters" in state:
            for registry in REGISTRIES:
                if name in state[registry]:
                    return state[registry][name]
        elif not name.startswith("__"):
            raise AttributeError(f"no attribute {name!r}: {self._forgot_init()}")
        return object.__getattribute__(self, name)  # raises, and a broken property shows its own error

    def __setattr__(self, name: str, value: Any) -> None:
        home = self._registry_holding(name)
        if isinstance(getattr(type(self), name, None), property):
            registry = None
        elif isinstance(value, self._parameter_type):
            registry = "_parameters"
        elif isinstance(value, ModuleBase) and home != "_parameters":
            registry = "_modules"
        elif isinstance(value, Tensor) and home is None and self._tensors_become_buffers:
            registry = "_buffers"
        else:
            registry = home
        if registry is None:
            object.__setattr__(self, name, value)
            return
        self._register_entry(registry, name, value)
        vars(self).pop(name, None)
        if home is None and registry == "_buffers":
            self._non_persistent_buffers_set.add(name)
        elif home not in (None, registry):
            del getattr(self, home)[name]

    def __delattr__(self, name: str) -> None:
        if home := self._registry_holding(name):
            del getattr(self, home)[name]
            self._non_persistent_buffers_set.discard(name)
        else:
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        names = [name for registry in REGISTRIES for name in getattr(self, registry)]
        return [*super().__dir__(), *filter(str.isidentifier, names)]

    def _registry_holding(self, name: str) -> str | None:
        return next((registry for registry in REGISTRIES if name in self.__dict__.get(registry, ())), None)

    def _check_entry(self, registry: str, name: str, value: Any) -> None:
        if registry not in vars(self):
            raise ValueError(f"cannot set {name!r}: {self._forgot_init()}")
        if not isinstance(name, str):
            raise TypeError(f"{type(self).__name__}: a name must be a string, got {name!r}")
        kinds: dict[str, tuple[type, str]] = {
            "_parameters": (self._parameter_type, "Parameter"),
            "_modules": (ModuleBase, "layer"),
            "_buffers": (Tensor, "Tensor"),
        }
        kind, noun = kinds[registry]
        if value is not None and not isinstance(value, kind):
            hint = "; to change its values, assign to it in place" if name in getattr(self, registry) else ""
            raise TypeError(
                f"{type(self).__name__}.{name} must be a {noun} or None, got {type(value).__name__}{hint}"
            )

    def _register_entry(self, registry: str, name: str, value: Any) -> None:
        self._check_entry(registry, name, value)
        getattr(self, registry)[name] = value

    def _add_tensor(self, registry: str, name: str, tensor: Tensor | None) -> None:
        self._check_entry(registry, name, tensor)
        if not name or "." in name:
            raise KeyError(f"the name of a parameter or buffer must not be empty or have a dot, got {name!r}")
        if name not in getattr(self, registry) and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}; choose another name")
        getattr(self, registry)[name] = tensor

    def _add_buffer(self, name: str, tensor: Tensor | None, persistent: bool) -> None:
        self._add_tensor("_buffers", name, tensor)
        self._non_persistent_buffers_set.discard(name)
        if not persistent:
            self._non_persistent_buffers_set.add(name)

    def register_parameter(self, name: str, param: Tensor | None) -> None:
        """Add a parameter under a name."""
        self._add_tensor("_parameters", name, param)

    def add_module(self, name: str, module: "ModuleBase | None") -> None:
        """Add a child under a name."""
        self._register_entry("_modules", name, module)

    register_module = add_module

    # ---- Walking the tree

    def named_children(self) -> Iterator[tuple[str, Any]]:
        """Each direct child once, with its name."""
        seen = set()
        for name, child in list(self._modules.items()):
            if child is not None and child not in seen:
                seen.add(child)
                yield name, child

    def children(self) -> Iterator[Any]:
        """Each direct child once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """This layer and all below it, parents first, with dotted names. Those in `memo` are left out."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name in list(self._modules):
            if (child := self._modules.get(name)) is not None:  # the caller may have replaced it by now
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Any]:
        """This layer and all below it, parents first."""
        return (module for _, module in self.named_modules())

    def _named_tensors(
        self, registry: str, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in (
            self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        ):
            for name, tensor in list(getattr(module, registry).items()):
                if tensor is not None and not (remove_duplicate and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _join(path, name), tensor

    def apply(self, fn: Callable[[Any], Any]) -> Self:
        """Call `fn` on every layer below this one, children first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def _look_up(self, target: str, kind: type, noun: str) -> Any:
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), name)
        if not isinstance(found, kind):
            raise AttributeError(f"{type(self).__name__}.{target} is not a {noun}")
        return found

    def get_submodule(self, target: str) -> Any:
        """The layer at a dotted name."""
        return self._look_up(target, ModuleBase, "layer") if target else self

    def get_parameter(self, target: str) -> Any:
        """The parameter at a dotted name."""
        return self._look_up(target, self._parameter_type, "parameter")

    def get_buffer(self, target: str) -> Any:
        """The buffer at a dotted name."""
        path, _, name = target.rpartition(".")
        buffers = self.get_submodule(path)._buffers
        if name not in buffers:
            raise AttributeError(f"{type(self).__name__}.{target} is not a buffer")
        return buffers[name]

    # ---- The tensors as a whole

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        for _, parameter in self._named_tensors("_parameters"):
            parameter._requires_grad = bool(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        for _, parameter in self._named_tensors("_parameters"):
            mutation.clear_grad(parameter, not set_to_none)

    def _own_tensors(self) -> list[Tensor]:
        return [t for t in (*self._parameters.values(), *self._buffers.values()) if t is not None]

    def _collect_state(
        self, state: Any, prefix: str, *, recurse: bool = True, hooks: bool = True, detach: bool = False
    ) -> Any:
        """Add the parameters and persistent buffers to `state`. A shared one appears under each name."""
        buffers = {k: v for k, v in self._buffers.items() if k not in self._non_persistent_buffers_set}
        for name, tensor in (*self._parameters.items(), *buffers.items()):
            if tensor is not None:
                state[prefix + name] = tensor._detached() if detach else tensor
        for name, child in self._modules.items() if recurse else ():
            if child is not None:
                state = child._collect_state(state, f"{prefix}{name}.", hooks=hooks, detach=detach)
        for hook in list(self._state_dict_hooks.values()) if hooks else ():
            if (result := hook(state)) is not None:
                state = result
        return state

    # ---- Printing

    def extra_repr(self) -> str:
        """What `repr` shows of this layer's own settings. Subclasses override it."""
        return ""

    def __repr__(self) -> str:
        def block(text: str) -> str:
            return f"\n{text}".replace("\n", "\n  ") + "\n"

        own = self.extra_repr()
        children = "\n".join(f"({name}): {child!r}" for name, child in self._modules.items())
        inside = (block(own) if "\n" in own else own) + (children and block(children))
        return f"{type(self).__name__}({inside})"


def convert_all(tensors: list[Tensor], dtype: Format | None, device: Device | None) -> None:
    """Cast the floats among `tensors` and move them all, in place: every one of them, or none."""
    dtypes = [dtype if dtype and tensor._format.is_float else tensor._format for tensor in tensors]
    for tensor, target in zip(tensors, dtypes, strict=True):
        check_supported(target, device or tensor._device)
    for tensor, target in zip(tensors, dtypes, strict=True):
        mutation.convert(tensor, target, device)
