"""Lesson 6. How do you find an overflow on a chip that never gives inf? Both chips are simulated.

The training is that of ../values_only_check.py, whose scale is contrived to grow fast.
"""

import sys
from pathlib import Path

import numpy as np

import minitensor as paddle
from course import command_line, figure, heading
from minitensor.device import clear_float_status, get_float_status, simulate

sys.path.append(str(Path(__file__).resolve().parents[1]))
import values_only_check

PLOT = command_line(__doc__)
CHIPS = "ascend910b", "ascend910a"

heading("The same arithmetic on two chips, with x = 60000 in float16")
expressions = {
    "x + 5504": lambda x: x + 5504,
    "x * 2": lambda x: x * 2,
    "x * 2 / 4": lambda x: x * 2 / 4,
    "x * 3 - x * 2": lambda x: x * 3 - x * 2,
    "sqrt(-x)": lambda x: paddle.sqrt(-x),
}
results = {}
line = "{:<16}{:>12}{:>7}{:>14}{:>7}".format
print(line("", CHIPS[0], "flag", CHIPS[1], "flag"))
for text, expression in expressions.items():
    results[text] = []
    for chip in CHIPS:
        with simulate(chip):
            value = expression(paddle.to_tensor(60000, "float16")).item()
            results[text] += [f"{value:g}", "up" if get_float_status() else "down"]
    print(line(text, *results[text]))

heading("The flag is sticky")
with simulate("ascend910a"):
    x = paddle.to_tensor(60000, "float16")
    flags = {"at first": get_float_status()}
    saturated = x * 2
    flags["after an overflow"] = get_float_status()
    x / 2
    flags["after a healthy op"] = get_float_status()
    clear_float_status()
    flags["after clearing it"] = get_float_status()
    saturated / 2
    flags["after using the saturated value"] = get_float_status()
for moment, raised in flags.items():
    print(f"{moment:<33}{'up' if raised else 'down'}")

heading(f"{values_only_check.STEPS} steps with each scaler")
runs = values_only_check.compare()

if PLOT:
    with figure(PLOT, panels=2) as panels:
        for axes, chip in zip(panels, CHIPS, strict=True):
            for scaler, width in ("ValuesOnlyScaler", 3), ("GradScaler", 1):
                axes.plot(np.log2(runs[chip, scaler].scales), label=scaler, linewidth=width)
            axes.set(title=chip, xlabel="step", ylabel="log2 of the loss scale", ylim=(10, 80))
            axes.legend(loc="upper left")
