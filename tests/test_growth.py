"""Ten times the job is ten times the work. Work is counted, in calls and in elements, and never timed."""

import sys

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn, testing
from minitensor.core.observers import Observer


def leaf(*shape):
    return paddle.ones(shape).requires_grad_()


class Block(nn.Linear):
    def forward(self, x):
        return nn.ReLU()(super().forward(x))  # a layer that is no sublayer


def train(n):
    model = nn.Sequential(*[Block(1, 1) for _ in range(n)])
    model(paddle.ones([1])).backward()
    paddle.optimizer.Adam(parameters=model.parameters()).step()
    return model


def concat(n):
    paddle.concat([leaf(1) for _ in range(10 * n)]).sum().backward()


def diagnose(n):
    with paddle.amp.diagnose() as report:
        train(n)
    str(report)


def assert_deterministic(n):
    testing.assert_deterministic(lambda: train(n), 2)


def trace_dtypes(n):
    with paddle.amp.debugging.trace_dtypes():
        train(n)


def calls(job, n):
    count, before = [0], sys.getprofile()
    sys.setprofile(lambda *event: count.append(count.pop() + 1))
    try:
        job(n)
    finally:
        sys.setprofile(before)
    return count[0]


@pytest.mark.parametrize("job", [concat, diagnose, assert_deterministic, trace_dtypes])
def test_calls(job, monkeypatch):
    monkeypatch.setattr(paddle.kernels, "ENABLED", False)  # compiling would count
    job(1)
    assert calls(job, 100) < 11 * calls(job, 10)


class Elements(Observer):
    count = 0

    def on_op(self, call):
        self.count += call.outputs[0]._array.size


CUTS = [paddle.unbind, paddle.unstack, lambda x: x.split(len(x)), lambda x: x.tensor_split(len(x))]


@pytest.mark.parametrize("cut", CUTS)
def test_elements(cut):
    with Elements() as elements:
        sum(part.sum() for part in cut(leaf(100, 10))).backward()
    assert elements.count < 10 * 1000


@pytest.mark.parametrize("cut", CUTS)
def test_parts_give_their_gradients_together_or_apart(cut):
    x = paddle.to_tensor([[1.0], [2], [3], [4]], stop_gradient=False)
    a, _, c, d = cut(x)
    (first,) = paddle.grad((a**3 + a * c).sum() + x.sum(), x, create_graph=True)
    np.testing.assert_array_equal(first, [[3 + 3 + 1], [1], [1 + 1], [1]])
    first.sum().backward()
    d.sum().backward()
    np.testing.assert_array_equal(x.grad, [[6 + 1], [0], [1], [1]])
