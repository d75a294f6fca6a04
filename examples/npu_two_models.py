"""Two models, two losses and two optimizers that share one loss scaler, on scikit-learn's digits.

usage: python -m minitensor run --device ascend910a examples/npu_two_models.py [--epochs N]

Each loss is scaled and each optimizer stepped through the scaler, but `update` is called once. On an NPU
the two share one verdict too: an overflow that the first optimizer meets also skips the second.
"""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch_npu.npu import amp

HELD_OUT = 360


def perceptron():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


def convolutional():
    return nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 6 * 6, 10))


def digits():
    """A loader of the training images, and the held-out images with their labels."""
    data = load_digits()
    order = torch.randperm(len(data.target))
    images = torch.tensor(data.images / 16, dtype=torch.float32)[order, None]
    labels = torch.tensor(data.target)[order]
    loader = DataLoader(TensorDataset(images[HELD_OUT:], labels[HELD_OUT:]), batch_size=64, shuffle=True)
    return loader, images[:HELD_OUT], labels[:HELD_OUT]


def train(epochs):
    """Return each model's accuracy on the held-out digits."""
    torch.manual_seed(0)
    loader, test_images, test_labels = digits()
    models = {build.__name__: build().npu() for build in (perceptron, convolutional)}
    optimizers = [torch.optim.Adam(model.parameters(), lr=0.01) for model in models.values()]
    scaler = amp.GradScaler()

    for _ in range(epochs):
        for images, labels in loader:
            images, labels = images.npu(), labels.npu()
            with amp.autocast():
                losses = [nn.functional.cross_entropy(model(images), labels) for model in models.values()]
            for loss in losses:
                scaler.scale(loss).backward()
            for optimizer in optimizers:
                scaler.step(optimizer)
                optimizer.zero_grad()
            scaler.update()

    with torch.no_grad(), amp.autocast():
        guesses = {name: model(test_images.npu()).argmax(1).cpu() for name, model in models.items()}
    return {name: (guess == test_labels).float().mean().item() for name, guess in guesses.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=6)
    for name, accuracy in train(parser.parse_args().epochs).items():
        print(f"{name}: {accuracy:.1%} of {HELD_OUT} held-out digits")
