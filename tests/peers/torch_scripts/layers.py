"""Print what each line of layers.txt gives or, given the argument "torchvision", of vision.txt."""

import json
import sys
import warnings
import zlib
from collections import OrderedDict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

warnings.simplefilter("ignore")
MORE = {name: __import__(f"{name}.transforms.v2") for name in sys.argv[1:]}


def holding(fill, *args):
    return nn.ParameterList([fill(torch.empty(60, 20), *args)])


def values(tensor):
    return None if tensor is None else [str(tensor.dtype), list(tensor.shape), tensor.flatten().tolist()]


def listed(result):
    if isinstance(result, tuple | list):
        return [x for each in result if each is not None for x in listed(each)]
    return [result]


def describe(layer):
    state = layer.state_dict()
    large = {key: each.numpy() for key, each in state.items() if each.numel() >= 600}
    constant = {key: each.flatten()[0].item() for key, each in state.items() if each.unique().numel() == 1}
    return {
        "repr": repr(layer),
        "keys": [[key, list(each.shape), str(each.dtype)] for key, each in state.items()],
        "constants": {key: value for key, value in constant.items() if value in (0, 1, 0.25)},
        "spreads": {
            key: [float(np.sqrt((a**2).mean())), float(np.quantile(abs(a), 0.9))] for key, a in large.items()
        },
    }


def run(line):
    rng, leaves = np.random.default_rng(zlib.crc32(line.encode())), []

    def normal(*shape):
        return torch.tensor(rng.standard_normal(shape), dtype=torch.float32)

    def leaf(tensor):
        leaves.append(tensor.requires_grad_())
        return tensor

    def mask(*shape):
        return torch.tensor((rng.random(shape) < 0.4) & (np.arange(shape[-1]) > 0))

    names = vars(nn) | {"torch": torch, "np": np, "F": nn.functional, "data": torch.utils.data, "mask": mask}
    names |= {"OrderedDict": OrderedDict, "partial": partial, "holding": holding} | MORE
    names["x"] = lambda *shape: leaf(normal(*shape))
    names["ids"] = lambda count, *shape: torch.tensor(rng.integers(count, size=shape))
    names["edges"] = lambda: leaf(torch.tensor([-7, -3, -1, -0.3, 0, 0.4, 1, 3, 6, 30]))
    names["pack"] = partial(nn.utils.rnn.pack_padded_sequence, enforce_sorted=False)
    names["causal"] = nn.Transformer.generate_square_subsequent_mask

    expression, _, arguments = line.partition(" | ")
    layer = eval(expression, names)
    is_module = isinstance(layer, nn.Module)
    found = describe(layer) if is_module else {} if arguments else {"repr": repr(layer)}
    if not arguments:
        return found
    if is_module:
        state = layer.state_dict()
        drawn = [key for key, each in state.items() if each.is_floating_point() and not key.endswith("_var")]
        if not isinstance(layer, nn.modules.loss._Loss):
            layer.load_state_dict({key: normal(*state[key].shape) * 0.5 for key in drawn}, strict=False)
        leaves += layer.parameters()
    inputs = eval(f"({arguments},)", names)
    outputs = listed(layer(*inputs))
    numbers = found["numbers"] = {"outputs": list(map(values, outputs))}
    if outputs[0].requires_grad:
        total = sum((each * normal(*each.shape)).sum() for each in outputs if each.requires_grad)
        smooth = "Linear", "Conv", "BatchNorm", "Instance", "Layer", "Group", "RMS", "LSTMCell", "GRUCell"
        twice = expression.startswith(smooth)
        grads = torch.autograd.grad(total, leaves, create_graph=twice, allow_unused=True)
        numbers["gradients"] = list(map(values, grads))
        if twice and grads[-1].requires_grad:
            again = torch.autograd.grad((grads[-1] ** 2).sum(), leaves, materialize_grads=True)
            numbers["second gradients"] = list(map(values, again))
    if is_module:
        numbers["state"] = list(map(values, layer.state_dict().values()))
        numbers["evaluated"] = list(map(values, listed(layer.eval()(*inputs))))
    return found


def outcome(line):
    torch.manual_seed(0)
    try:
        return run(line)
    except Exception as error:
        return {"error": type(error).__name__, "message": str(error)}


lines = Path(__file__).with_name("vision.txt" if MORE else "layers.txt").read_text().splitlines()
print(json.dumps({line: outcome(line) for line in lines if not line.startswith("#")}))
