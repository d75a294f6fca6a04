"""Paddle's Layer: its names, defaults and checkpoint rules, over the tree in `module.py`."""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Self

from minitensor._common.hooks import Hook, add_hook
from minitensor._common.module import IncompatibleKeys, ModuleBase, convert_all
from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Parameter, Tensor
from minitensor._tensor.conversion import parse_destination
from minitensor._tensor.dtypes import DType, bfloat16, float16, float32, float64, get_default_dtype
from minitensor._tensor.names import generate
from minitensor.core.formats import DTypeLike, as_format
from minitensor.core.mode import no_grad
from minitensor.core.mutation import convert
from minitensor.device import Device, DeviceLike, of_kind, resolve
from minitensor.ops.annotations import CheckedInit
from minitensor.ops.arguments import Ints, api

from ._alias import alias
from ._loading import load_state
from .initializer import Initializer
from .parameters import AttrLike, new_parameter

__all__ = ["Layer", "Module"]

Excluded = type | Sequence[type] | None


def _snake_case(name: str) -> str:
    """Conv2DTranspose is conv2d_transpose, and ReLU is re_lu."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


class Layer(ModuleBase, CheckedInit):
    """The base of every layer and model. Make the parts in `__init__`, and use them in `forward`.

    Parameters and layers that are set as attributes are registered. Any other tensor becomes a buffer
    that `state_dict` leaves out. `name_scope` begins the parameters' names; by default the class does.
    """

    _parameter_type = Parameter
    _tensors_become_buffers = True
    _cast_to_low_precision = True  # with False, amp.decorate leaves its own tensors alone
    _helper = SimpleNamespace(get_default_dtype=get_default_dtype)  # models written for Paddle call this

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self._full_name = generate(_snake_case(type(self).__name__) if name_scope is None else name_scope)
        self._dtype = dtype

    _sub_layers = alias("_modules")
    _non_persistable_buffer_names_set = alias("_non_persistent_buffers_set")

    def full_name(self) -> str:
        """A name that is unique in the process, such as linear_0."""
        return self._full_name

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every sublayer. Dropout and batch norm go by it."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, got {mode!r}")
        for layer in self.sublayers(True):
            layer.training = mode
        return self

    def eval(self) -> Self:
        """Clear `training` here and in every sublayer. Gradients are still recorded: see `no_grad`."""
        return Layer.train(self, False)  # as in Paddle, a subclass's own `train` is not called

    register_forward_post_hook = ModuleBase.register_forward_hook

    # ---- Building

    def create_parameter(
        self,
        shape: Ints,
        attr: AttrLike = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: DeviceLike = None,
    ) -> Any:
        """A new parameter named after this layer, or None if `attr` is False. Set it as an attribute.

        Its initializer is the first there is of: that of `attr`, the global one, `default_initializer`,
        and zeros for a bias or `XavierUniform` for a weight.
        """
        return new_parameter(self._full_name, shape, attr, dtype, is_bias, default_initializer, device)

    def add_parameter(self, name: str, parameter: Parameter | None) -> Any:
        """Add a parameter under a name, and return it."""
        self._add_tensor("_parameters", name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: "Layer | None") -> Any:
        """Add a sublayer under a name, and return it."""
        self._register_entry("_modules", name, sublayer)
        return sublayer

    @api(persistent="persistable")
    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Add a tensor that moves with the layer and is not trained. If `persistable`, it is saved too."""
        if isinstance(tensor, Parameter):
            raise TypeError(f"{name} is a Parameter; use add_parameter, or register its detach()")
        self._add_buffer(name, tensor, persistable)

    get_sublayer = ModuleBase.get_submodule

    @api(module="layer")
    def set_sublayer(self, target: str, layer: "Layer", strict: bool = False) -> None:
        """Put a layer at a dotted name. With `strict`, there must be one there already."""
        path, _, name = target.rpartition(".")
        if not name or not isinstance(layer, Layer):
            raise ValueError(f"expected a name and a Layer, got {target!r} and {type(layer).__name__}")
        parent = self.get_sublayer(path)
        if strict or hasattr(parent, name):
            self.get_sublayer(target)  # raises unless what is replaced is a layer
        setattr(parent, name, layer)

    set_submodule = set_sublayer

    # ---- Listing

    @api(recurse="include_sublayers")
    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter with its dotted name."""
        return self._named_tensors("_parameters", prefix, include_sublayers, remove_duplicate)

    @api(recurse="include_sublayers")
    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """The parameters, frozen ones too. A shared one is listed once."""
        return [parameter for _, parameter in self.named_parameters(include_sublayers=include_sublayers)]

    @api(recurse="include_sublayers")
    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer with its dotted name."""
        return self._named_tensors("_buffers", prefix, include_sublayers, remove_duplicate)

    @api(recurse="include_sublayers")
    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """The buffers, whether they are saved or not."""
        return [buffer for _, buffer in self.named_buffers(include_sublayers=include_sublayers)]

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Any] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        """Each layer below this one with its dotted name, parents first, but for those in `layers_set`."""
        walk = self.named_modules(layers_set, prefix, remove_duplicate)
        return (pair for pair in walk if include_self or pair[1] is not self)

    def sublayers(self, include_self: bool = False) -> list[Any]:
        """The layers below this one, parents first."""
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Fill each trainable parameter's gradient with zeros, or drop it."""
        for parameter in self.parameters():
            if parameter.trainable:
                parameter.clear_gradient(set_to_zero)

    # ---- Checkpoints

    def state_dict(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool | None = None,
        *,
        prefix: str | None = None,
    ) -> dict[str, Any]:
        """The parameters and persistable buffers by dotted name: the tensors themselves, not copies.

        They are detached if `keep_vars` is False, which is the default with torch's spelling, `prefix`.
        """
        return self._collect_state(
            OrderedDict() if destination is None else destination,
            prefix or structured_name_prefix,
            recurse=include_sublayers,
            hooks=use_hook,
            detach=prefix is not None if keep_vars is None else not keep_vars,
        )

    def register_state_dict_hook(self, hook: Callable[[Any], Any]) -> Hook:
        """Call `hook` with the state dict once this layer's entries are in. It may return another."""
        return add_hook(self._state_dict_hooks, hook)

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy tensors or arrays in, and return the missing and the unexpected keys.

        An entry that is absent or has the wrong shape is skipped with a warning, and floats are cast.
        Without `use_structured_name`, the keys are the tensors' own names, such as linear_0.w_0.
        """
        tensors = self._collect_state({}, "", hooks=False)
        if not use_structured_name:
            tensors = {tensor.name: tensor for tensor in tensors.values()}
        missing, unexpected = load_state(tensors, state_dict, strict=False)
        return missing, unexpected

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """As `set_state_dict`, but with `strict` it is all or nothing. `assign` has no effect."""
        return load_state(self._collect_state({}, "", hooks=False), state_dict, strict)

    # ---- Other dtypes and devices. Each tensor stays the same object, so optimizers keep hold of it.

    def to(
        self,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Move the parameters, gradients and buffers, and cast the float ones. Blocking has no effect."""
        misplaced, place = parse_destination(device)
        if misplaced and dtype is None:
            warn(
                f"Paddle's Layer.to takes a device first; write to(dtype=paddle.{misplaced})", UpstreamWarning
            )
            dtype = DType(misplaced)
        layers = self.sublayers(True)
        if dtype is not None and not all(t._format.is_float for each in layers for t in each._own_tensors()):
            warn(
                f"{type(self).__name__} holds integer or bool tensors. They keep their dtype here, but "
                "Paddle would cast too. Use amp.decorate, float16() or bfloat16().",
                UpstreamWarning,
            )
        return self._convert_layers(layers, dtype, place)

    def _to_impl(
        self,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
        include_sublayers: bool = True,
        floating_only: bool = False,
    ) -> Self:
        """Paddle's `amp.decorate` casts with this, as trainers do. Only floats are ever cast here."""
        layers = self.sublayers(True) if include_sublayers else [self]
        return self._convert_layers(layers, dtype, None if device is None else resolve(device))

    _to = _to_impl

    def _apply(
        self, func: Callable[..., Any], device: Any, dtype: Any, blocking: Any, include_sublayers: bool = True
    ) -> None:
        """`func` changes each parameter and gradient in place, and returns what replaces each buffer."""
        for layer in self.sublayers(True) if include_sublayers else [self]:
            own = [each for each in layer._parameters.values() if each is not None]
            with no_grad():
                for tensor in own + [each.grad for each in own if each.grad is not None]:
                    func(tensor, device, dtype, blocking)
            for name, buffer in layer._buffers.items():
                layer._buffers[name] = buffer if buffer is None else func(buffer, device, dtype, blocking)
            layer._dtype = dtype

    def _transform(self, t: Tensor, device: DeviceLike, dtype: DTypeLike | None, blocking: Any) -> Tensor:
        convert(t, None if dtype is None else as_format(dtype), None if device is None else resolve(device))
        return t

    def _convert_layers(
        self, layers: list["Layer"], dtype: DTypeLike | None, device: Device | None = None
    ) -> Self:
        tensors = [tensor for layer in layers for tensor in layer._own_tensors()]
        convert_all(tensors, None if dtype is None else as_format(dtype), device)
        for layer in layers:
            layer._dtype = layer._dtype if dtype is None else dtype
        return self

    def _cast_except(self, dtype: DTypeLike, excluded: Excluded, by_default: str = "") -> Self:
        if excluded is None:  # by name, since the norms are built on this class
            excluded = [type(layer) for layer in self.sublayers(True) if type(layer).__name__ == by_default]
        classes = [excluded] if isinstance(excluded, type) else excluded
        if not isinstance(classes, list | tuple):
            raise TypeError(f"excluded_layers must be a layer class or a list of them, got {excluded!r}")
        return self._convert_layers(
            [layer for layer in self.sublayers(True) if type(layer) not in classes], dtype
        )

    def astype(self, dtype: DTypeLike | None = None) -> Self:
        """Cast the float parameters and buffers."""
        if dtype is None:
            raise ValueError("astype: give a dtype, such as 'float16'")
        warn("Paddle 3.3's Layer.astype leaves every tensor as it is; write to(dtype=...)", UpstreamWarning)
        return self._convert_layers(self.sublayers(True), DType(dtype))

    def float(self, excluded_layers: Excluded = None) -> Self:
        """Cast to float32, but for layers of exactly the excluded classes."""
        return self._cast_except(float32, excluded_layers)

    def float16(self, excluded_layers: Excluded = None) -> Self:
        """Cast to float16, but for the excluded classes: by default `BatchNorm`, and not `BatchNorm2D`."""
        return self._cast_except(float16, excluded_layers, "BatchNorm")

    def bfloat16(self, excluded_layers: Excluded = None) -> Self:
        """Cast to bfloat16, but for the excluded classes: by default `BatchNorm`, and not `BatchNorm2D`."""
        return self._cast_except(bfloat16, excluded_layers, "BatchNorm")

    def half(self) -> Self:
        """Cast every layer to float16."""
        return self.to(dtype=float16)

    def double(self) -> Self:
        """Cast every layer to float64."""
        return self.to(dtype=float64)

    def cpu(self) -> Self:
        """Move to the host."""
        return self.to("cpu")

    def cuda(self, device: int | DeviceLike = None) -> Self:
        """Move to a simulated GPU."""
        return self.to(of_kind("gpu", device))

    def npu(self, device: int | DeviceLike = None) -> Self:
        """Move to a simulated NPU."""
        return self.to(of_kind("npu", device))


Module = Layer
