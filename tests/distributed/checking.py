"""Many checks in one launch, which is slow. Each rank writes its outcomes to a folder for `test_ranks.py`."""

import contextlib
import functools
import json
import traceback
import warnings
from pathlib import Path

import pytest

from minitensor import UpstreamWarning, _world

CHECKS = {}


def check(*cases):
    def register(function):
        for case in cases or [()]:
            CHECKS["-".join([function.__name__, *case])] = functools.partial(function, *case)

    return register


def same_bits_everywhere(tensors):
    first, *others = _world.gathered([tensor._array.tobytes() for tensor in tensors])
    return all(other == first for other in others)


def run(folder, *names):
    warnings.simplefilter("error", UpstreamWarning)
    outcomes = {}
    for name in names or CHECKS:
        try:
            CHECKS[name]()
            outcomes[name] = "passed"
        except (Exception, pytest.fail.Exception):
            outcomes[name] = traceback.format_exc()
        while True:  # a rank that failed is early, so its calls fail the others until they are here too
            with contextlib.suppress(RuntimeError):
                _world.gathered(None, f"the end of {name}")
                break
    Path(folder, f"{_world.rank()}.json").write_text(json.dumps(outcomes))
