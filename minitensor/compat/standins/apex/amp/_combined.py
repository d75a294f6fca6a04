"""`combine_grad`: an optimizer's gradients in flat buffers, and the methods that APEX adds to reach them."""

from typing import TYPE_CHECKING, Any

from torch import Tensor

from minitensor.core.formats import float16
from minitensor.optimizer.fused import NpuFusedOptimizerBase
from minitensor.optimizer.fused.buffers import FlatGradients, clip_flat, same_objects

from . import _amp_state
from ._levels import Properties

if TYPE_CHECKING:
    from ._stash import Stash

_METHODS = (
    "get_optimizer_combined_grads",
    "get_optimizer_combined_params",
    "get_model_combined_grads",
    "get_model_combined_params",
    "clip_optimizer_grad_norm_fused",
    "clip_model_grad_norm_fused",
)


def is_fused(optimizer: Any) -> bool:
    """Whether the optimizer keeps flat buffers of its own."""
    return isinstance(optimizer, NpuFusedOptimizerBase)


class Combined:
    """Up to three buffers of gradients: the masters', the float32 parameters' and the float16 parameters'.

    A fused optimizer holds the first two itself. Upstream's buffers have padding; these have none.
    """

    def __init__(self, stash: "Stash", properties: Properties) -> None:
        self._stash, self._optimizer = stash, stash.optimizer
        self._fused = is_fused(self._optimizer)
        self.enabled = self._fused or bool(properties.combine_grad)
        self._flats: dict[str, FlatGradients] = {}
        if self._fused:
            self._optimizer._slot_of = self._slot_of
        for name in _METHODS:
            setattr(self._optimizer, name, getattr(self, name))

    def _slot_of(self, parameter: Tensor) -> int:
        """A fused optimizer's buffer for a parameter, on any device. Masters have one to themselves."""
        if self._stash.keeps_masters:
            return 0 if parameter in self._stash.halves else 1
        return NpuFusedOptimizerBase._slot_of(self._optimizer, parameter)

    def _updated(self) -> list[Tensor]:
        return list(dict.fromkeys(p for group in self._optimizer.param_groups for p in group["params"]))

    def refit(self) -> None:
        """Bring every gradient into its buffer, those that came late or were replaced included."""
        if not self.enabled:
            return
        halves = self._stash.halves
        self._refit("float16", [half for half in halves.values() if half._format is float16])
        if self._fused:
            self._optimizer._maybe_init_combined_params_and_grads()
        else:
            self._refit("masters", list(halves))
            self._refit("float32", [p for p in self._updated() if p not in halves])

    def _refit(self, name: str, parameters: list[Tensor]) -> None:
        flat = self._flats.get(name)
        before = set(flat.parameters if flat else ())
        members = [p for p in parameters if p._grad is not None or p in before]
        if flat and same_objects(flat.parameters, members):
            flat.attach()
        elif members:
            self._flats[name] = FlatGradients(members)

    def _flat(self, name: str) -> Any:
        return self._flats[name].tensor if name in self._flats else None

    def _shown(self, buffers: list[Any]) -> list[Any]:
        if all(each is None for each in buffers):
            _amp_state.maybe_print(
                "Nothing is combined yet. That takes combine_grad=True or a fused optimizer (for parameters, "
                "only the latter), and happens when the first scale_loss ends."
            )
            return []
        return list(buffers) if self._stash.keeps_masters else buffers[:1]

    def get_optimizer_combined_grads(self) -> list[Any]:
        """`[float32]`, or with master weights `[masters, float32]`."""
        if self._stash.aside is None:
            self.refit()
        if self._fused:
            return self._shown(self._optimizer.grads_all_group_combined)
        names = ("masters", "float32") if self._stash.keeps_masters else ("float32",)
        return self._shown([self._flat(name) for name in names])

    def get_model_combined_grads(self) -> list[Any]:
        """`[float32]`, or with master weights `[float16, float32]`. The float16 ones are still scaled."""
        grads = self.get_optimizer_combined_grads()
        return [self._flat("float16"), grads[1]] if len(grads) == 2 else grads

    def get_optimizer_combined_params(self) -> list[Any]:
        """A fused optimizer's `[float32]`, or with master weights `[masters, float32]`."""
        return self._shown(self._optimizer.params_all_group_combined if self._fused else [])

    def get_model_combined_params(self) -> list[Any]:
        """A fused optimizer's `[float32]`, or with master weights `[None, float32]`."""
        params = self.get_optimizer_combined_params()
        return [None, params[1]] if len(params) == 2 else params

    def clip_optimizer_grad_norm_fused(self, max_norm: float, norm_type: float = 2) -> Any:
        """Scale the unscaled gradients to a joint norm of at most `max_norm`. Return the norm before."""
        grads = self.get_optimizer_combined_grads() or [p._grad for p in self._updated()]
        if not (grads := [each for each in grads if each is not None]):
            raise ValueError(
                "clip_optimizer_grad_norm_fused: no parameter has a gradient; call backward() first"
            )
        return clip_flat(grads, max_norm, norm_type)

    def clip_model_grad_norm_fused(self, max_norm: float, norm_type: float = 2) -> Any:
        """The same, where there are no master weights."""
        if self._stash.keeps_masters:
            raise RuntimeError(
                "clip_model_grad_norm_fused is only for O1; use clip_optimizer_grad_norm_fused"
            )
        return self.clip_optimizer_grad_norm_fused(max_norm, norm_type)
