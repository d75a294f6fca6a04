"""The backward pass: what is recorded, what accumulates, hooks, `paddle.grad`, and freeing the graph."""

import gc
import threading
import weakref

import pytest

import minitensor as paddle


def leaf(*values, dtype="float32"):
    return paddle.to_tensor(values, dtype, stop_gradient=False)


def test_only_what_depends_on_a_leaf_is_recorded():
    x, constant = leaf(2), paddle.ones([1])
    assert [y.stop_gradient for y in (x * constant, constant * 2, x.detach(), x > 0)] == [
        False,
        True,
        True,
        True,
    ]
    assert [y.is_leaf for y in (x, x * 2, constant * 2)] == [True, False, True]
    (x * constant).backward()
    assert (x.grad.item(), constant.grad) == (1, None)


def test_stop_gradient_cuts_the_graph_from_then_on():
    x = leaf(3)
    y = x * 2
    y.stop_gradient = True
    (y * x).backward()
    assert x.grad.item() == 6


def test_a_leaf_frozen_after_the_forward_pass_gets_nothing():
    x = leaf(3)
    y = x * 2
    x.stop_gradient = True
    y.backward()
    assert x.grad is None


def test_gradients_accumulate_until_cleared():
    x = leaf(1, 2)
    for _ in range(2):
        (x * x + x).backward()
    assert x.grad.tolist() == [6, 10]
    x.clear_grad()
    assert x.grad.tolist() == [0, 0]
    x.clear_gradient(False)
    assert x.grad is None


def test_each_gradient_owns_its_memory():
    x, y, seed = leaf(1), leaf(1), paddle.ones([1])
    (x + y).backward(seed)
    x.grad.zero_()
    assert (y.grad.item(), seed.item()) == (1, 1)


def test_an_assigned_gradient_is_added_to():
    x = leaf(1, dtype="float16")
    x.grad = paddle.to_tensor([3.0])
    (x * 2).backward()
    assert (x.grad.dtype, x.gradient().tolist()) == (paddle.float16, [5])
    with pytest.raises(ValueError, match=r"float32\[2\] cannot be the gradient of float16\[1\]"):
        x.grad = paddle.ones([2])


def test_the_graph_is_freed_unless_retained():
    x = leaf(3)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match=r"second time.*retain_graph=True"):
        y.backward()
    assert x.grad.item() == 12


def test_backward_from_several_outputs():
    x = leaf(1)
    y = x * 2
    paddle.autograd.backward([y, y * 3], [paddle.to_tensor([10.0]), None])
    assert x.grad.item() == 26


def test_a_gradient_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"has shape \[2\], but the gradient given is float32\[3\]"):
        leaf(1, 2).backward(paddle.ones([3]))


def test_only_leaves_keep_a_gradient_unless_asked():
    x = leaf(1)
    kept, dropped = x * 2, x * 3
    kept.retain_grads()
    kept.retain_grads()
    (kept * 5 + dropped).backward()
    assert (kept.grad.item(), dropped.grad, x.grad.item()) == (5, None, 13)


def test_hooks_see_the_whole_gradient_in_order_and_may_replace_it():
    x, seen = leaf(1), []
    y = x * 2
    y.register_hook(lambda grad: grad * 10)
    y.register_hook(lambda grad: seen.append(grad.item()))
    removed = y.register_hook(lambda grad: grad * 0)
    x.register_hook(lambda grad: grad + 1)
    assert (removed.remove(), removed.remove()) == (True, False)
    (y + y * 2).backward()
    assert (seen, x.grad.item()) == ([30], 61)


def test_a_hook_that_writes_harms_no_other_gradient():
    x, y = leaf(1), leaf(1)
    y.register_hook(lambda grad: grad.zero_())
    (x + y).backward()
    assert (x.grad.item(), y.grad.item()) == (1, 0)


