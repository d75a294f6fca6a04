"""Lesson 7. Why do two runs with one seed differ, and what does deterministic mode do?

The NPU is simulated: it really adds in a varying order, but not in the orders of any real chip.
"""

import numpy as np

import minitensor as paddle
import minitensor.nn.functional as F
from course import batches, command_line, evaluate, figure, flat, heading, new_model
from minitensor.device import deterministic, simulate

PLOT = command_line(__doc__)
STEPS = 300

heading("Addition is not associative")
big, one = paddle.to_tensor(1e8), paddle.to_tensor(1.0)  # float32
late, early = ((big - big) + one).item(), ((big + one) - big).item()
print(f"(1e8 - 1e8) + 1 = {late:g}\n(1e8 + 1) - 1e8 = {early:g}")

heading("One dot product of 10,000 float32 terms, 200 times")
x, y = np.random.RandomState(0).standard_normal((2, 10_000)).astype("float32")
exact = x.astype("float64") @ y.astype("float64")
errors = {}
print(f"{'':<24}{'different results':>17}{'least error':>13}{'greatest':>10}")
for fixed in False, True:
    with simulate("ascend910b", order_seed=0), deterministic(fixed):
        results = {(paddle.to_tensor(x) @ paddle.to_tensor(y)).item() for _ in range(200)}
    found = errors[fixed] = [abs(result - exact) for result in results]
    name = "deterministic" if fixed else "as it comes"
    print(f"{name:<24}{len(found):>17}{min(found):>13.1e}{max(found):>10.1e}")


def train(dtype: str) -> tuple[np.ndarray, float]:
    """Return the weights after each step, and the last accuracy. The seed and the batches never change."""
    model, history = new_model(), []
    optimizer = paddle.optimizer.Adam(0.003, parameters=model.parameters())
    for pixels, labels in batches(STEPS):
        with paddle.amp.auto_cast(enable=dtype != "float32", dtype=dtype):
            loss = F.cross_entropy(model(pixels), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        history.append(flat(model.parameters()))
    return np.array(history), evaluate(model)[1]


heading(f"The same {STEPS} steps, twice")
distances, accuracies = {}, {}
print(f"{'':<24}{'weights differ by':>17}{'accuracies':>16}")
for dtype, fixed in ("float32", False), ("float16", False), ("float16", True):
    with simulate("ascend910b", order_seed=0), deterministic(fixed):
        (first, first_accuracy), (second, second_accuracy) = train(dtype), train(dtype)
    name = f"{dtype}, deterministic" if fixed else dtype
    distances[name] = np.linalg.norm(first - second, axis=1) / np.linalg.norm(first, axis=1)
    accuracies[name] = first_accuracy, second_accuracy
    print(f"{name:<24}{distances[name][-1]:>17.1g}{first_accuracy:>9.1%}{second_accuracy:>7.1%}")

if PLOT:
    with figure(PLOT) as axes:
        for name in "float16", "float32":
            axes.semilogy(range(1, STEPS + 1), distances[name], label=name)
        axes.set(xlabel="step", ylabel="relative distance between two runs")
        axes.legend()
