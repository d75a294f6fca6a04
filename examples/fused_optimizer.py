"""A fused optimizer of one's own: SGD with momentum, on torch_npu's `NpuFusedOptimizerBase`.

usage: python -m minitensor run --device ascend910b examples/fused_optimizer.py

The base class moves the parameters and their gradients into flat buffers. A subclass does the same for its
state in one hook, and updates a whole group with a few tensor operations in the other.
"""

import torch
from torch import nn
from torch.optim.optimizer import required
from torch_npu.optim.npu_fused_optim_base import NpuFusedOptimizerBase
from torch_npu.utils import npu_combine_tensors


class FusedMomentum(NpuFusedOptimizerBase):
    """`velocity = momentum * velocity + grad`, then `weight -= lr * velocity`."""

    def __init__(self, params, lr=required, momentum=0.9):
        super().__init__(params, {"lr": lr, "momentum": momentum})

    def _maybe_init_combined_states(self):
        # Everything is indexed by [group][slot]. The slots are float32 and float16.
        self.combined_param_states_indexed_by_group = [
            [{"velocity": npu_combine_tensors([self._velocity(p) for p in params])} for params in slots]
            for slots in self.params_lists_indexed_by_group
        ]
        self.is_states_combined = True

    def _velocity(self, param):
        # In `state` it is saved by `state_dict`, and it outlives a rebuilding of the buffers.
        return self.state[param].setdefault("velocity", torch.zeros_like(param))

    def _group_step(self, group_index):
        group = self.param_groups[group_index]
        for weights, grads, state in zip(
            self.combined_params_indexed_by_group[group_index],
            self.combined_grads_indexed_by_group[group_index],
            self.combined_param_states_indexed_by_group[group_index],
            strict=True,
        ):
            if weights is not None:
                state["velocity"].mul_(group["momentum"]).add_(grads)
                weights.add_(state["velocity"], alpha=-group["lr"])


def train(kind, steps=100):
    """Fit a small network to the product of two numbers. Return the first loss and the last."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 1)).npu()
    optimizer = kind(model.parameters(), lr=0.05, momentum=0.9)
    inputs = torch.randn(256, 2).npu()
    targets = inputs[:, :1] * inputs[:, 1:]
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses[0], losses[-1]


if __name__ == "__main__":
    for kind in FusedMomentum, torch.optim.SGD:
        print("{}: the loss goes from {:.4f} to {:.4f}".format(kind.__name__, *train(kind)))
