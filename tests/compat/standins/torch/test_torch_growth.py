"""As `tests/test_growth.py`, for the torch dialect's own code."""

import pytest
import torch
from torch import nn

from minitensor.core.observers import Observer


@pytest.mark.parametrize("cut", [list, torch.unbind, lambda x: x.split(1), lambda x: x.chunk(len(x))])
def test_the_parts_gradients_are_put_together_once(cut):
    class Elements(Observer):
        count = 0

        def on_op(self, call):
            self.count += call.outputs[0].numel()

    x = torch.ones(100, 10, requires_grad=True)
    with Elements() as elements:
        sum(i * part.sum() for i, part in enumerate(cut(x))).backward()
    assert elements.count < 10 * x.numel() and x.grad[:, 0].tolist() == list(range(100))


def test_a_key_is_looked_at_once_for_each_level():
    looks = []

    class Key(str):
        def startswith(self, prefix):
            looks.append(self)
            return super().startswith(prefix)

    model = nn.Sequential(*[nn.Linear(1, 1) for _ in range(100)])
    model.load_state_dict({Key(key): value for key, value in model.state_dict().items()})
    assert len(looks) < 10 * 200


def test_an_index_is_a_place_whatever_the_names():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.GELU()
    modules = nn.ModuleList([a])
    modules.add_module("named", b)
    modules.insert(0, c)
    assert [modules[i] for i in range(-3, 3)] == [c, a, b] * 2
