"""Lesson 4. Why multiply the loss by a large number, only to divide the gradients by it again?

Two settings are contrived. This small model's gradients fit float16, so we shrink its loss, as a mean over
millions of terms would, and raise the learning rate to match. And the dynamic scale grows every 10 steps
instead of every 2,000, so that a short run shows it.
"""

import contextlib

import numpy as np

import minitensor as paddle
import minitensor.nn.functional as F
from course import batches, command_line, evaluate, figure, flat, heading, new_model

PLOT = command_line(__doc__)
SHRINK, STEPS = 2.0**-20, 400

heading("Where the activations' gradients lie")
x, labels = next(batches(1))
activations = []
for layer in new_model():
    x = layer(x)
    x.retain_grads()
    activations.append(x)
F.cross_entropy(x, labels).backward()  # in float32, which loses none of them
sizes = np.abs(flat([each.grad for each in activations]))
sizes = sizes[sizes > 0]

factors = {"as they are": 1, "shrunk": SHRINK, "shrunk, times 2^16": SHRINK * 2**16}
factors["shrunk, times 2^44"] = SHRINK * 2**44
shares = {}
print(f"{'in float16':<20}{'zero':>8}{'subnormal':>11}{'normal':>8}{'inf':>8}")
for name, factor in factors.items():
    halves = paddle.to_tensor(sizes * factor).astype("float16").numpy()
    kinds = np.digitize(halves, [2.0**-24, 2.0**-14, np.inf])
    shares[name] = np.bincount(kinds, minlength=4) / len(kinds)
    print("{:<20}{:>8.1%}{:>11.1%}{:>8.1%}{:>8.1%}".format(name, *shares[name]))


def train(dtype: str, **scaling: object) -> tuple[float, float, np.ndarray]:
    """Return the test loss, the accuracy, and the scale before and after each step."""
    model = new_model()
    optimizer = paddle.optimizer.SGD(0.1 / SHRINK, parameters=model.parameters())
    scaler = paddle.amp.GradScaler(enable=bool(scaling), **scaling)
    scales = [scaler.get_init_loss_scaling()]
    for pixels, labels in batches(STEPS):
        with paddle.amp.auto_cast(enable=dtype != "float32", dtype=dtype):
            loss = F.cross_entropy(model(pixels), labels) * SHRINK
        scaler.scale(loss).backward()  # every gradient comes out multiplied by the scale
        scaler.step(optimizer)  # divide them by it, and update the weights unless one is inf or NaN
        with contextlib.redirect_stdout(None):  # it prints a line for each overflow
            scaler.update()  # halve the scale after an overflow, and double it after enough good steps
        optimizer.clear_grad()
        scales.append(scaler.state_dict()["scale"].item() if scaling else 1.0)
    return *evaluate(model), np.array(scales)


heading(f"{STEPS} steps on the shrunk loss")
runs = {
    "float32": train("float32"),
    "float16": train("float16"),
    "float16, fixed scale": train("float16", init_loss_scaling=2.0**16, use_dynamic_loss_scaling=False),
    "float16, dynamic scale": train("float16", init_loss_scaling=2.0**16, incr_every_n_steps=10),
    "bfloat16": train("bfloat16"),
}
print(f"{'':<24}{'test loss':>10}{'accuracy':>10}{'last scale':>12}{'halved':>8}")
for name, (loss, accuracy, scales) in runs.items():
    last, halved = f"2^{np.log2(scales[-1]):.0f}", np.sum(np.diff(scales) < 0)
    print(f"{name:<24}{loss:>10.2f}{accuracy:>10.0%}{last:>12}{halved:>8}")

if PLOT:
    with figure(PLOT, panels=2) as (left, right):
        left.axvspan(-24, -14, color="0.95")
        left.axvspan(-14, 16, color="0.87")
        for x, text in (-34, "zero"), (-19, "sub-\nnormal"), (1, "normal"), (20, "inf"):
            left.text(x, 1.01, text, ha="center", va="bottom", transform=left.get_xaxis_transform())
        for name in "shrunk", "shrunk, times 2^16":
            left.hist(np.log2(sizes * factors[name]), range(-42, 22), histtype="stepfilled", label=name)
        left.set(xlabel="log2 of a gradient's size", ylabel="count")
        powers = np.log2(runs["float16, dynamic scale"][2])
        skipped = np.flatnonzero(np.diff(powers) < 0)
        right.plot(powers, drawstyle="steps-post", label="dynamic scale")
        right.plot(skipped, powers[skipped], "C3x", label="overflow: step skipped")
        right.set(xlabel="step", ylabel="log2 of the loss scale")
        left.legend(loc="upper right")
        right.legend(loc="lower right")
