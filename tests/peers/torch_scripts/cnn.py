"""A small residual network that tells noisy patterns apart."""

import torch
import torch.nn.functional as F
from common import initialize, normal, rng
from torch import nn, optim
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(1, 8, 3, padding=1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
        )
        self.conv = nn.Conv2d(8, 8, 3, padding="same", groups=2)
        self.norm = nn.GroupNorm(2, 8)
        self.pool = nn.AdaptiveAvgPool2d(2)
        self.fc = nn.Linear(32, 4)

    def forward(self, x):
        x = self.stem(x)
        out = self.norm(self.conv(x))
        out += x
        out = self.pool(F.relu(out))
        return self.fc(out.view(out.size(0), -1))


def main():
    labels = torch.from_numpy(rng.integers(0, 4, 88))
    images = normal(4, 1, 12, 12)[labels] + 0.5 * normal(88, 1, 12, 12)
    loader = DataLoader(TensorDataset(images, labels), batch_size=16)
    model = initialize(Net())
    criterion = nn.CrossEntropyLoss(label_smoothing=0.05)
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4)
    scheduler = optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    losses = []
    for _ in range(4):
        model.train()
        for data, target in loader:
            optimizer.zero_grad()
            loss = criterion(model(data), target)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        scheduler.step()
        model.eval()
        with torch.no_grad():
            losses.append(F.nll_loss(F.log_softmax(model(images), dim=1), labels).item())
    return losses
