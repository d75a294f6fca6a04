"""Saying why a mixed-precision run broke. Users reach it as `amp.diagnose` and `amp.prescribe`.

Each check is an observer of the dispatcher. The tracker tells them where the run is, and the report
collects what they find.
"""

from ._diagnose import diagnose
from ._prescribe import Prescription, prescribe
from ._report import Finding, Report

__all__ = ["Finding", "Prescription", "Report", "diagnose", "prescribe"]
