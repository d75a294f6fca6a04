"""Parameter groups, state and checkpoints in torch's layout, beneath `torch.optim` and the fused family."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from minitensor._common.conversion import to_array
from minitensor._errors import listed, warn
from minitensor.core.graph import is_leaf
from minitensor.core.mode import enable_grad
from minitensor.core.mutation import clear_grad
from minitensor.core.observers import notify, observers
from minitensor.ops.typing import Tensor

Group = dict[str, Any]
State = dict[str, Any]
Params = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]
Closure = Callable[[], Any] | None


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"  # a copy is the same object


required: Any = _Required()  # the default of an option that each group must then set


class GroupedOptimizer:
    """What an optimizer holds, without any update rule.

    Attributes:
        defaults: The options of a group that does not set its own.
        param_groups: A dict for each group, of its "params" and its options. Each step reads them afresh.
        state: A dict for each parameter, such as its moments.
    """

    _stepping = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if callable(step := vars(cls).get("step")):  # a user's own rule, too
            cls.step = _observed(step)  # type: ignore[method-assign]

    def __init__(self, params: Params, defaults: Group) -> None:
        notify("on_optimizer")
        if isinstance(params, Tensor | dict):
            raise TypeError(
                "params argument given to the optimizer should be an iterable of Tensors or dicts, "
                f"such as model.parameters(), but got {type(params).__name__}"
            )
        self.defaults = defaults
        self.state: dict[Any, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        entries: list[Any] = list(params)
        if not entries:
            raise ValueError("optimizer got an empty parameter list")
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Optimize more parameters, given as a dict of "params" and any options that differ for them."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, but got {type(param_group).__name__}")
        members = _members(param_group["params"], bool(self.defaults.get("differentiable")))
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise ValueError(
                    f"parameter group didn't specify a value of required optimization parameter {name}"
                )
        distinct = set(members["params"])
        if not distinct.isdisjoint(self._all_params()):
            raise ValueError("some parameters appear in more than one parameter group")
        if len(distinct) < len(members["params"]):
            warn("optimizer contains a parameter group with duplicate parameters")
        param_group.update(members)  # the user's own dict, so that changing it later takes effect
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def _all_params(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or fill them with zeros."""
        for parameter in self._all_params():
            clear_grad(parameter, not set_to_none)

    def step(self, closure: Closure = None) -> Any:
        """Update the parameters. A closure is called first, to find the gradients; return its result."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def _take_step(self, step: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Tell observers of a step before it changes anything, but after its closure has run."""
        if not observers:
            return step(self, *args, **kwargs)
        announce = functools.cache(functools.partial(notify, "on_step", self))  # once
        closure: Any = args[0] if args else kwargs.get("closure")

        def closure_then_announce() -> Any:
            loss = closure()
            announce()
            return loss

        if not callable(closure):
            announce()
        elif args:
            args = closure_then_announce, *args[1:]
        else:
            kwargs["closure"] = closure_then_announce
        result = step(self, *args, **kwargs)
        announce()
        if getattr(self, "found_inf", False):  # a scaler has told a fused step to do nothing
            return result
        for parameter in self._all_params():
            if parameter._grad is not None:
                notify("on_update", self, parameter)
        self._report_averted()
        return result

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with each parameter as its position. The tensors are not copies."""
        positions = {parameter: i for i, parameter in reversed([*enumerate(self._all_params())])}
        return {
            "state": {positions.get(key, key): state for key, state in self.state.items()},
            "param_groups": [
                {name: value for name, value in group.items() if name != "params"}
                | {"params": [positions[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of what `state_dict` returned, options included. On an error, nothing changes."""
        self.__setstate__(self._read_state_dict(state_dict))

    def _read_state_dict(self, state_dict: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state_dict).__name__}")
        if missing := [key for key in ("param_groups", "state") if key not in state_dict]:
            raise KeyError(f"load_state_dict: there is no {missing[0]!r}; pass an optimizer's state_dict()")
        if len(state_dict["param_groups"]) != len(self.param_groups):
            raise ValueError("loaded state dict has a different number of parameter groups")
        groups, saved_states = [], dict(state_dict["state"])
        state: dict[Any, Any] = defaultdict(dict)
        for own, saved in zip(self.param_groups, state_dict["param_groups"], strict=True):
            if len(saved["params"]) != len(own["params"]):
                raise ValueError(
                    "loaded state dict contains a parameter group that doesn't match the size of "
                    f"optimizer's group: {len(saved['params'])} parameters against {len(own['params'])}"
                )
            self._check_loaded_group(saved)
            kept = {name: own[name] for name in (*self.defaults, "param_names") if name in own}
            groups.append(kept | copy.deepcopy(saved) | {"params": own["params"]})
            for parameter, position in zip(own["params"], saved["params"], strict=True):
                if position in saved_states:
                    state[parameter] = _copy_for(parameter, saved_states.pop(position))
                    self._check_loaded_state(parameter, state[parameter], groups[-1])
        state.update(copy.deepcopy(saved_states))  # what a subclass keeps under keys of its own
        self._warn_of_missing_state(state)
        return {"state": state, "param_groups": groups}

    def _warn_of_missing_state(self, loaded: dict[Any, Any]) -> None:
        """As in torch, the loaded state replaces all there is. A step would fill each gap with zeros."""
        parameters = self._all_params()
        own, new = (
            {key for key, value in each.items() if not _is_empty(value)} for each in (self.state, loaded)
        )
        expected = own or {p for p in parameters if p._requires_grad and new}
        if gaps := [i for i, p in enumerate(parameters) if p in expected and p not in new]:
            warn(
                f"load_state_dict: there is no state for the parameters at positions {listed(gaps)}, so "
                + ("what they had is dropped" if own else "they start afresh")
            )

    def _check_loaded_group(self, saved: Group) -> None:
        """A subclass that knows which options it needs raises here."""

    def _check_loaded_state(self, parameter: Tensor, state: State, group: Group) -> None:
        """A subclass that knows what its state looks like raises here."""

    def __getstate__(self) -> dict[str, Any]:
        """Without methods patched onto the instance, which would go on driving the original."""
        return {name: value for name, value in vars(self).items() if not _is_patch(self, name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _report_averted(self) -> None:
        """Tell observers if the step just taken would have given inf or NaN upstream."""

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for index, group in enumerate(self.param_groups):
            lines += [""] * bool(index) + [f"Parameter Group {index}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _observed(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def call(self: GroupedOptimizer, *args: Any, **kwargs: Any) -> Any:
        if self._stepping:  # in `super().step()`
            return step(self, *args, **kwargs)
        self._stepping = True
        try:
            return self._take_step(step, args, kwargs)
        finally:
            vars(self).pop("_stepping", None)

    return call


@enable_grad()
def evaluate(closure: Closure) -> Any:
    """What a step's closure returns, if there is one."""
    return None if closure is None else closure()


def _is_empty(state: Any) -> bool:
    return isinstance(state, dict) and not state


def _is_patch(optimizer: GroupedOptimizer, name: str) -> bool:
    return callable(getattr(type(optimizer), name, None))


def _members(params: Any, differentiable: bool) -> Group:
    """A group's "params" as a list, and its "param_names" if they came with names."""
    if isinstance(params, set):
        raise TypeError("optimizer parameters need to be organized in ordered collections; pass a list")
    entries = [params] if isinstance(params, Tensor) else list(params)
    names = [entry[0] for entry in entries if isinstance(entry, tuple)]
    if names and len(names) < len(entries):
        raise ValueError("all optimizer params should be with/without names. Some param names are missing")
    tensors = [entry[1] for entry in entries] if names else entries
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            kind = type(tensor).__name__
            raise TypeError(f"optimizer can only optimize Tensors, but one of the params is {kind}")
        if not (differentiable or is_leaf(tensor)):
            raise ValueError("can't optimize a non-leaf Tensor; set requires_grad after moving or casting it")
    return {"params": tensors, "param_names": names} if names else {"params": tensors}


def _copy_for(parameter: Tensor, value: Any, key: Any = None) -> Any:
    """A copy of saved state, with its floats in the parameter's dtype and on its device."""
    if isinstance(value, dict):
        return {name: _copy_for(parameter, each, name) for name, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copy_for(parameter, each) for each in value)
    if not isinstance(value, Tensor | np.ndarray) or key == "step":  # a half could not count past 2048
        return copy.deepcopy(value)
    tensor = parameter._like(to_array(value))
    return parameter._like(to_array(tensor, parameter._format)) if tensor._format.is_float else tensor
