"""Ops with a backward pass of the user's own."""

import gc
import weakref

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor.autograd import PyLayer


def layer(forward, backward):
    return type("Custom", (PyLayer,), {"forward": staticmethod(forward), "backward": staticmethod(backward)})


def leaf(*values):
    return paddle.to_tensor(values, "float32", stop_gradient=False)


class ExpAndProduct(PyLayer):
    @staticmethod
    def forward(ctx, x, factor, y):
        exp = x.exp()
        ctx.factor = factor
        ctx.save_for_backward(x, y, exp)
        return exp, "label", x * y * factor

    @staticmethod
    def backward(ctx, of_exp, of_product):
        x, y, exp = ctx.saved_tensor()
        return of_exp * exp + of_product * y * ctx.factor, of_product * x * ctx.factor


@pytest.mark.parametrize("used", [slice(0, None, 2), slice(0, 1), slice(2, 3)])
def test_first_and_second_derivatives_through_saved_inputs_and_outputs(used):
    check_gradients(
        lambda x, y: ExpAndProduct.apply(x, 3, y=y)[used], *np.random.default_rng(0).random((2, 3))
    )


def test_backward_replaces_what_forward_did():
    straight_through = layer(lambda ctx, x: x.round(), lambda ctx, grad: grad)
    reversal = layer(lambda ctx, x: x, lambda ctx, grad: -grad)
    x = leaf(1.4)
    y = reversal.apply(straight_through.apply(x)) * 2 + reversal.apply(x)
    y.backward()
    assert (y.item(), x.grad.item(), x.is_leaf) == (pytest.approx(3.4), -3, True)


def test_lists_of_tensors_and_inputs_without_a_gradient():
    custom = layer(lambda ctx, xs: [xs[0] * xs[1]], lambda ctx, grad: [grad * 7, None])
    x = leaf(1)
    custom.apply([x, paddle.ones([1])])[0].backward()
    assert x.grad.item() == 7
    assert custom.apply([x.detach(), x.detach()])[0].stop_gradient
    with paddle.no_grad():
        assert custom.apply([x, x])[0].stop_gradient


@pytest.mark.parametrize(("materialize", "expected"), [(True, [0]), (False, None)])
def test_outputs_that_get_no_gradient(materialize, expected):
    seen = []

    def forward(ctx, x):
        constant = x + 1
        ctx.mark_non_differentiable(constant)
        ctx.set_materialize_grads(materialize)
        return x * 1, constant

    y, constant = layer(forward, lambda ctx, grad, other: seen.append(other) or grad).apply(leaf(1))
    y.backward()
    assert constant.stop_gradient
    assert (None if seen[0] is None else seen[0].tolist()) == expected


def test_backward_runs_under_the_auto_cast_of_forward():
    dtypes = []
    custom = layer(lambda ctx, x: x * 1, lambda ctx, grad: dtypes.append((grad @ grad).dtype) or grad)
    with paddle.amp.auto_cast():
        y = custom.apply(leaf(1))
    y.backward()
    assert dtypes == [paddle.float16]


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (
            lambda ctx, grad: (grad, grad),
            ValueError,
            "Custom.backward returned 2 gradients, but forward took 1",
        ),
        (lambda ctx, grad: grad.tile([2]), ValueError, r"Custom.backward: input 0 has shape \[1\]"),
        (lambda ctx, grad: 1.0, TypeError, "must be a Tensor, got float"),
        (PyLayer.backward, NotImplementedError, "must define the static method backward"),
    ],
)
def test_a_wrong_backward_is_named(backward, error, message):
    with pytest.raises(error, match=message):
        layer(lambda ctx, x: x * 1, backward).apply(leaf(1)).backward()


def test_saved_tensors_are_checked_and_then_freed():
    x = leaf(1)
    exp = ExpAndProduct.apply(x, 1, x)[0]
    exp.backward()
    with pytest.raises(RuntimeError, match=r"backward of ExpAndProduct.*second time"):
        exp.backward()
    exp = ExpAndProduct.apply(x, 1, x)[0]
    x.set_value([2.0])
    with pytest.raises(RuntimeError, match=r"backward of ExpAndProduct.*modified"):
        exp.backward()


def test_a_saved_output_makes_no_cycle():
    gc.disable()
    try:
        saved = weakref.ref(ExpAndProduct.apply(leaf(1), 1, leaf(1))[0]._array)
        assert saved() is None
    finally:
        gc.enable()


def test_a_saved_output_gets_both_its_gradients_in_a_second_derivative():
    class Exp(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(y := x.exp())
            return y

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensor()[0]

    x = paddle.to_tensor(0.0, stop_gradient=False)
    (slope,) = paddle.grad(Exp.apply(x) ** 2, x, create_graph=True)
    assert paddle.grad(slope, x)[0].item() == 4  # of exp(2x)
