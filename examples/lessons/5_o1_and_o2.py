"""Lesson 5. Which dtype does each op run in at O1 and at O2, why, and how much memory does that save?"""

import tracemalloc

import numpy as np

import minitensor as paddle
import minitensor.nn.functional as F
from course import batches, command_line, heading
from minitensor import nn

command_line(__doc__, plots=False)


class Model(nn.Layer):
    """A small transformer block, which reads a digit as 8 rows of 8 pixels."""

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.embed, self.norm, self.query = nn.Linear(8, width), nn.LayerNorm(width), nn.Linear(width, width)
        self.head = nn.Linear(width, 10)

    def forward(self, pixels: paddle.Tensor) -> paddle.Tensor:
        rows = self.norm(F.gelu(self.embed(pixels.reshape([-1, 8, 8]))))
        attention = F.softmax(paddle.matmul(self.query(rows), rows, transpose_y=True))
        rows = F.gelu(rows + attention @ rows)
        return self.head(rows.mean(axis=1))


def prepare(level: str) -> tuple[nn.Layer, paddle.optimizer.Optimizer]:
    model = Model()
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())
    if level == "O2":  # O1 leaves the weights float32, and casts them each time that they are used
        paddle.amp.decorate(model, optimizer, level="O2")
    return model, optimizer


traces = {}
pixels, labels = next(batches(1))
for level in "O1", "O2":
    heading(f"Every op at {level}")
    model, _ = prepare(level)
    with paddle.amp.debugging.trace_dtypes() as traces[level], paddle.amp.auto_cast(level=level):
        F.cross_entropy(model(pixels), labels)
    line = "{:<28}{:<7}{:<13}{:<9}{}".format
    print(line("op", "layer", "inputs", "runs in", "because"))
    for row in traces[level]:
        inputs = " ".join(dtype.replace("float", "f").replace("int", "i") for dtype in row.inputs)
        print(line(row.op, row.layer or "", inputs, row.dtype, row.reason))


def arrays_alive() -> int:
    """The bytes of all the NumPy arrays made since tracing began. Every tensor is one."""
    numpy_only = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
    return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([numpy_only]).traces)


def measure(level: str, batch_size: int) -> np.ndarray:
    """The KiB of the weights, activations, gradients and optimizer: what dropping each of them frees."""
    pixels, labels = next(batches(1, batch_size))
    amp = paddle.amp.auto_cast(enable=level != "float32", level="O2" if level == "O2" else "O1")
    tracemalloc.start()
    model, optimizer = prepare(level)
    with amp:
        loss = F.cross_entropy(model(pixels[:1]), labels[:1])
    loss.backward()  # one digit is enough to make the gradients and the optimizer's state
    optimizer.step()
    with amp:
        loss = F.cross_entropy(model(pixels), labels)  # it keeps the activations alive
    left = [arrays_alive()]
    del optimizer
    left.append(arrays_alive())
    model.clear_gradients(set_to_zero=False)
    left.append(arrays_alive())
    del loss
    left.append(arrays_alive())
    del model
    left.append(arrays_alive())
    tracemalloc.stop()
    return np.diff(left[::-1]) / 1024


heading("Memory, in KiB")
memory = {}
line = "{:>5}  {:<9}{:>8}{:>13}{:>11}{:>11}{:>8}".format
print(line("batch", "level", "weights", "activations", "gradients", "optimizer", "total"))
for batch_size in 1, 256:
    for level in "float32", "O1", "O2":
        parts = memory[batch_size, level] = measure(level, batch_size)
        print(line(batch_size, level, *(f"{part:.0f}" for part in [*parts, parts.sum()])))
