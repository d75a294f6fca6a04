"""Small programs that lean on the corners of Paddle's API, and on the private names that trainers use.

Each takes a `Kit`, which holds the real Paddle or minitensor, and returns plain data.
"""

import inspect

from . import amp, optimizers
from .kit import Kit

CORNERS = {
    name: function
    for module in (optimizers, amp)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and not name.startswith("_")
}


def outcome(paddle, name):
    """What a corner returns, or the kind of error that it raises."""
    with paddle.utils.unique_name.guard():
        try:
            return _plain(CORNERS[name](Kit(paddle)))
        except Exception as error:
            return f"raises {type(error).__name__}"


def _plain(value):
    if hasattr(value, "stop_gradient"):
        value = value.astype("float64").numpy().ravel()[0].item()
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return round(value, 4) if abs(value) < 1e30 else str(value)
    return value if isinstance(value, int | str | None) else str(value)
