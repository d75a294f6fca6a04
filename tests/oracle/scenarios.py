"""What was run to make each recording.

`paddle` is an argument throughout: the recorder passes the real one and the golden tests pass minitensor.
"""

import math
from typing import NamedTuple

import numpy as np


def dtype_name(tensor):
    return str(tensor.dtype).removeprefix("paddle.")


def values(tensor):
    """Exact values as nested lists; by way of float64, since numpy() gives bfloat16 as bits."""
    return tensor.astype("float64").numpy().tolist()


def describe(paddle, item):
    """A state dict as plain data, in the form of checkpoints/expected.json."""
    if isinstance(item, dict):
        return {key: describe(paddle, value) for key, value in item.items()}
    if isinstance(item, paddle.Tensor):
        shape = list(item.shape)
        return {"name": item.name, "dtype": dtype_name(item), "shape": shape, "values": values(item)}
    return item.tolist() if isinstance(item, np.ndarray) else item


# ---------------------------------------------------------------- dtypes


def make_inputs(paddle, row):
    return {name: paddle.full(it["shape"], 0.5).astype(it["dtype"]) for name, it in row["inputs"].items()}


def result_dtype(paddle, row, inputs):
    """The dtype of the row's expression under the row's auto_cast."""
    keys = "level", "dtype", "use_promote", "custom_white_list", "custom_black_list"
    with paddle.amp.auto_cast(**{key: row[key] for key in keys if key in row}):
        return dtype_name(eval(row["expr"], {"paddle": paddle, "F": paddle.nn.functional}, inputs))


# ---------------------------------------------------------------- loss scaling

GRADIENTS = {".": 1.0, "i": math.inf, "n": math.nan}


def scaler_steps(paddle, row):
    """Play one script of gradients per optimizer, and yield the state after each iteration."""
    scaler = getattr(paddle.amp, row["class"])(**row["kwargs"])
    has_step = row["class"] == "GradScaler"
    params = [paddle.nn.Parameter(paddle.ones([1])) for _ in row["scripts"]]
    optimizers = [paddle.optimizer.SGD(0.125, [param]) for param in params]
    for events in zip(*row["scripts"], strict=True):
        with paddle.amp.auto_cast():
            losses = [(param * GRADIENTS[event]).sum() for param, event in zip(params, events, strict=True)]
        for loss, optimizer in zip(losses, optimizers, strict=True):
            scaled = scaler.scale(loss)
            scaled.backward()
            if has_step:
                scaler.step(optimizer)
            else:
                scaler.minimize(optimizer, scaled)
            optimizer.clear_grad(set_to_zero=False)
        if has_step:
            scaler.update()
        state = scaler.state_dict()
        scale = state["scale"].item()
        yield {
            "scale": scale if math.isfinite(scale) else "inf",  # JSON has no infinity
            "incr_count": state["incr_count"],
            "decr_count": state["decr_count"],
            "params": [param.item() for param in params],
        }


# ---------------------------------------------------------------- optimizers


def optimizer_steps(paddle, row, dtype="float32"):
    """Apply the row's gradients, and yield the optimizer and its parameters after each step."""
    params = [paddle.nn.Parameter(paddle.to_tensor(init, dtype)) for init in row["init"]]
    optimizer = eval(row["expr"], {"paddle": paddle, "params": params})
    for grads in row["grads"]:
        for param, grad in zip(params, grads, strict=True):
            (param * paddle.to_tensor(grad, dtype)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        yield optimizer, params


# ---------------------------------------------------------------- checkpoints


class Setup(NamedTuple):
    half: str | None = None
    save_dtype: str | None = None
    scheduled: bool = False


SETUPS = {  # by the stem of their checkpoint files
    "fp32": Setup(),
    "fp16_o2": Setup("float16"),
    "bf16_o2": Setup("bfloat16"),
    "fp16_o2_save_fp32": Setup("float16", save_dtype="float32"),
    "fp16_o2_scheduler": Setup("float16", scheduled=True),
}


class Run:
    """The model and optimizer of the checkpoints. Build and step it inside one `unique_name.guard()`."""

    def __init__(self, paddle, setup):
        nn = paddle.nn
        self.paddle, self.setup = paddle, setup
        self.model = nn.Sequential(
            nn.Conv2D(1, 2, 2), nn.BatchNorm2D(2), nn.Flatten(), nn.Linear(8, 3), nn.LayerNorm(3)
        )
        self.rate = paddle.optimizer.lr.StepDecay(0.01, step_size=1) if setup.scheduled else 0.01
        self.optimizer = paddle.optimizer.AdamW(self.rate, parameters=self.model.parameters())

    def decorate(self, **options):
        half, save_dtype, _ = self.setup
        if half:
            self.paddle.amp.decorate(self.model, self.optimizer, "O2", half, save_dtype=save_dtype, **options)

    def step(self, images, scaler=None):
        """Train on three images of shape [1, 3, 3], one of each class."""
        paddle, half = self.paddle, self.setup.half
        with paddle.amp.auto_cast(bool(half), level="O2", dtype=half or "float16"):
            loss = paddle.nn.functional.cross_entropy(self.model(images), paddle.arange(3))
        if scaler is None:
            loss.backward()
            self.optimizer.step()
        else:
            scaler.scale(loss).backward()
            scaler.step(self.optimizer)
            scaler.update()
        self.optimizer.clear_grad()
        if self.setup.scheduled:
            self.rate.step()


def train_two_steps(paddle, setup):
    paddle.seed(0)
    with paddle.utils.unique_name.guard():
        run = Run(paddle, setup)
        run.decorate()
        for _ in range(2):
            run.step(paddle.randn([3, 1, 3, 3]))
    return run
