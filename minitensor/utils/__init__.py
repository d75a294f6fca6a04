"""Utilities (`paddle.utils`)."""

from . import dlpack, download, unique_name
from ._helpers import (
    deprecated, flatten, is_sequence, map_structure, pack_sequence_as, require_version, try_import,
)  # fmt: skip

__all__ = [
    "deprecated", "dlpack", "download", "flatten", "is_sequence", "map_structure", "pack_sequence_as",
    "require_version", "try_import", "unique_name",
]  # fmt: skip
