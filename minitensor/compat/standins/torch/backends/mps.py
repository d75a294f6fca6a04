"""Apple's GPUs, which scripts ask about while choosing a device."""


def is_available() -> bool:
    """False: no profile is one."""
    return False


is_built = is_available
