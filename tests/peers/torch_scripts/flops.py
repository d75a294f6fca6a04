"""What FlopCounterMode counts in each module of some models, as JSON."""

import json

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


class Products(nn.Module):
    def forward(self, x):
        batched = x @ x.mT
        return torch.baddbmm(batched, x, x.mT), torch.addmm(x[0], x[0].T[:3, :3], x[1]), x @ x[0].T


class Attention(nn.Module):
    def forward(self, x):
        # Values of another width keep real torch from its CPU kernel, which it does not count.
        return nn.functional.scaled_dot_product_attention(x, x[:, :, :2], x[:, :, :2, :3])


shared = nn.Linear(5, 5)
MODELS = {
    "dense": (nn.Sequential(nn.Linear(4, 5), nn.Sequential(shared, nn.ReLU(), shared)), (2, 3, 4)),
    "conv": (
        nn.Sequential(nn.Conv2d(4, 6, (3, 2), 2, 1, groups=2), nn.ConvTranspose2d(6, 3, 3, 2)),
        (2, 4, 7, 6),
    ),
    "products": (Products(), (2, 3, 4)),
    "attention": (Attention(), (2, 3, 5, 4)),
}
results = {}
for name, (model, shape) in MODELS.items():
    with FlopCounterMode(display=False) as counter:
        model(torch.ones(shape))
    results[name] = {module: sum(counts.values()) for module, counts in counter.get_flop_counts().items()}
    results[name]["total"] = counter.get_total_flops()
print(json.dumps(results))
