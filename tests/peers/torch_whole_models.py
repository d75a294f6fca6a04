"""usage: torch_whole_models.py (write | read) FOLDER

Save whole modules and other objects, or load them, and print what they do as JSON. It runs under real torch
and under the stand-in, where it needs `--safe-globals __main__`.
"""

import dataclasses
import json
import sys
import warnings
from collections import OrderedDict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn, optim
from torch.optim import lr_scheduler

warnings.simplefilter("ignore")
ACTION, FOLDER = sys.argv[1], Path(sys.argv[2])


@dataclasses.dataclass
class Config:
    dtype: torch.dtype = torch.bfloat16
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    norm: type = nn.LayerNorm
    layout: object = torch.strided


class Marked(torch.Tensor):
    pass


class Scale:
    def __call__(self, module, args, kwargs, output):
        return output * 2


class Note:
    def __call__(self, module, *args):
        module.notes += 1


class Net(nn.TransformerEncoderLayer):
    class Head(nn.Module):
        def __init__(self, parent):
            super().__init__()
            self.parent, self.activations = [parent], [torch.tanh, nn.functional.silu, nn.functional.softplus]
            self.register_buffer("scale", torch.full([1], 3.0), persistent=False)

        def __setstate__(self, state):
            super().__setstate__(state)

        def forward(self, x):
            return sum(f(self.parent[0].linear1(x)) for f in self.activations) * self.scale

    def __init__(self):
        super().__init__(4, 2, 4, 0.0, "gelu")
        self.config, self.head, self.notes = Config(), Net.Head(self), 0
        self.linear2.weight, self.marked = (
            self.linear1.weight,
            torch.Tensor._make_subclass(Marked, torch.ones(1)),
        )
        self.head.register_forward_hook(Scale(), with_kwargs=True)
        self.register_forward_pre_hook(Note())
        self.register_load_state_dict_pre_hook(Note())

    def forward(self, x):
        self.load_state_dict(self.state_dict())
        assert self.linear1.weight is self.linear2.weight and type(self.marked) is Marked
        assert self.config == Config()
        return self.head(super().forward(x)) + self.notes


NAMES = vars(nn) | {"torch": torch, "np": np, "F": nn.functional, "OrderedDict": OrderedDict, "Net": Net}
NAMES |= {
    "partial": partial,
    "x": lambda *shape: torch.randn(shape),
    "ids": lambda count, *shape: torch.randint(count, shape),
    "mask": lambda *shape: (torch.rand(shape) < 0.4) & (torch.arange(shape[-1]) > 0),
    "edges": lambda: torch.tensor([-7, -3, -1, -0.3, 0, 0.4, 1, 3, 6, 30]),
    "causal": nn.Transformer.generate_square_subsequent_mask,
}
LAYERS = [
    *(Path(__file__).parent / "torch_scripts" / "layers.txt").read_text().splitlines(),
    "Net() | x(3, 2, 4)",
    "SyncBatchNorm(2) | x(3, 2)",
    "Sequential(ChannelShuffle(2), ZeroPad1d(1), CircularPad1d(1), AdaptiveMaxPool1d(2)) | x(1, 4, 3)",
    "DataParallel(Linear(2, 2)) | x(1, 2)",
    "torch.nn.utils.spectral_norm(ConvTranspose1d(2, 3, 2)) | x(1, 2, 3)",
    *(f"torch.nn.utils.weight_norm(Conv1d(2, 3, 2), dim={dim}) | x(1, 2, 3)" for dim in (0, 2, -2, None)),
]
TRAINING = {
    "SGD": "StepLR(it, 2)",
    "Adam": "OneCycleLR(it, 0.1, 9)",
    "AdamW": "SequentialLR(it, [LinearLR(it), CosineAnnealingLR(it, 3)], [2])",
    "RMSprop": "ChainedScheduler([MultiStepLR(it, [2]), ExponentialLR(it, 0.5), ConstantLR(it)])",
    "Adagrad": "CosineAnnealingWarmRestarts(it, 2)",
    "Adadelta": "PolynomialLR(it)",
}


def numbers(value):
    if isinstance(value, torch.Tensor):
        return value.flatten().tolist()
    return [numbers(each) for each in value] if isinstance(value, tuple | list) else repr(value)


def make_layer(line):
    """None for a line that is no layer, or that is there for its error."""
    expression, _, arguments = line.partition(" | ")
    try:
        layer, inputs = eval(expression, NAMES), eval(f"({arguments},)", NAMES) if arguments else None
        return (layer, inputs) if isinstance(layer, nn.Module) and use_layer(layer, inputs) else None
    except Exception:
        return None


def use_layer(layer, inputs):
    outputs = inputs and numbers(layer.eval()(*inputs))
    return [repr(layer), outputs, {key: numbers(each) for key, each in layer.state_dict().items()}]


def make_run(name):
    model = nn.Linear(2, 2)
    optimizer = getattr(optim, name)(model.parameters(), lr=0.1)
    run = model, optimizer, eval(TRAINING[name], vars(lr_scheduler) | {"it": optimizer})
    use_run(*run)
    return run


def use_run(model, optimizer, schedule):
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.ones(2)).square().sum().backward()
        optimizer.step()
        schedule.step()
    return numbers(model.weight), schedule.get_last_lr()


def through_a_file(number, make, use):
    path = FOLDER / f"{number}.pt"
    if ACTION == "write" and (made := make()):
        torch.save(made, path)
        return use(*made)
    try:
        return use(*torch.load(path, weights_only=False)) if path.exists() else None
    except Exception as error:
        return f"{type(error).__name__}: {error}"


torch.manual_seed(0)
CASES = {line: (partial(make_layer, line), use_layer) for line in LAYERS}
CASES |= {name: (partial(make_run, name), use_run) for name in TRAINING}
print(json.dumps({name: through_a_file(i, *case) for i, (name, case) in enumerate(CASES.items())}))
