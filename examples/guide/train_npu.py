"""An ordinary torch_npu script: it learns to tell eight tones apart in 16-bit audio.

It trains in float32, and has a bug in float16. docs/guide.md finds it.
"""

import math

import torch
import torch.nn.functional as F
import torch_npu
from torch import nn


class LogEnergy(nn.Module):
    def __init__(self, bands):
        super().__init__()
        self.filters = nn.Conv1d(1, bands, 32, stride=8, bias=False)

    def forward(self, audio):
        bands = self.filters(audio)
        return torch.log((bands * bands).mean(-1) + 1)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.energy = LogEnergy(32)
        self.head = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 8))

    def forward(self, audio):
        return self.head(self.energy(audio))


def batch(size=32):
    tones = torch.randint(0, 8, (size,))
    phases = (tones[:, None, None] + 1) * 0.3 * torch.arange(256) + 2 * math.pi * torch.rand(size, 1, 1)
    return 20_000 * torch.sin(phases) + 500 * torch.randn(size, 1, 256), tones


torch.manual_seed(0)
model = Classifier().npu()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
scaler = torch_npu.npu.amp.GradScaler()

for step in range(10_000):
    audio, tones = (each.npu() for each in batch())
    optimizer.zero_grad()
    with torch_npu.npu.amp.autocast():
        loss = F.cross_entropy(model(audio), tones)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    if step % 20 == 0:
        print(f"step {step}: loss {loss.item():.1f}")
