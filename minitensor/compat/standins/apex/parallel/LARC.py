"""Layer-wise adaptive rates (You et al., 2017), around any optimizer."""

from typing import Any

from minitensor.core.mode import no_grad

__all__ = ["LARC"]

_PASSED_ON = "state", "param_groups", "state_dict", "load_state_dict", "zero_grad", "add_param_group"


class LARC:
    """Scales each gradient, decay included, by `trust_coefficient * |p| / (|g| + weight_decay * |p| + eps)`.

    With `clip`, that is taken as a limit on the learning rate instead.
    """

    def __init__(
        self, optimizer: Any, trust_coefficient: float = 0.02, clip: bool = True, eps: float = 1e-8
    ) -> None:
        self.optim, self.trust_coefficient, self.clip, self.eps = optimizer, trust_coefficient, clip, eps

    def __getattr__(self, name: str) -> Any:
        if name not in _PASSED_ON:
            raise AttributeError(f"'LARC' object has no attribute {name!r}")
        return getattr(self.optim, name)

    def __repr__(self) -> str:
        return repr(self.optim)

    def _adapt(self, p: Any, rate: float, decay: float) -> None:
        size, push = p.norm(), p.grad.norm()
        if size != 0 and push != 0:
            local = self.trust_coefficient * size / (push + size * decay + self.eps)
            p.grad.add_(decay * p).mul_(min(local / rate, 1) if self.clip else local)

    @no_grad()
    def step(self) -> None:
        """Scale the gradients, and step the optimizer without its own weight decay."""
        decays = [(group, group.get("weight_decay", 0)) for group in self.optim.param_groups]
        try:
            for group, decay in decays:
                group["weight_decay"] = 0
                for p in group["params"]:
                    if p.grad is not None:
                        self._adapt(p, group["lr"], decay)
            self.optim.step()
        finally:
            for group, decay in decays:
                group["weight_decay"] = decay
