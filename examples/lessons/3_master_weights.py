"""Lesson 3. Why keep a float32 master copy of each half weight?

The learning rate is chosen to show the effect. It is usual for fine-tuning a large model, but this small
one would train faster at 1e-3.
"""

import warnings

import numpy as np

import minitensor as paddle
import minitensor.nn.functional as F
from course import batches, command_line, evaluate, figure, flat, heading, new_model

PLOT = command_line(__doc__)
LEARNING_RATE, STEPS = 3e-5, 1500
warnings.filterwarnings("ignore", ".*has no float32 master")  # the very mistake that we make on purpose

heading(f"Adding {LEARNING_RATE} to 0.125, a thousand times")
nudged = {}
for dtype in "float32", "float16", "bfloat16":
    weight = paddle.to_tensor(0.125, dtype)
    for _ in range(1000):
        weight = weight + LEARNING_RATE
    nudged[dtype] = weight.item()
    gap = 0.125 * paddle.finfo(weight.dtype).eps
    print(f"{dtype:<10}{nudged[dtype]:.4f}   the gap to the next value is {gap:.1e}")


def train(dtype: str, masters: bool) -> tuple[list[float], float, float]:
    """Return the test losses along the way, the last accuracy, and the share of weights that never moved."""
    model, half = new_model(), dtype != "float32"
    optimizer = paddle.optimizer.Adam(LEARNING_RATE, parameters=model.parameters())
    if half:
        paddle.amp.decorate(model, optimizer, level="O2", dtype=dtype, master_weight=masters)
    first_weights, losses = flat(model.parameters()), [evaluate(model)[0]]
    for step, (pixels, labels) in enumerate(batches(STEPS), start=1):
        with paddle.amp.auto_cast(enable=half, level="O2", dtype=dtype):
            loss = F.cross_entropy(model(pixels), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        if step % 100 == 0:
            losses.append(evaluate(model)[0])
    return losses, evaluate(model)[1], np.mean(flat(model.parameters()) == first_weights)


heading(f"{STEPS} steps of Adam")
runs = {
    "float32": train("float32", masters=False),
    "float16": train("float16", masters=False),
    "float16 with masters": train("float16", masters=True),
    "bfloat16": train("bfloat16", masters=False),
    "bfloat16 with masters": train("bfloat16", masters=True),
}
print(f"{'weights':<22}{'test loss':>10}{'accuracy':>10}{'never moved':>13}")
for name, (losses, accuracy, frozen) in runs.items():
    print(f"{name:<22}{losses[-1]:>10.2f}{accuracy:>10.0%}{frozen:>13.0%}")

if PLOT:
    with figure(PLOT) as axes:
        for (name, (losses, _, _)), style in zip(runs.items(), ["k", "C0", "C0o", "C1", "C1x"], strict=True):
            axes.plot(range(0, STEPS + 1, 100), losses, style, label=name, fillstyle="none")
        axes.set(xlabel="step", ylabel="test loss")
        axes.legend()
