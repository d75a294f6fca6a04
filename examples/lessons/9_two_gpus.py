"""Lesson 9. Why does the same product differ between two GPUs?"""

import numpy as np

import minitensor as paddle
import minitensor.nn.functional as F
from course import batches, command_line, evaluate, figure, flat, heading, new_model

PLOT = command_line(__doc__)
CHIPS, STEPS = ("gpu", "v100", "a100", "h100"), 300


def product(chip: str, a: object, b: object, dtype: str = "float16") -> np.ndarray:
    with paddle.device.simulate(chip):
        return (paddle.to_tensor(a, dtype) @ paddle.to_tensor(b, dtype)).numpy()


heading("2^24 + 1 + 0.5 - 2^24")
kept = {chip: product(chip, [4096, 1, 0.5, -4096], [4096, 1, 1, 4096]).item() for chip in CHIPS}
for chip, total in kept.items():
    print(f"{chip:<6}{total:g}")

heading("float16 results that are not the nearest to the exact sum")
rng, wrong, inward = np.random.RandomState(0), {}, {}
print(f"{'terms':<12}" + "".join(f"{chip:>8}" for chip in CHIPS))
for terms in 64, 256, 1024, 4096:
    a, b = rng.randn(128, terms).astype("float16"), rng.randn(terms, 128).astype("float16")
    nearest = (a.astype("float64") @ b.astype("float64")).astype("float16")
    results = [product(chip, a, b) for chip in CHIPS]
    wrong[terms] = [np.mean(each != nearest) for each in results]
    inward[terms] = [np.sum(abs(each) < abs(nearest)) / np.sum(each != nearest) for each in results]
    print(f"{terms:<12}" + "".join(f"{share:>8.2%}" for share in wrong[terms]))
print(f"{'nearer to 0':<12}" + "".join(f"{share:>8.0%}" for share in inward[4096]))

heading("A float32 matmul of 1000.4 and 1")
shortened = {}
for allowed in True, False:
    paddle.set_flags({"FLAGS_cublas_allow_tf32": allowed})
    shortened[allowed] = [product(chip, [1000.4], [1], "float32").item() for chip in CHIPS]
print(f"{'TF32':<12}" + "".join(f"{chip:>8}" for chip in CHIPS))
for allowed, values in shortened.items():
    print(f"{'allowed' if allowed else 'not':<12}" + "".join(f"{value:>8.1f}" for value in values))


def train(chip: str) -> tuple[np.ndarray, float]:
    """Return the weights after each step, and the accuracy."""
    with paddle.device.simulate(chip):
        model, weights = new_model(), []
        optimizer = paddle.optimizer.Momentum(0.05, parameters=model.parameters())
        for pixels, labels in batches(STEPS):
            with paddle.amp.auto_cast():
                loss = F.cross_entropy(model(pixels), labels)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            weights.append(flat(model.parameters()))
        return np.array(weights), evaluate(model)[1]


heading(f"{STEPS} steps in float16, from one seed")
reference, distances, accuracies = train("a100")[0], {}, {}
print(f"{'':<6}{'distance from a100':>19}{'accuracy':>10}")
for chip in CHIPS[1:]:
    weights, accuracies[chip] = train(chip)
    distances[chip] = np.linalg.norm(weights - reference, axis=1) / np.linalg.norm(reference, axis=1)
    print(f"{chip:<6}{distances[chip][-1]:>19.2%}{accuracies[chip]:>10.1%}")

if PLOT:
    with figure(PLOT, panels=2) as (left, right):
        for i, chip in enumerate(CHIPS):
            left.loglog(list(wrong), [100 * shares[i] for shares in wrong.values()], f"C{i}o-", label=chip)
            if chip in ("v100", "h100"):
                right.semilogy(np.where(distances[chip], distances[chip], np.nan), f"C{i}", label=chip)
        left.set(xlabel="terms in a dot product", ylabel="% of results that are not the nearest")
        right.set(xlabel="step", ylabel="distance from the a100's weights")
        left.legend()
        right.legend()
