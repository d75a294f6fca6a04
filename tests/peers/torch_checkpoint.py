"""usage: torch_checkpoint.py (write | read) PATH

Write a checkpoint, or read one, and print what it holds as JSON. It runs under real torch and under the
stand-in.
"""

import json
import sys

import torch

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]


def checkpoint():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 2))
    model[2].weight = model[0].weight
    for i, parameter in enumerate(model.parameters()):
        torch.nn.init.constant_(parameter, i / 4)
    grid = torch.arange(6.0).view(2, 3)
    base, marked = torch.arange(12.0).bfloat16(), torch.nn.Parameter(torch.ones(1))
    marked.decay = 0.5
    return {
        "shared": [base[5:].view(7, 1), base, base.view(3, 4).t()[1:], base[7].expand(2, 2), base.data[::5]],
        "marked": [marked, torch.nn.Buffer(torch.ones(1), persistent=False)],
        "model": model.state_dict(),
        "dtypes": {name: grid.to(getattr(torch, name)) for name in DTYPES},
        "views": [grid.t(), grid[1, 1:], grid[0].expand(2, 3), grid[0, 2], grid[:0]],
        "leaves": (torch.nn.Parameter(grid.half()), grid.clone().requires_grad_()),
        "facts": [3, 0.5, "é", None, b"\xff", {1}, grid.shape, torch.bfloat16, torch.device("cuda:1")],
    }


def described(value):
    if isinstance(value, dict):
        return [type(value).__name__, [(key, described(item)) for key, item in value.items()]]
    return list(map(described, value)) if type(value) in (list, tuple) else repr(value)


if __name__ == "__main__":
    action, path = sys.argv[1:]
    data = checkpoint() if action == "write" else torch.load(path, weights_only=True)
    if action == "write":
        torch.save(data, path)
    tied = data["model"]["0.weight"].data_ptr() == data["model"]["2.weight"].data_ptr()
    shared, (parameter, buffer) = data["shared"], data["marked"]
    shared[1].add_(1)  # which the others must see
    places = [(x.data_ptr() - shared[1].data_ptr(), x.stride()) for x in shared]
    marks = parameter.decay, isinstance(buffer, torch.nn.Buffer), buffer.persistent
    print(json.dumps([described(data), places, marks, tied]))
