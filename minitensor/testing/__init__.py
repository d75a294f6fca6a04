"""Unit-testing mixed precision: faults to inject, and assertions that say why they failed."""

from ._assertions import assert_close, assert_deterministic, assert_no_overflow
from ._faults import inject_overflow
from ._isolation import isolated
from ._resuming import assert_resumes

__all__ = [
    "assert_close", "assert_deterministic", "assert_no_overflow", "assert_resumes", "inject_overflow",
    "isolated",
]  # fmt: skip
