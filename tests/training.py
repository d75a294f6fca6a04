"""A small O2 training run, for tests that compare whole runs bit for bit."""

import hashlib

import numpy as np

import minitensor as paddle
from minitensor import nn


class Run:
    def __init__(self, dtype="float16", scale=1024.0, seed=0):
        rng = np.random.default_rng(seed)  # not paddle.seed, whose stream all threads share
        self.dtype = dtype
        self.model = nn.Sequential(
            *(nn.Conv2D(1, 8, 3, padding=1), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten()),
            *(
                nn.Linear(288, 1000),
                nn.LayerNorm(1000),
                nn.GELU(),
                nn.Linear(1000, 10),
            ),  # enough for two threads
        )
        for parameter in self.model.parameters():
            if parameter.ndim > 1:
                parameter.set_value(rng.uniform(-0.1, 0.1, parameter.shape))
        self.schedule = paddle.optimizer.lr.StepDecay(0.003, step_size=2)
        self.optimizer = paddle.optimizer.AdamW(self.schedule, parameters=self.model.parameters())
        paddle.amp.decorate(self.model, self.optimizer, "O2", dtype)
        self.scaler = paddle.amp.GradScaler(dtype == "float16", scale, incr_every_n_steps=3)

    def backward(self, step):
        rng = np.random.default_rng(step)
        images, labels = rng.normal(size=(16, 1, 12, 12)).astype("float32"), rng.integers(0, 10, 16)
        with paddle.amp.auto_cast(level="O2", dtype=self.dtype):
            loss = nn.functional.cross_entropy(self.model(paddle.to_tensor(images)), paddle.to_tensor(labels))
        self.scaler.scale(loss).backward()

    def finish_step(self):
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.clear_grad()
        self.schedule.step()

    def train(self, steps=range(3)):
        for step in steps:
            self.backward(step)
            self.finish_step()
        return self

    def digest(self):
        state = self.optimizer.state_dict()
        del state["LR_Scheduler"]
        tensors = [*self.model.parameters(), *state.pop("master_weights").values(), *state.values()]
        return hashlib.sha256(b"".join(each.numpy().tobytes() for each in tensors)).hexdigest()


if __name__ == "__main__":
    print(Run().train().digest())
