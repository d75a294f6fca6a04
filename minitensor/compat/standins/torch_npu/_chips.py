"""Ascend's generations and float modes, as facts about a profile."""

from collections.abc import Mapping
from dataclasses import replace

from minitensor import device as simulated
from minitensor.device import Profile


def is_first_generation(profile: Profile) -> bool:
    """Whether it behaves as the chips before the A2, which are those without bfloat16."""
    return not profile.bfloat16


def choose_float_mode(environment: Mapping[str, str]) -> None:
    """Honour the two variables that make a chip with inf and NaN saturate instead."""
    forced = _switch(environment, "INF_NAN_MODE_FORCE_DISABLE", "0")
    enabled = _switch(environment, "INF_NAN_MODE_ENABLE", "1")
    chip, current = simulated.of_kind("npu").profile, simulated.resolve(None)
    if chip.saturates or (enabled and not forced):
        return
    if not forced:
        raise RuntimeError(
            "INF_NAN_MODE_ENABLE=0 is not enough on this chip. To run it in saturation mode, "
            "set INF_NAN_MODE_FORCE_DISABLE=1."
        )
    simulated.machine.get().installed["npu"] = replace(chip, name=f"{chip.name}-saturate", saturates=True)
    if current.profile == chip:
        simulated.set_device(current.place._label)


def _switch(environment: Mapping[str, str], name: str, default: str) -> bool:
    value = environment.get(name) or default
    if value not in ("0", "1"):
        raise RuntimeError(f"{name} should be 0 or 1, got {value!r}")
    return value == "1"
