"""Intel's library for CPUs, which scripts ask about."""


def is_available() -> bool:
    """False: no op here uses it."""
    return False
