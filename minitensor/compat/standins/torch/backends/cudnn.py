"""cuDNN's switches, which have no effect."""

from .._device import is_installed as _has

enabled, benchmark, deterministic, allow_tf32 = True, False, False, True


def is_available() -> bool:
    """Whether there is a simulated GPU."""
    return _has("gpu")


def version() -> None:
    """None: no cuDNN is loaded."""
