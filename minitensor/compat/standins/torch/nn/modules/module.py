"""torch's methods on the engine's tree of parameters, buffers and children."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

from minitensor._common.hooks import Hook, Hooks, add_hook
from minitensor._common.module import ModuleBase
from minitensor._errors import warn
from minitensor.core import mutation
from minitensor.core.formats import bfloat16, float16, float32, float64
from minitensor.core.mode import no_grad
from minitensor.core.rounding import round_to

from ..._conversion import converted, destination
from ..._device import DeviceLike
from ..._dtypes import checked
from ..._tensor import Tensor
from ..parameter import Buffer, Parameter
from ._backward_hooks import call_with_backward_hooks

Function = Callable[..., Any]
_EXTRA = "_extra_state"


class _IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def _child_of(key: str, prefix: str) -> str | None:
    """The name of the submodule that a state dict's key belongs to, if it belongs to one."""
    name, dot, _ = key.removeprefix(prefix).partition(".")
    return name if dot and key.startswith(prefix) else None


def _without_module(hook: Function, module: "Module", *args: Any) -> Any:
    return hook(*args)


class Module(ModuleBase):
    """The base of layers and models. A subclass sets its parts as attributes, and defines `forward`."""

    _parameter_type = Parameter
    _version = 1  # of the state dict's layout

    def __init__(self) -> None:
        super().__init__()
        self._backward_pre_hooks: Hooks = OrderedDict()
        self._backward_hooks: Hooks = OrderedDict()
        self._load_state_dict_pre_hooks: Hooks = OrderedDict()
        self._load_state_dict_post_hooks: Hooks = OrderedDict()

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._backward_hooks or self._backward_pre_hooks:
            return call_with_backward_hooks(self, super().__call__, inputs, kwargs)
        return super().__call__(*inputs, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Buffer) and not isinstance(value, Parameter):
            self._add_buffer(name, value, value.persistent)  # type: ignore[arg-type, attr-defined]
        else:
            super().__setattr__(name, value)
            if isinstance(value, Parameter) and self._registry_holding(name) == "_parameters":
                self.register_parameter(name, value)  # as in torch: accelerate and subclasses replace it

    def _check_entry(self, registry: str, name: str, value: Any) -> None:
        if registry not in vars(self):
            raise AttributeError(
                f"cannot assign {name!r} before Module.__init__() call: {self._forgot_init()}"
            )
        super()._check_entry(registry, name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # as pickle would, but a subclass's own method calls this one

    def _get_name(self) -> str:
        return type(self).__name__

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode, or with False in evaluation mode."""
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def compile(self, **options: Any) -> None:
        """No effect: modules always run eagerly."""

    # ---- Parts

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module and is no parameter. It is saved if `persistent`."""
        self._add_buffer(name, tensor, persistent)

    def set_submodule(self, target: str, module: "Module", strict: bool = False) -> None:
        """Put a module at a dotted name. With `strict`, one must be there already."""
        path, _, name = target.rpartition(".")
        if strict:
            self.get_submodule(target)
        self.get_submodule(path).add_module(name, module)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter, with its dotted name."""
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer, with its dotted name."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    # ---- Hooks

    @property
    def _forward_hooks(self) -> Hooks:
        return self._forward_post_hooks

    def register_full_backward_pre_hook(self, hook: Function, prepend: bool = False) -> Hook:
        """Call `hook(module, grad_output)` before the module's backward pass. It may replace them."""
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Function, prepend: bool = False) -> Hook:
        """Call `hook(module, grad_input, grad_output)` after it. It may return another `grad_input`."""
        return add_hook(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Function) -> Hook:
        """The same as `register_full_backward_hook`. Real torch reports the module's last op instead."""
        return self.register_full_backward_hook(hook)

    def register_state_dict_post_hook(self, hook: Function) -> Hook:
        """Call `hook(module, state_dict, prefix, local_metadata)` once the module's entries are in."""
        return add_hook(self._state_dict_hooks, hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Function) -> Hook:
        """Call `hook` with the module and the arguments of `_load_from_state_dict`, before that."""
        return add_hook(self._load_state_dict_pre_hooks, hook)

    def _register_load_state_dict_pre_hook(self, hook: Function, with_module: bool = False) -> Hook:
        return self.register_load_state_dict_pre_hook(hook if with_module else partial(_without_module, hook))

    def register_load_state_dict_post_hook(self, hook: Function) -> Hook:
        """Call `hook(module, incompatible_keys)` before the keys are judged. It may change the two lists."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    # ---- Dtypes and devices

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Self:
        """Convert every tensor. Parameters stay the same objects, so optimizers and ties keep working."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        for parameter in self.parameters(recurse=False):
            with no_grad():
                result = fn(parameter)
            if result is not parameter:
                mutation.share(parameter, result)
        self._buffers.update({name: fn(each) for name, each in self._buffers.items() if each is not None})
        return self

    def to(
        self,
        *args: Any,
        device: DeviceLike = None,
        dtype: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        """Move every tensor and cast the floats, in place. The last two arguments have no effect."""
        dtype, place = destination(*args, device, checked(dtype))
        if dtype is not None and not dtype.is_float:
            raise TypeError(
                f"nn.Module.to only accepts floating point dtypes, but got desired dtype=torch.{dtype}"
            )
        return self._apply(lambda x: converted(x, dtype if x._format.is_float else None, place))

    def to_empty(self, *, device: DeviceLike, recurse: bool = True) -> Self:
        """Give every tensor new memory on a device, without its values. It is the way off "meta"."""
        return self._apply(lambda x: x.new_empty(x.shape, device=device), recurse)

    def type(self, dst_type: Any) -> Self:
        """Cast every tensor, integers too."""
        return self._apply(lambda x: x.type(dst_type))

    def cpu(self) -> Self:
        """Move every tensor to the host."""
        return self.to("cpu")

    def cuda(self, device: DeviceLike = None) -> Self:
        """Move every tensor to a simulated GPU."""
        return self._apply(lambda x: x.cuda(device))

    def npu(self, device: DeviceLike = None) -> Self:
        """Move every tensor to a simulated NPU."""
        return self._apply(lambda x: x.npu(device))

    def half(self) -> Self:
        """Cast the floats to float16."""
        return self.to(float16)

    def bfloat16(self) -> Self:
        """Cast the floats to bfloat16."""
        return self.to(bfloat16)

    def float(self) -> Self:
        """Cast the floats to float32."""
        return self.to(float32)

    def double(self) -> Self:
        """Cast the floats to float64."""
        return self.to(float64)

    # ---- State

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        self._collect_state(destination, prefix, recurse=False, hooks=False, detach=not keep_vars)
        if hasattr(self, "get_extra_state"):
            destination[prefix + _EXTRA] = self.get_extra_state()

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        """The parameters and persistent buffers by dotted name. They share memory with the module's own."""
        state = OrderedDict() if destination is None else destination
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            if (result := hook(self, state, prefix, {"version": self._version})) is not None:
                state = result
        return state

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Check this module's own entries, and queue the good ones. Subclasses extend it, as in torch."""
        own: dict[str, Any] = {}
        Module._save_to_state_dict(self, own, prefix, keep_vars=True)
        for key, tensor in own.items():
            name, value = key.removeprefix(prefix), state_dict.get(key)
            if key not in state_dict:
                missing_keys.append(key)
            elif name != _EXTRA and not isinstance(value, Tensor):
                error_msgs.append(f'While copying "{key}", expected torch.Tensor but received {type(value)}')
            elif name != _EXTRA and isinstance(value, Tensor) and value.shape != tensor.shape:
                error_msgs.append(
                    f"size mismatch for {key}: copying a param with shape {value.shape} from checkpoint, "
                    f"the shape in current model is {tensor.shape}."
                )
            elif isinstance(value, Tensor) and value.is_meta and not tensor.is_meta:
                error_msgs.append(f'While copying "{key}": cannot copy out of meta tensor; no data!')
            else:
                local_metadata["queue"].append((self, name, value))
        children = {name for name, child in self._modules.items() if child is not None}
        unexpected_keys += [
            key for key in state_dict if key not in own and _child_of(key, prefix) not in children
        ]

    def _match_state(
        self, state: dict[str, Any], prefix: str, queue: list[Any], keys: Any, errors: list[str]
    ) -> None:
        arguments: Any = (state, prefix, {"queue": queue}, True, *keys, errors)
        for hook in self._load_state_dict_pre_hooks.values():
            hook(self, *arguments)
        self._load_from_state_dict(*arguments)
        entries: dict[str | None, dict[str, Any]] = {}
        for key, value in state.items():
            entries.setdefault(_child_of(key, prefix), {})[key] = value
        for name, child in self._modules.items():
            if child is not None:
                child._match_state(entries.get(name, {}), f"{prefix}{name}.", queue, keys, errors)
        for hook in self._load_state_dict_post_hooks.values():
            hook(self, keys)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy a state dict in, or with `assign` adopt its tensors. If it raises, nothing was loaded."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
        queue: list[Any] = []
        errors: list[str] = []
        self._match_state(dict(state_dict), "", queue, keys := _IncompatibleKeys([], []), errors)
        for kind, names in ("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys):
            if strict and names:
                listed = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{kind} key(s) in state_dict: {listed}. ")
        if errors:
            raise RuntimeError(
                "\n\t".join([f"Error(s) in loading state_dict for {self._get_name()}:", *errors])
            )
        for module, name, value in queue:
            if name == _EXTRA:
                module.set_extra_state(value)
                continue
            tensor = getattr(module, name)
            if tensor.is_meta and not assign:
                warn(f"for {name}: copying to a meta parameter is a no-op. Did you mean to pass assign=True?")
            elif not assign:
                mutation.overwrite(tensor, round_to(value._array, tensor._format))
            else:
                setattr(
                    module,
                    name,
                    Parameter(value, tensor.requires_grad) if name in module._parameters else value,
                )
        return keys

    def __repr__(self) -> str:
        return self._shown([f"({name}): {child!r}" for name, child in self._modules.items()])

    def _shown(self, children: list[str]) -> str:
        lines = "\n".join(filter(None, [self.extra_repr(), *children]))
        if children or "\n" in lines:
            lines = f"\n{lines}".replace("\n", "\n  ") + "\n"
        return f"{self._get_name()}({lines})"
