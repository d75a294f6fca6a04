"""The base of the fused optimizers: it keeps parameters and gradients in flat buffers."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from minitensor._errors import warn
from minitensor.core.formats import float16, float32
from minitensor.core.mode import no_grad
from minitensor.core.mutation import clear_grad
from minitensor.ops.arguments import check_tensor, number
from minitensor.ops.typing import Tensor

from ..groups import Closure, Group, GroupedOptimizer, Params, evaluate
from ..lr import LRScheduler
from ..lr._scheduler import load_schedule
from .buffers import FlatGradients, check_one_device, clip_flat, combine, same_objects
from .buffers import get_part_combined_tensor as part

Pairs = list[tuple[Tensor, Tensor]]


class NpuFusedOptimizerBase(GroupedOptimizer):
    """The base of the fused optimizers, which update a whole group of parameters in one pass.

    It makes parameters and gradients views of flat buffers. There are two slots, `[float32, float16]`, and
    no master weights. A parameter moves in once it has a gradient. From then on it is updated at every step,
    with zeros for a gradient that is missing.

    In each optimizer's equations, `p` is a parameter and `g` its gradient. State such as a running mean
    starts at 0 unless they say otherwise.

    Args:
        params: Tensors, or groups: dicts with "params" and any options that differ for them. As in torch,
            a group's "lr" replaces the optimizer's.
        default: The options of a group that does not set its own. Each built-in optimizer fills it from its
            own arguments. "lr" is a float, or a schedule from `optimizer.lr`.

    A subclass defines `_maybe_init_combined_states` and `_group_step`. They use these, by `[group][slot]`:

    Attributes:
        params_lists_indexed_by_group: The parameters, as lists.
        combined_params_indexed_by_group: Their part of the buffer, or None if there are none.
        combined_grads_indexed_by_group: The same for their gradients.
        combined_param_states_indexed_by_group: Whatever the first hook puts there.

    >>> a, b = nn.Parameter(paddle.ones([2])), nn.Parameter(paddle.ones([1]))
    >>> optimizer = paddle.optimizer.NpuFusedSGD([{"params": [a]}, {"params": [b], "lr": 0.25}], lr=0.5)
    >>> (a.sum() + b).backward()
    >>> optimizer.step()
    >>> in_float32, in_float16 = optimizer.get_combined_params()
    >>> in_float32.tolist(), in_float16
    ([0.5, 0.5, 0.75], None)
    """

    is_fused_optimizer = True

    def __init__(self, params: Params, default: Group) -> None:
        self._lr_schedule = default["lr"] if isinstance(default.get("lr"), LRScheduler) else None
        self._scheduled_groups: list[int] = []  # the groups that follow it
        self._forget_buffers()
        super().__init__(params, default)

    def _forget_buffers(self) -> None:
        self.params_lists_indexed_by_group: list[list[list[Tensor]]] = []
        self.combined_params_indexed_by_group: Any = None
        self.combined_grads_indexed_by_group: Any = None
        self.combined_param_states_indexed_by_group: Any = None
        self.params_all_group_combined: list[Any] = [None, None]
        self.grads_all_group_combined: list[Any] = [None, None]
        self.is_params_grads_combined = self.is_states_combined = False
        self._flat_grads: list[FlatGradients] = []

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.is_params_grads_combined = False  # a copy's tensors are no views, and loaded state is not yet

    # ---- The two hooks

    def _maybe_init_combined_states(self) -> None:
        """Fill `combined_param_states_indexed_by_group`, and set `is_states_combined`.

        It is called again whenever the buffers are rebuilt, so it should start from what `state` holds.
        """
        raise NotImplementedError(f"{type(self).__name__} must define _maybe_init_combined_states()")

    def _group_step(self, group_index: int) -> None:
        """Update one group's flat parameters in place."""
        raise NotImplementedError(f"{type(self).__name__} must define _group_step(group_index)")

    # ---- Combining

    def _maybe_init_combined_params_and_grads(self) -> None:
        """Make the buffers hold every parameter that has had a gradient, and what that is now."""
        self._refit_buffers()
        for flat in self._flat_grads:
            flat.attach()

    def _refit_buffers(self) -> None:
        if not (self.is_params_grads_combined and self._buffers_still_fit()):
            self._rebuild_buffers()

    def _buffers_still_fit(self) -> bool:
        listed, arrays, left_out = self._combined_from
        return (
            len(listed) == len(self.param_groups)
            and all(map(same_objects, listed, (group["params"] for group in self.param_groups)))
            and same_objects(arrays, [p._array for flat in self._flat_grads for p in flat.parameters])
            and all(parameter._grad is None for parameter in left_out)
        )

    def _slot_of(self, parameter: Tensor) -> int:
        if parameter._format not in (float32, float16):
            raise TypeError(
                "Fused optimizer's parameters must be either float32 or float16, "
                f"but received {parameter._format.name}"
            )
        return int(parameter._format is float16)

    def _rebuild_buffers(self) -> None:
        before = {parameter for flat in self._flat_grads for parameter in flat.parameters}
        lists: list[list[list[Tensor]]] = [[[], []] for _ in self.param_groups]
        left_out = []
        for slots, group in zip(lists, self.param_groups, strict=True):
            for parameter in dict.fromkeys(group["params"]):
                if parameter._grad is None and parameter not in before:
                    left_out.append(parameter)
                else:
                    slots[self._slot_of(parameter)].append(parameter)
        members = [[parameter for slots in lists for parameter in slots[slot]] for slot in (0, 1)]
        check_one_device(members[0] + members[1])
        flat_grads = [FlatGradients(each) if each else None for each in members]

        self._forget_buffers()
        self.params_lists_indexed_by_group = lists
        self.params_all_group_combined = [combine(each) if each else None for each in members]
        self.grads_all_group_combined = [flat.tensor if flat else None for flat in flat_grads]
        self.combined_params_indexed_by_group = list(self._by_group(self.params_all_group_combined))
        self.combined_grads_indexed_by_group = list(self._by_group(self.grads_all_group_combined))
        self._flat_grads = [flat for flat in flat_grads if flat]
        self.is_params_grads_combined = bool(self._flat_grads)
        listed = [list(group["params"]) for group in self.param_groups]
        self._combined_from = listed, [parameter._array for each in members for parameter in each], left_out

    def _by_group(self, buffers: list[Tensor | None]) -> Iterator[list[Tensor | None]]:
        starts = [0, 0]
        for slots in self.params_lists_indexed_by_group:
            sizes = [sum(parameter._array.size for parameter in each) for each in slots]
            yield list(map(part, buffers, starts, sizes))
            starts = [start + size for start, size in zip(starts, sizes, strict=True)]

    def get_combined_params(self) -> list[Any]:
        """The flat parameters of each slot, or None for one that is empty or not combined yet."""
        return self.params_all_group_combined

    def get_combined_grads(self) -> list[Any]:
        """The flat gradients of each slot, or None for one that is empty or not combined yet."""
        if self.is_params_grads_combined:
            self._maybe_init_combined_params_and_grads()
        return self.grads_all_group_combined

    # ---- Stepping

    def step(self, closure: Closure = None) -> Any:
        """Update each group. A closure is called first, to find the gradients; return its result."""
        loss = evaluate(closure)
        self._follow_schedule()
        with no_grad():
            self._maybe_init_combined_params_and_grads()
            self._step_all_groups()
        return loss

    def _step_all_groups(self) -> None:
        if not self.is_states_combined:
            self._maybe_init_combined_states()
        for index in range(len(self.params_lists_indexed_by_group)):
            self._group_step(index)

    def zero_grad(self, set_to_none: bool = False) -> None:
        """Fill the flat gradients with zeros."""
        if set_to_none:
            raise ValueError("set_to_none is not supported in fused optimizers")
        self._refit_buffers()
        for flat in self._flat_grads:
            flat.zero()

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> Any:
        """Scale the gradients in place to a joint norm of at most `max_norm`. Return the norm before.

        Args:
            norm_type: The p of the p-norm. `float("inf")` goes by the largest absolute value.

        >>> p = nn.Parameter(paddle.zeros([2]))
        >>> p.grad = paddle.to_tensor([3.0, 4.0])
        >>> paddle.optimizer.NpuFusedSGD([p], lr=1.0).clip_grad_norm_fused_(2.5).item()
        5.0
        >>> [round(x, 4) for x in p.grad.tolist()]
        [1.5, 2.0]
        """
        self._maybe_init_combined_params_and_grads()
        if not self._flat_grads:
            raise ValueError("clip_grad_norm_fused_: no parameter has a gradient; call backward() first")
        return clip_flat([flat.tensor for flat in self._flat_grads], max_norm, norm_type)

    # ---- What Paddle's training loops and scaler call

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Fill the gradients with zeros, or drop them, which costs the next step a copy of each."""
        if set_to_zero:
            return self.zero_grad()
        for parameter in self._all_params():
            clear_grad(parameter, set_to_zero=False)

    clear_gradients = clear_grad

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Collection[Tensor] | None = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], Pairs]:
        """`step`, as Paddle's optimizers spell it. `parameters`, if given, must leave none out."""
        check_tensor("minimize: loss", loss)
        if parameters and not set(parameters).issuperset(parameter for parameter, _ in self._skip()):
            raise ValueError("minimize: a fused optimizer updates all its parameters; leave out parameters=")
        self.step()
        return [], self._skip()

    def _skip(self) -> Pairs:
        """A step that the scaler refused changes nothing. Return each parameter with its gradient."""
        return [(p, p._grad) for p in dict.fromkeys(self._all_params()) if p._grad is not None]

    def add_param_group(self, param_group: Group) -> None:
        """Optimize more parameters, given as a dict of "params" and any options that differ for them."""
        super().add_param_group(param_group)
        if "learning_rate" in param_group and "learning_rate" not in self.defaults:
            warn(f"{type(self).__name__}: a group's 'learning_rate' has no effect; give its rate as 'lr'")
        if self._lr_schedule is not None and param_group["lr"] is self._lr_schedule:
            self._scheduled_groups.append(len(self.param_groups) - 1)
            self._follow_schedule()

    def _follow_schedule(self) -> None:
        if self._lr_schedule is not None:
            for index in self._scheduled_groups:
                self.param_groups[index]["lr"] = self._lr_schedule()

    def get_lr(self) -> float:
        """The learning rate of the first group's next step."""
        self._follow_schedule()
        return float(number(self.param_groups[0]["lr"]))

    def set_lr(self, value: float) -> None:
        """Give every group this learning rate, unless it is a schedule."""
        if self._lr_schedule is not None:
            raise RuntimeError("set_lr: the learning rate is an LRScheduler; use set_lr_scheduler")
        rate = float(number(value))
        for options in self.defaults, *self.param_groups:
            options["lr"] = rate

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Have every group follow a schedule from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: expected an LRScheduler, got {scheduler!r}")
        self._lr_schedule = self.defaults["lr"] = scheduler
        self._scheduled_groups = list(range(len(self.param_groups)))

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, in torch's layout, and any schedule. The tensors are not copies."""
        schedule = {} if self._lr_schedule is None else {"LR_Scheduler": self._lr_schedule.state_dict()}
        return super().state_dict() | schedule

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of what `state_dict` returned, options included. On an error, nothing changes."""
        loaded = self._read_state_dict(state_dict)
        load_schedule(self._lr_schedule, state_dict.get("LR_Scheduler"))
        self.__setstate__(loaded)

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Paddle's name for `load_state_dict`."""
        self.load_state_dict(state_dict)
