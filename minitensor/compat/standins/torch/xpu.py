"""A type of device that scripts ask about as they choose one, and that no profile has."""


def is_available() -> bool:
    """False."""
    return False
