"""Each program of `oracle.corners`, in a process of its own: many leave Paddle's global state changed."""

import multiprocessing
import sys

from oracle.corners import CORNERS, outcome


def _row(name):
    return {"corner": name, "outcome": outcome(sys.modules["paddle"], name), "source": "observed"}


def rows(paddle):
    for name in CORNERS:  # a pool would fork later workers from a thread, where Paddle is in static mode
        with multiprocessing.get_context("fork").Pool(1) as pool:
            yield pool.apply(_row, [name])
