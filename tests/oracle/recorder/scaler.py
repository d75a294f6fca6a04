"""How the loss scale and its counters answer finite and overflowing gradients."""

from itertools import product

from oracle.scenarios import scaler_steps

SETTINGS = [
    {},
    {"init_loss_scaling": 1024.0, "incr_every_n_steps": 3},
    {"init_loss_scaling": 1024.0, "incr_every_n_steps": 2, "decr_every_n_nan_or_inf": 2},
    {"init_loss_scaling": 1000.0, "incr_every_n_steps": 1, "incr_ratio": 1.1, "decr_ratio": 0.3},
    {"init_loss_scaling": 128.0, "use_dynamic_loss_scaling": False},
]
SCRIPTS = ["..........", "iii.......", "..i...n....i", "i.i.ii..nni."]
CASES = [  # class, arguments, one script per optimizer
    *(("GradScaler", kwargs, [script]) for kwargs, script in product(SETTINGS, SCRIPTS)),
    ("GradScaler", {"init_loss_scaling": 4.0}, ["iiiiiiiiiiii.."]),  # no floor
    ("GradScaler", {"init_loss_scaling": 2.0**125, "incr_every_n_steps": 1}, ["......"]),  # no ceiling
    ("GradScaler", {"init_loss_scaling": 1024.0, "incr_every_n_steps": 2}, [".i..i.i.", "..i.i..."]),
    ("AmpScaler", {}, ["..i.n."]),
    ("AmpScaler", {"init_loss_scaling": 8.0, "incr_every_n_steps": 2}, ["....i..ii."]),
]


def rows(paddle):
    for class_name, kwargs, scripts in CASES:
        row = {"class": class_name, "kwargs": kwargs, "scripts": scripts, "source": "observed"}
        yield {**row, "steps": list(scaler_steps(paddle, row))}
