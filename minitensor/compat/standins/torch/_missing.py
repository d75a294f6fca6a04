"""What is said of a name of torch's, torch_npu's or APEX's that the stand-ins lack."""

import sys

from minitensor._common.missing import MissingNames
from minitensor._errors import UpstreamWarning, warn
from minitensor.compat._standins import NAMES

_MISSING = MissingNames(
    "minitensor's stand-in does not have {}. docs/dialects.md lists what it covers.",
    {name: name for name in NAMES},
    # Scripts import these at the top, for an option that is seldom chosen.
    ("apex.fp16_utils", "torch.hub", "torch.onnx", "torch.utils.model_zoo", "torch_npu.profiler"),
)
sys.meta_path.append(_MISSING)

explain, getattr_of = _MISSING.explain, _MISSING.getattr_of


def torch_refuses(problem: str) -> None:
    """Warn of a call that has a sound result here, but that torch does not take."""
    warn(f"{problem}. It works here, but torch raises an error.", UpstreamWarning)


def lacks(what: str) -> NotImplementedError:
    """The error to raise for an option that is not covered: `raise lacks("torch.sort(out=...)")`."""
    return NotImplementedError(explain(what))
