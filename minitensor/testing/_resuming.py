"""Proving that a checkpoint holds all that a run needs."""

import os
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from minitensor._common.adapters import ADAPTERS, adapter_for
from minitensor._tensor.names import guard
from minitensor.device import deterministic

from ._arguments import check_count, check_functions
from ._assertions import differences, fingerprints
from ._isolation import random_states, set_random_states


def _state(run: Any) -> dict[str, Any]:
    if hasattr(run, "state_dict"):
        parts = {type(run).__name__: run}
    elif isinstance(run, list | tuple):
        parts = {f"{type(part).__name__} (item {i})": part for i, part in enumerate(run)}
    else:
        parts = dict(run if isinstance(run, Mapping) else getattr(run, "__dict__", {}))
    states = [fingerprints(part, name) for name, part in parts.items() if hasattr(part, "state_dict")]
    if not states:
        raise TypeError(f"assert_resumes: build must return the model, optimizer and so on, got {run!r:.80}")
    for adapter in ADAPTERS:
        states += [fingerprints(it, name) for name, it in adapter.unsaved_state([*parts.values()]).items()]
    return {key: value for state in states for key, value in state.items()}


def _streams() -> dict[str, Any]:
    states = random_states()
    states[adapter_for(None).package] = states.pop("paddle")
    return {f"{owner}'s random state": fingerprints(state, "") for owner, state in states.items()}


def _listed(names: list[str]) -> str:
    """The first few of each part's entries."""
    parts: dict[str, list[str]] = {}
    for name in names:
        parts.setdefault(name.partition("[")[0], []).append(name)
    return "; ".join(
        ", ".join(each[:3]) + (f" and {len(each) - 3} more" if each[3:] else "") for each in parts.values()
    )


def assert_resumes(
    build: Callable[[], Any],
    step: Callable[[Any, int], Any],
    save: Callable[[Any, str], Any],
    load: Callable[[Any, str], Any],
    *,
    steps: int = 6,
    stop_at: int = 3,
) -> None:
    """Assert that a run which is saved, built anew and loaded ends with the bits of an unbroken one.

    Both runs start from the same random state and parameter names, as two processes would, and are in
    deterministic mode. The failure names the state that the checkpoint did not bring back.

    Args:
        build: Makes the run: a dict, tuple or object that holds whatever has a `state_dict`.
        step: `step(run, i)` trains for iteration `i`.
        save: `save(run, path)` writes the checkpoint. Nothing is at `path` yet.
        load: `load(run, path)` reads it into a new run.
        steps: How many iterations a whole run has.
        stop_at: How many of them come before the checkpoint.

    This checkpoint leaves out the optimizer, and so loses its velocity:

    >>> from minitensor import testing
    >>> def build():
    ...     model = nn.Linear(1, 1)
    ...     return {"model": model, "optimizer": paddle.optimizer.Momentum(parameters=model.parameters())}
    >>> def step(run, i):
    ...     run["model"](paddle.ones([1])).backward()
    ...     run["optimizer"].step()
    ...     run["optimizer"].clear_grad()
    >>> def save(run, path):
    ...     paddle.save(run["model"].state_dict(), path)
    >>> def load(run, path):
    ...     run["model"].set_state_dict(paddle.load(path))
    >>> testing.assert_resumes(build, step, save, load)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: ... The checkpoint did not restore: optimizer['linear_0.w_0_velocity_0'], ...
    """
    __tracebackhide__ = True
    check_functions("assert_resumes", build=build, step=step, save=save, load=load)
    check_count("assert_resumes", "steps", steps, 2)
    if not 0 < check_count("assert_resumes", "stop_at", stop_at, 0) < steps:
        raise ValueError(f"assert_resumes: stop_at must be above 0 and below steps ({steps}), got {stop_at}")
    start, midway, ends = random_states(), [], []
    with tempfile.TemporaryDirectory() as folder, deterministic():
        path = os.path.join(folder, "checkpoint")
        for resuming in False, True:
            set_random_states(start)
            with guard():
                run = build()
                for i in range(0 if resuming else stop_at):
                    step(run, i)
                (load if resuming else save)(run, path)
                midway.append(_state(run) | _streams())
                for i in range(stop_at, steps):
                    step(run, i)
                ends.append(_state(run))
    if parted := differences(*ends):
        missing = differences(*midway)
        reason = (
            f"The checkpoint did not restore: {_listed(missing)}."
            if missing
            else "Every state dict was restored, so something that none holds was not."
        )
        raise AssertionError(f"The resumed run differs from the unbroken one, first in {parted[0]}. {reason}")
