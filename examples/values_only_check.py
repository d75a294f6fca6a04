"""A bug that only some chips show: finding overflow by looking for inf and NaN in the gradients.

That works on ascend910b. But ascend910a saturates, so the check passes on every step while the gradients
are ruined. `GradScaler` reads that chip's float status, and is right on both. The chips are simulated.

One setting is contrived: the scale grows every 5 steps instead of every 2,000, so that a short run shows it.
"""

import contextlib
from typing import NamedTuple

import numpy as np

import minitensor as paddle
import minitensor.nn.functional as F
from lessons.course import batches, evaluate, flat, new_model

STEPS, FIRST_SCALE, GROW_EVERY = 300, 2.0**16, 5


class ValuesOnlyScaler:
    """Dynamic loss scaling as one would write it for a GPU."""

    def __init__(self, parameters: list[paddle.Tensor]) -> None:
        self.parameters, self.factor, self.good_steps = parameters, FIRST_SCALE, 0

    def scale(self, loss: paddle.Tensor) -> paddle.Tensor:
        return loss * self.factor

    def minimize(self, optimizer: paddle.optimizer.Optimizer, loss: paddle.Tensor) -> None:
        grads = [parameter.grad for parameter in self.parameters]
        if not all(paddle.isfinite(grad).all() for grad in grads):  # the bug: saturated values are finite
            self.factor, self.good_steps = self.factor / 2, 0
            return
        for grad in grads:
            grad.scale_(1 / self.factor)
        optimizer.step()
        self.good_steps += 1
        if self.good_steps % GROW_EVERY == 0:
            self.factor *= 2

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"scale": np.array([self.factor])}


class Run(NamedTuple):
    scales: list[float]  # before and after each step
    accuracy: float
    gradient_error: float  # of the last step that was taken, relative to the gradient without AMP


def train(chip: str, kind: str) -> Run:
    """Train on the digits at O1, with this kind of scaler."""
    with paddle.device.simulate(chip), paddle.device.deterministic():
        model = new_model()
        optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
        if kind == "GradScaler":
            scaler = paddle.amp.GradScaler(init_loss_scaling=FIRST_SCALE, incr_every_n_steps=GROW_EVERY)
        else:
            scaler = ValuesOnlyScaler(model.parameters())
        scales = [FIRST_SCALE]
        for pixels, labels in batches(STEPS):
            true_grads = paddle.grad(F.cross_entropy(model(pixels), labels), model.parameters())
            with paddle.amp.auto_cast():
                scaled_loss = scaler.scale(F.cross_entropy(model(pixels), labels))
            scaled_loss.backward()
            with contextlib.redirect_stdout(None):  # GradScaler prints a line for each overflow
                scaler.minimize(optimizer, scaled_loss)
            scales.append(scaler.state_dict()["scale"].item())
            if scales[-1] >= scales[-2]:  # the check passed
                truth, used = flat(true_grads), flat([parameter.grad for parameter in model.parameters()])
            optimizer.clear_grad()
        return Run(scales, evaluate(model)[1], np.linalg.norm(used - truth) / np.linalg.norm(truth))


def compare() -> dict[tuple[str, str], Run]:
    """Train with both scalers on both chips, and print the table."""
    runs = {}
    line = "{:<12}{:<18}{:>8}{:>12}{:>16}{:>10}".format
    print(line("chip", "scaler", "skipped", "last scale", "gradient error", "accuracy"))
    for chip in "ascend910b", "ascend910a":
        for kind in "ValuesOnlyScaler", "GradScaler":
            run = runs[chip, kind] = train(chip, kind)
            skipped, last = np.sum(np.diff(run.scales) < 0), f"2^{np.log2(run.scales[-1]):.0f}"
            print(line(chip, kind, skipped, last, f"{run.gradient_error:.2%}", f"{run.accuracy:.0%}"))
    return runs


if __name__ == "__main__":
    compare()
