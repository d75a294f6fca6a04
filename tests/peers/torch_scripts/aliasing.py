"""Random programs of views and in-place writes. It prints their values and gradients."""

import copy
import json
import random

import torch

VIEWS = [
    lambda x: x[1:],
    lambda x: x[::2],
    lambda x: x[-1],
    lambda x: x.transpose(0, -1),
    lambda x: x.unsqueeze(0),
    lambda x: x.narrow(-1, 0, 1),
    lambda x: x.unfold(0, 1, 2),
    lambda x: x.expand(2, *x.shape)[1],
]
WRITES = [
    lambda x, w: x.mul_(2),
    lambda x, w: x.add_(w.sum()),
    lambda x, w: x.zero_(),
    lambda x, w: x.copy_(w[0, 0] * 3),
    lambda x, w: x.__setitem__(..., w[1, 1]),
]


def program(rng):
    w = torch.arange(12.0).reshape(3, 4).requires_grad_()
    tensors = [rng.choice([lambda: w * 1, lambda: (w * 1).view(4, 3), lambda: torch.ones(3, 4)])()]
    for _ in range(8):
        x = rng.choice(tensors)
        if rng.random() < 0.5:
            x.grad_fn  # noqa: B018 (until asked, torch may take a view for a leaf)
            rng.choice(WRITES)(x, w)
        elif x.ndim and x.numel():
            tensors.append(rng.choice(VIEWS)(x))
        if rng.random() < 0.1 and len(tensors) > 1:
            del tensors[0], x
    wide = [x.expand(2, *x.shape) for x in tensors]
    flags = [x.requires_grad for x in tensors if x.numel()]
    sum(((i + 1) * x.sum() for i, x in enumerate(wide)), w.sum()).backward()
    copies = copy.deepcopy([x.detach() for x in tensors + wide])
    copies[0] += 1
    return flags, w.grad.tolist(), [x.tolist() for x in tensors + copies]


def retained():
    y = torch.ones(2, requires_grad=True) * 2
    y.retain_grad()
    y.register_hook(lambda grad: grad * 5)
    y.mul_(3).sum().backward()
    return y.grad.tolist()


def written_gradient(write):
    p = torch.nn.Parameter(torch.ones(2))
    (p * 2).sum().backward()
    torch.optim.SGD([p], 0.1).zero_grad(set_to_none=False)
    write(p.grad)
    (p * 2).sum().backward()
    return p.grad.tolist()


results = [program(random.Random(seed)) for seed in range(400)]
writes = lambda grad: grad.data.add_(10), lambda grad: grad.numpy().fill(7)
print(json.dumps([*results, retained(), *map(written_gradient, writes)]))
