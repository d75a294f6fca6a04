"""The `reduction` of a loss, in its other spellings. Libraries' own losses call these."""

from minitensor._errors import one_of

from .functional._losses import chosen

_NAMES = "none", "mean", "sum"


def get_enum(reduction: str) -> int:
    """The number by which torch's primitives know it."""
    return _NAMES.index(one_of("get_enum", "reduction", reduction, _NAMES))


def legacy_get_string(size_average: bool | None, reduce: bool | None, emit_warning: bool = True) -> str:
    """What the two older arguments mean, with a warning if either is given. `emit_warning` has no effect."""
    return chosen(size_average, reduce, "mean")
