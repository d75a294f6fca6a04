"""Views, version counters and writes: a gradient is right, or there is an error."""

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients

VIEWS = {
    "index": lambda x: x[0],
    "slice": lambda x: x[:, ::-1],
    "reshape": lambda x: x.reshape([4]),
    "transpose": lambda x: x.T,
    "unsqueeze": lambda x: x.unsqueeze(0),
    "diagonal": lambda x: x.diagonal(),
    "unbind": lambda x: x.unbind()[1],
    "narrow": lambda x: x.narrow(0, 1, 1),
    "view of a view": lambda x: x.T[0][None],
}
COPIES = {
    "clone": lambda x: x.clone(),
    "list index": lambda x: x[[0]],
    "expand": lambda x: x.expand([1, 2, 2]),
    "flip": lambda x: x.flip(0),
    "split": lambda x: x.split(1)[0],
    "gather": lambda x: x.gather(paddle.to_tensor(0)),
    "einsum": lambda x: paddle.einsum("ij->ji", x),
    "sum of nothing": lambda x: x[0, 0].sum(),
    "round": lambda x: x.round(),
    "to_tensor": paddle.to_tensor,
    "contiguous": lambda x: x.T.contiguous(),
}
WRITES = {
    "setitem": lambda x: x.__setitem__(..., 3),
    "scale_": lambda x: x.scale_(3),
    "fill_": lambda x: x.fill_(3),
    "zero_": lambda x: x.zero_(),
    "normal_": lambda x: x.normal_(),
    "out": lambda x: paddle.add(x.detach(), x.detach(), out=x),
}
UNRECORDED = {
    "copy_": lambda x: x.copy_(paddle.zeros_like(x)),
    "set_value": lambda x: x.set_value(np.zeros(x.shape)),
    "assign": lambda x: paddle.assign(paddle.zeros_like(x), x),
    "data": lambda x: x.data.zero_(),
}


def over(name, table):
    return pytest.mark.parametrize(name, table.values(), ids=table)


def parameter():
    return paddle.ones([2, 2], requires_grad=True)


@over("view", VIEWS | {"detach": lambda x: x.detach(), "bits": lambda x: x.view("int32")})
def test_a_view_shares_values_and_version(view):
    x = paddle.ones([2, 2])
    y = view(x).zero_()
    assert (x == 0).sum() == y.size
    assert x.inplace_version == y.inplace_version == 1


@over("copy", COPIES)
def test_a_copy_shares_neither(copy):
    x = paddle.ones([2, 2])
    copy(x).zero_()
    assert (x.all().item(), x.inplace_version) == (True, 0)


@over("write", WRITES | UNRECORDED)
@over("view", {"itself": lambda x: x, "view": lambda x: x[0]})
def test_backward_refuses_a_saved_value_that_changed(write, view):
    x = parameter()
    y = x * x
    with paddle.no_grad():
        write(view(x))
    with pytest.raises(RuntimeError, match=r"backward of multiply.*modified by an inplace operation"):
        y.backward()
    assert x.grad is None


def test_a_value_that_was_not_saved_may_change():
    x = parameter()
    y = x + 1
    x.set_value(np.zeros((2, 2)))
    y.backward()
    assert x.grad.tolist() == [[1, 1], [1, 1]]


@over("write", WRITES | {"reshape_": lambda x: x.reshape_([4])})
def test_a_parameter_is_written_only_under_no_grad(write):
    x = parameter()
    with pytest.raises(ValueError, match=r"leaf Tensor.*no_grad"):
        write(x)
    assert x.tolist() == [[1, 1], [1, 1]]
    with paddle.no_grad():
        write(x)
    assert x.tolist() != [[1, 1], [1, 1]]
    (x * 2).backward()
    assert x.is_leaf
    assert (x.grad == 2).all()


@over("write", UNRECORDED)
def test_the_writes_that_a_parameter_allows(write):
    x = parameter()
    write(x)
    assert (x.any().item(), x.is_leaf, x.stop_gradient) == (False, True, False)


@over("view", VIEWS)
def test_a_recorded_write_through_a_view_is_refused(view):
    base = parameter() * 2
    with pytest.raises(RuntimeError, match=r"view of another.*x\[i, j\] = y"):
        view(base).scale_(3)
    assert (base == 2).all()


@over("view", VIEWS)
def test_a_view_from_before_a_recorded_write_is_refused(view):
    base = parameter() * 2
    stale = view(base)
    base.scale_(3)
    with pytest.raises(RuntimeError, match="view was used after a recorded in-place write"):
        stale.sum().backward()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (x * 1).multiply_(y).exp_().add_(x),
        lambda x, y: (z := x * y).multiply_(z),
        lambda x, y: (x * y).reshape([2, 2]).tanh_(),  # a view whose base is gone
        lambda x, y: (x * y).unsqueeze_(0).square_(),
        lambda x, y: paddle.zeros_like(x).add_(x).multiply_(y),
        lambda x, y: (x * y).view([2, 2]).fill_diagonal_(1.0) ** 2,
        lambda x, y: paddle.multiply(x, y, out=paddle.zeros_like(x)) ** 2,
        lambda x, y: paddle.multiply(x, y, out=paddle.zeros([1])) ** 2,
        lambda x, y: paddle.assign(x * y, paddle.zeros_like(x)) ** 2,
    ],
)
def test_recorded_writes_have_the_right_gradient(function):
    check_gradients(function, *np.random.default_rng(0).random((2, 4)))


def test_an_in_place_op_keeps_the_dtype_even_under_auto_cast():
    x = paddle.ones([2], "float16")
    with paddle.amp.auto_cast():
        x.add_(paddle.ones([2])).exp_().copy_(paddle.full([2], 3.0)).square_()
        wide = paddle.zeros([1])
        with paddle.amp.auto_cast(level="O2", use_promote=False):
            wide.copy_(paddle.to_tensor([1e-9]))
    assert (x.dtype, x.tolist()) == (paddle.float16, [9, 9])
    assert wide.item() == pytest.approx(1e-9)


@pytest.mark.parametrize("write", [lambda x: x.add_(paddle.ones([2, 2], "int64")), lambda x: x.divide_(x)])
def test_a_result_that_does_not_fit_is_refused(write):
    x = paddle.ones([2], "int64")
    with pytest.raises(ValueError, match=r"does not fit into int64\[2\]"):
        write(x)
    assert (x.tolist(), x.inplace_version) == ([1, 1], 0)


def test_augmented_assignment_makes_a_new_tensor():
    x = original = paddle.ones([1])
    x += 1
    assert (original.item(), x.item()) == (1, 2)


def test_out_by_keyword_by_position_and_for_several_results():
    x, total, values, indices = (
        paddle.to_tensor([2.0, 3.0]),
        paddle.zeros([]),
        paddle.empty([0]),
        paddle.empty([0]),
    )
    assert paddle.sum(x, out=total) is total
    assert total.item() == 5
    paddle.prod(x, None, False, None, total)
    paddle.topk(x, 1, out=(values, indices))
    assert (total.item(), values.tolist(), indices.tolist()) == (6, [3], [1])


def test_view_warns_where_paddle_would_refuse():
    with pytest.warns(paddle.UpstreamWarning, match="use reshape"):
        assert paddle.arange(4).reshape([2, 2]).T.view(-1).tolist() == [0, 2, 1, 3]
