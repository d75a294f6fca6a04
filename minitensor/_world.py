"""This process's place among those that train together."""


def rank() -> int:
    """The number of this process, from 0."""
    return 0


def size() -> int:
    """How many processes there are."""
    return 1
