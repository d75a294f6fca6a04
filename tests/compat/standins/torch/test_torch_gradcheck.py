"""torch.autograd.gradcheck."""

import pytest
import torch
from torch.autograd import gradcheck
from torch.autograd.gradcheck import GradcheckError


class Scaled(torch.autograd.Function):
    """Three times its input, with whatever slope it is told to claim."""

    @staticmethod
    def forward(ctx, x, slope):
        ctx.slope = slope
        return 3 * x

    @staticmethod
    def backward(ctx, grad):
        return ctx.slope * grad, None


def test_a_right_backward_pass_is_passed_and_the_inputs_are_left_alone():
    x, y = (torch.randn(2, 3, dtype=torch.float64, requires_grad=True) for _ in "xy")
    before = x.tolist()
    assert gradcheck(lambda x, y: (x @ y.T, x.T, y.argmax(), Scaled.apply(y, 3)), (x, y))
    assert x.tolist() == before and x.grad is None


@pytest.mark.parametrize("wrong", [lambda x: Scaled.apply(x, 3.1), lambda x: x.detach() * 2])
def test_a_wrong_one_is_found(wrong):
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    assert not gradcheck(wrong, x, raise_exception=False)
    with pytest.raises(GradcheckError, match="output 1 with respect to input 0"):
        gradcheck(lambda x: (x.sin(), wrong(x)), x)


def test_unsuitable_inputs():
    with pytest.raises(ValueError, match="at least one input"):
        gradcheck(torch.sin, torch.ones(1))
    with pytest.warns(UserWarning, match="float64"):
        gradcheck(torch.sin, torch.ones(1, requires_grad=True), raise_exception=False)