def test_bad_hooks_are_refused_and_leave_no_gradient():
    x, y = leaf(1), leaf(1)
    with pytest.raises(RuntimeError, match="stop_gradient=False"):
        x.detach().register_hook(print)
    x.register_hook(lambda grad: 1.0)
    with pytest.raises(TypeError, match="must be a Tensor, got float"):
        (x + y).backward()
    assert (x.grad, y.grad, paddle.is_grad_enabled()) == (None, None, True)


def test_grad_modes_nest_and_decorate():
    x = leaf(1)

    def records():
        return not (x * 2).stop_gradient

    with paddle.no_grad():
        assert not records()
        assert paddle.enable_grad()(records)()
        with paddle.set_grad_enabled(True):
            assert records()
    assert (paddle.no_grad()(records)(), paddle.no_grad(records)(), records()) == (False, False, True)


def test_no_grad_covers_a_generator_but_neither_its_consumer_nor_another_thread():
    @paddle.no_grad()
    def modes():
        yield paddle.is_grad_enabled()

    assert [(inside, paddle.is_grad_enabled()) for inside in modes()] == [(False, True)]
    seen = []
    with paddle.no_grad():
        thread = threading.Thread(target=lambda: seen.append(paddle.is_grad_enabled()))
        thread.start()
        thread.join()
    assert seen == [True]


def test_grad_reaches_leaves_and_intermediates_and_fills_nothing():
    x = leaf(3)
    y = x * x
    found = paddle.grad([y * 2, y], [x, y], [None, paddle.to_tensor([10.0])])
    assert [each.item() for each in found] == [72, 12]
    assert (x.grad, found[0].stop_gradient) == (None, True)


def test_grad_of_an_unused_input():
    x, unused = leaf(1), leaf(1)
    assert paddle.grad(x * 2, [x, unused], allow_unused=True)[1] is None
    with pytest.raises(ValueError, match=r"input 1 does not appear.*allow_unused=True"):
        paddle.grad(x * 2, [x, unused])
    with pytest.raises(ValueError, match="input 0 has stop_gradient=True"):
        paddle.grad(x * 2, x.detach())


def test_no_grad_vars_are_constants():
    x = leaf(3)
    y = x * 2
    assert paddle.grad(x * y, x, no_grad_vars=y)[0].item() == 6


def test_grad_keeps_the_graph_only_on_request():
    x = leaf(3)
    y = x * x
    paddle.grad(y, x, retain_graph=True)
    paddle.grad(y, x, create_graph=True)
    paddle.grad(y, x)
    with pytest.raises(RuntimeError, match="second time"):
        paddle.grad(y, x)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"only_inputs": False}, "only_inputs"), ({"grad_outputs": [None, None]}, "got 2")],
)
def test_bad_options_of_grad(options, message):
    x = leaf(1)
    with pytest.raises(ValueError, match=message):
        paddle.grad(x * 2, x, **options)


def test_a_gradient_penalty_and_a_third_derivative():
    x = leaf(2)
    (first,) = paddle.grad(x**4, x, create_graph=True)
    (second,) = paddle.grad(first, x, create_graph=True)
    second.backward()
    assert (first.item(), second.item(), x.grad.item()) == (32, 48, 48)


def test_a_move_warns_only_when_a_gradient_flows_through_it():
    x = leaf(1)
    moved = (x * 2).cpu()
    assert x.cpu().is_leaf
    with pytest.warns(paddle.UpstreamWarning, match="from gpu:0 to cpu"):
        moved.backward()
    assert (x.grad.item(), x.grad.place) == (2, x.place)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_very_deep_graph_runs_and_is_freed_by_reference_counting(no_collector):
    x = leaf(1, dtype="float64")
    y = x.clone()
    first = weakref.ref(y._node)
    for _ in range(200_000):
        y = y.clone()
    y.backward()
    del y
    assert (x.grad.item(), first()) == (1, None)


@pytest.mark.parametrize("run_backward", [False, True])
def test_a_saved_output_makes_no_cycle(no_collector, run_backward):
    y = leaf(1).exp()
    y.retain_grads()
    loss, saved = y * y, weakref.ref(y._array)
    del y
    assert saved() is not None
    if run_backward:
        loss.backward()
    else:
        del loss
    assert saved() is None
