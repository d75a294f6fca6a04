"""Apple's GPUs, which scripts ask about while choosing a device."""

from .._missing import getattr_of


def is_available() -> bool:
    """False: no profile is one."""
    return False


is_built = is_available

__getattr__ = getattr_of(__name__)
