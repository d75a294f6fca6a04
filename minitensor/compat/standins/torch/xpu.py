"""A type of device that scripts ask about as they choose one, and that no profile has."""

from ._missing import getattr_of


def is_available() -> bool:
    """False."""
    return False


__getattr__ = getattr_of(__name__)
