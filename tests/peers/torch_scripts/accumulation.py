"""Gradient accumulation with clipping, an average of the weights, and a restart from a file."""

import copy
import io

import torch
from common import initialize, normal
from torch import nn
from torch.utils.data import DataLoader, Dataset

STEPS = 3


class Sequences(Dataset):
    def __init__(self):
        self.x = normal(48, 5, 8).numpy()

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return {"x": self.x[i], "y": float(self.x[i, :, 0].sum())}


class Regressor(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), 2)
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        return self.head(self.encoder(x).mean(dim=1)).squeeze(-1)


def build():
    model = Regressor()
    return model, torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, nesterov=True)


def main():
    loader, losses = DataLoader(Sequences(), batch_size=4, drop_last=True), []
    model, optimizer = build()
    average = copy.deepcopy(initialize(model)).requires_grad_(False)
    for _ in range(3):
        for i, batch in enumerate(loader):
            loss = nn.MSELoss()(model(batch["x"]), batch["y"].float()) / STEPS
            loss.backward()
            if (i + 1) % STEPS == 0:
                norm = torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
                optimizer.step()
                optimizer.zero_grad()
                for slow, fast in zip(average.parameters(), model.parameters(), strict=True):
                    slow.data.mul_(0.9).add_(fast.data, alpha=0.1)
                losses += [loss.item(), norm.item(), average(batch["x"]).abs().mean().item()]
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, file := io.BytesIO())
        saved = torch.load(io.BytesIO(file.getvalue()))
        model, optimizer = build()
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
    return losses
