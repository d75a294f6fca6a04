"""A second name for a layer's attribute."""

from typing import Any


def alias(attribute: str) -> Any:
    """A property that reads and sets `attribute`."""
    return property(
        lambda layer: getattr(layer, attribute),
        lambda layer, value: setattr(layer, attribute, value),
        doc=f"Another name for `{attribute}`.",
    )
