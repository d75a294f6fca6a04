"""A module's attributes as real torch has them, since a pickled module is its class and its attributes."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from minitensor._common.files.pickling import Call, Name
from minitensor._common.files.vocabulary import UnsupportedError, is_ours
from minitensor._common.hooks import add_hook
from minitensor._common.weight_norm import WeightNorm

from .nn import Module
from .nn import functional as F
from .nn.utils._reparametrize import _SpectralNorm

# Options of torch's that have only one value here, by class.
_FIXED: dict[str, dict[str, Any]] = {
    "MultiheadAttention": {"add_zero_attn": False, "bias_k": None, "bias_v": None},
    "ReLU6": {"min_val": 0.0, "max_val": 6.0},
    **{f"ZeroPad{rank}d": {"value": 0.0} for rank in (1, 2, 3)},
}
# What else torch's classes keep, and ours work out or do without.
_DERIVED: dict[str, Callable[[Any], dict[str, Any]]] = {
    "_ConvNd": lambda it: {"transposed": it.transposed, "_reversed_padding_repeated_twice": it._sides()},
    "Upsample": lambda it: {"name": it._get_name(), "align_corners": None, "recompute_scale_factor": None},
    "PairwiseDistance": lambda it: {"norm": it.p},
    "ParameterList": lambda it: {"_size": len(it._parameters)},
    "ParameterDict": lambda it: {"_keys": dict.fromkeys(it._parameters)},
    "TransformerEncoderLayer": lambda it: {
        "activation_relu_or_gelu": (it.activation is F.relu) + 2 * (it.activation is F.gelu)
    },
    "TransformerEncoder": lambda it: {"enable_nested_tensor": False, "use_nested_tensor": False},
}

# torch numbers its hooks, and keeps their options apart.
_SAME_HOOKS = "forward_pre backward backward_pre state_dict load_state_dict_pre load_state_dict_post"
_HOOKS = {f"_{it}_hooks": f"_{it}_hooks" for it in _SAME_HOOKS.split()} | {
    "_forward_post_hooks": "_forward_hooks"
}
_WRAPPED = "torch.nn.modules.module._WrappedHook"
_WEIGHT_NORM, _SPECTRAL = "torch.nn.utils.weight_norm.WeightNorm", "torch.nn.utils.spectral_norm.SpectralNorm"


def _kinds(layer: Module) -> list[str]:
    return [kind.__name__ for kind in type(layer).__mro__ if is_ours(kind)]


def _rows(table: dict[str, Any], layer: Module) -> list[Any]:
    return [table[kind] for kind in _kinds(layer) if kind in table]


def to_torch(layer: Module, state: dict[str, Any]) -> dict[str, Any]:
    """What to write for a module whose own state is `state`."""
    result: dict[str, Any] = {"_state_dict_pre_hooks": OrderedDict(), "_is_full_backward_hook": None}
    for row in _rows(_FIXED, layer) + [derive(layer) for derive in _rows(_DERIVED, layer)]:
        result |= row
    result |= state
    if "DataParallel" in _kinds(layer):  # with no devices, torch's only calls its module
        first = next((it for it in layer.parameters() if not it.is_cpu), None)
        if first is None:
            result["device_ids"] = []
        else:
            result["src_device_obj"] = first.device
    for ours, theirs in _HOOKS.items():
        hooks = list(enumerate(result.pop(ours, {}).items(), 1))  # below 0, where no later hook's number is
        result[theirs] = OrderedDict((-i, _torch_hook(layer, ours, function)) for i, (_, function) in hooks)
        if ours.startswith("_forward"):
            result[f"{theirs}_with_kwargs"] = {-i: True for i, (it, _) in hooks if it._with_kwargs}
        if ours == "_forward_post_hooks":
            result[f"{theirs}_always_called"] = {-i: True for i, (it, _) in hooks if it._always}
    return result | ({"_is_full_backward_hook": True} if result["_backward_hooks"] else {})


def _torch_hook(layer: Module, kind: str, hook: Any) -> Any:
    if isinstance(hook, WeightNorm):
        kept = set(range(getattr(layer, f"{hook.name}_v").ndim)) - set(hook.axes)
        return Call(Name(_WEIGHT_NORM), (hook.name, min(kept, default=-1)))
    if isinstance(hook, _SpectralNorm):
        return Call(Name(_SPECTRAL), (hook.name, hook.iterations, hook.dim, hook.eps))
    return Call(Name(_WRAPPED), (hook, layer)) if kind == "_load_state_dict_pre_hooks" else hook


def from_torch(layer: Module, state: dict[str, Any]) -> dict[str, Any]:
    """The state for a module, from the one in a file."""
    state, name = dict(state), type(layer).__name__
    for row in _rows(_FIXED, layer):
        for option, value in row.items():
            if option in state["_parameters"] or state.get(option, value) != value:
                raise UnsupportedError(f"a {name} with its own {option}")
    kinds = _kinds(layer)
    if "ParameterList" in kinds or "ParameterDict" in kinds:
        count = state.pop("_size") if "ParameterList" in kinds else len(state.pop("_keys"))
        if count != len(state["_parameters"]):
            raise UnsupportedError(f"a {name} of other things than parameters")
    if "PairwiseDistance" in kinds:
        state["p"] = state.pop("norm")
    if "DataParallel" in kinds:
        state = {"output_device": None, "dim": 0} | state  # which it lacks where there was no accelerator
    for ours, theirs in _HOOKS.items():
        hooks, state[ours] = state.pop(theirs, {}), OrderedDict()
        with_kwargs, always = (state.pop(f"{theirs}_{it}", ()) for it in ("with_kwargs", "always_called"))
        for key, hook in dict.items(hooks):
            if isinstance(hook, WeightNorm):  # only the weight tells how many axes the others are
                rank = state["_parameters"][f"{hook.name}_v"].ndim
                hook = WeightNorm(hook.name, sorted({*range(rank)} - {axis % rank for axis in hook.axes}))
            if hook is not None:
                add_hook(state[ours], hook, False, key in with_kwargs, key in always)
    if state.pop("_state_dict_pre_hooks", None):
        raise UnsupportedError(f"a {name} with a pre-hook on its state_dict")
    state.pop("_is_full_backward_hook", None)
    return {"_non_persistent_buffers_set": set()} | state


def _weight_norm(name: str = "", dim: int = -1, state: Any = None) -> WeightNorm:
    """For now it has the axis that is kept, where it will have the others."""
    return _weight_norm(**state) if state else WeightNorm(name, [dim] * (dim != -1))


def _spectral_norm(
    name: str = "", n_power_iterations: int = 1, dim: int = 0, eps: float = 0, state: Any = None
) -> _SpectralNorm:
    return _spectral_norm(**state) if state else _SpectralNorm(name, n_power_iterations, eps, dim)


def _unwrapped(hook: Any = None, module: Any = None, state: Any = None) -> Any:
    if state and state["hook"] is not None and not state["with_module"]:
        raise UnsupportedError("a pre-hook on load_state_dict that does not take its module")
    return state["hook"] if state else hook


HOOK_FUNCTIONS = {
    _WEIGHT_NORM: _weight_norm,
    _SPECTRAL: _spectral_norm,
    _WRAPPED: _unwrapped,
    # These two only tell torch's older state dicts from its newer ones.
    f"{_SPECTRAL}StateDictHook": lambda state: None,
    f"{_SPECTRAL}LoadStateDictPreHook": lambda state: None,
}
