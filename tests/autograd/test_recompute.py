import weakref

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn
from minitensor._common.recompute import recompute


def gradients(call, dtype):
    paddle.seed(0)
    block = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Dropout(), nn.LayerNorm(8))
    x = paddle.randn([4, 8]).requires_grad_()

    def residual(h, *, gain):
        return h + call(block, h) * gain, "not a tensor"

    with paddle.amp.auto_cast(dtype=dtype):
        h = call(residual, call(residual, x, gain=3)[0], gain=x)[0] + block(x)
    h.square().sum().backward()
    return [each.grad.numpy() for each in (x, *block.parameters())], paddle.rand([1]).item()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_no_gradient_bit_changes_and_the_random_stream_goes_on(dtype):
    np.testing.assert_equal(gradients(recompute, dtype), gradients(lambda f, *a, **k: f(*a, **k), dtype))


def test_activations_are_freed_and_computed_again():
    hidden = []

    def function(x):
        inner = x.sin()
        hidden.append(weakref.ref(inner._array))
        return inner.sin()

    x = paddle.to_tensor(0.5, stop_gradient=False)
    y = recompute(function, x)
    assert [each() for each in hidden] == [None]
    (grad,) = paddle.grad(y, x)
    assert len(hidden) == 2
    assert grad.item() == pytest.approx(np.cos(np.sin(0.5)) * np.cos(0.5))


def test_a_function_that_does_not_repeat_itself_is_refused():
    steps = iter([paddle.sin, lambda x: x.sin().sin()])
    y = recompute(lambda x: next(steps)(x), paddle.to_tensor(0.5, stop_gradient=False))
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()
