"""Making an op overflow on purpose."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from minitensor import _world
from minitensor._errors import one_of
from minitensor.core.mode import current_mode
from minitensor.core.op import Op
from minitensor.core.rounding import Array
from minitensor.device import block
from minitensor.doctor.tracker import Site, Tracker

from ._arguments import check_count


class _Fault(Tracker):
    def __init__(self, steps: set[int] | None, op: str | None, layer: Any, phase: str) -> None:
        super().__init__()
        self._steps, self._op, self._layer, self._phase = steps, op, layer, phase
        self.hits: list[Site] = []
        self.seen: dict[str, dict[Any, None]] = {"ops": {}, "layers": {}}

    def _in_layer(self, site: Site) -> bool:
        names = [self._layer]
        if not isinstance(self._layer, str):
            names = [
                each.get(id(self._layer))
                for model, each in self.models.items()
                if type(model).__name__ == site.model
            ]
        return site.layer is not None and any(
            name in ("", site.layer) or site.layer.startswith(f"{name}.")
            for name in names
            if name is not None
        )

    def alter(self, op: Op, results: list[Array]) -> list[Array]:
        self._resume()
        mode, done = current_mode(), [hit.step for hit in self.hits]
        due = not done if self._steps is None else self.step in self._steps and self.step not in done
        if not due or mode.derivative_of or not results[0].size or results[0].dtype.kind in "biu":
            return results
        site = self.site(op)
        if site.phase != self._phase:
            return results
        self.seen["ops"][site.op] = self.seen["layers"][site.layer] = None
        if self._op not in (None, site.op, getattr(mode.node, "op", op).label):
            return results
        if self._op is None and site.op == "cast" and site.phase == "forward":
            return results  # it would spoil an input or a weight's copy, not a layer's work
        if self._layer is not None and not self._in_layer(site):
            return results
        self.hits.append(site)
        return [np.full_like(each, np.inf) for each in results]


@block
def inject_overflow(
    step: int | Collection[int] | None = None,
    *,
    op: str | None = None,
    layer: Any = None,
    phase: str = "backward",
    rank: int | None = None,
) -> Iterator[None]:
    """Make an op overflow inside a `with` block, to test how a training loop copes.

    The first op that matches gives inf, or the largest number on a saturating chip, and sets an NPU's float
    status. If nothing matched, the end of the block raises AssertionError, so a test cannot pass by missing.

    Args:
        step: The iteration or iterations, counted from 0 at the start of the block. One ends when the
            optimizers have stepped or been skipped, and any scaler has updated. By default, just once.
        op: An op's name, such as "matmul_v2", or that of its function. Data movement cannot overflow.
            By default it is any op but a forward "cast".
        layer: A layer, or its name in the outermost layer's `named_sublayers`. Its sublayers count.
        phase: "backward" for the op's gradient, or "forward" for its result.
        rank: Under MPI, the only rank to inject on.

    Each step takes 0.25 off the weight, but the scaler skips step 1:

    >>> from minitensor import testing
    >>> weight = nn.Parameter(paddle.ones([1]))
    >>> optimizer = paddle.optimizer.SGD(0.25, [weight])
    >>> scaler = paddle.amp.GradScaler(use_dynamic_loss_scaling=False)
    >>> with testing.inject_overflow(step=1):
    ...     for _ in range(3):
    ...         scaler.scale(weight.sum()).backward()
    ...         scaler.step(optimizer)
    ...         scaler.update()
    ...         optimizer.clear_grad()
    ...         print(weight.item())
    0.75
    0.75
    0.5
    """
    one_of("inject_overflow", "phase", phase, ("backward", "forward"))
    one_of("inject_overflow", "rank", rank, (None, *range(_world.size())))
    if not isinstance(op, str | None):
        raise TypeError(f"inject_overflow: op must be a name, such as 'matmul_v2', got {op!r:.80}")
    if not (isinstance(layer, str | None) or hasattr(layer, "named_modules")):
        raise TypeError(f"inject_overflow: layer must be a layer or its name, such as '0', got {layer!r:.80}")
    listed = step if isinstance(step, Collection) and not isinstance(step, str) else [step]
    steps = None if step is None else {check_count("inject_overflow", "step", each, 0) for each in listed}
    if rank not in (None, _world.rank()):
        yield
        return
    with _Fault(steps, op, layer, phase) as fault:
        yield
    missed = sorted((steps or set()) - {hit.step for hit in fault.hits})
    if missed or (steps is None and not fault.hits):
        seen = "; ".join(
            f"{kind}: {', '.join(map(repr, names))}" for kind, names in fault.seen.items() if names
        )
        when = f" at step {missed[0]}" if missed else ""
        raise AssertionError(
            f"inject_overflow: nothing matched op={op!r}, layer={layer!r} in the {phase} pass{when}. "
            f"The block reached step {fault.step}, and offered {seen or 'no arithmetic there'}."
        )
