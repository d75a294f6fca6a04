"""Train one network on scikit-learn's digits at each of APEX's four levels.

usage: python -m minitensor run --device ascend910a examples/apex_levels.py [--epochs N]

The scale starts too high on purpose. On a 910A no gradient ever shows an inf, so it is the float status
that makes APEX skip those steps and lower the scale.
"""

import argparse

import torch
from apex import amp
from npu_two_models import digits
from torch import nn


def train(level, epochs):
    """Return the accuracy on held-out digits, the dtype of the weights, and the last loss scale."""
    torch.manual_seed(0)
    loader, test_images, test_labels = digits()
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 10))
    model.npu()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    model, optimizer = amp.initialize(
        model, optimizer, opt_level=level, dynamic_init_scale=2**20, verbosity=0
    )

    for _ in range(epochs):
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images.npu()), labels.npu())
            optimizer.zero_grad()
            with amp.scale_loss(loss, optimizer) as scaled_loss:
                scaled_loss.backward()
            nn.utils.clip_grad_norm_(amp.master_params(optimizer), 5.0)  # they are unscaled by now
            optimizer.step()

    with torch.no_grad():
        guesses = model.eval()(test_images.npu()).argmax(1).cpu()
    accuracy = (guesses == test_labels).float().mean().item()
    return accuracy, model[1].weight.dtype, amp.state_dict()["loss_scaler0"]["loss_scale"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=4)
    epochs = parser.parse_args().epochs
    for level in "O0", "O1", "O2", "O3":
        print("{}: accuracy {:.1%}, weights {}, loss scale {:g}".format(level, *train(level, epochs)))
