"""Gradient clipping."""

import math

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn
from minitensor.nn.utils import clip_grad_norm_, clip_grad_value_

pytestmark = pytest.mark.filterwarnings("error")


def with_gradients(*grads, dtype="float32"):
    parameters = [paddle.create_parameter(np.shape(grad), dtype) for grad in grads]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = None if grad is None else paddle.to_tensor(grad, dtype)
    return parameters


def flat(tensors):
    return [value for tensor in tensors for value in tensor.flatten().tolist()]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    ("clip", "expected", "in_place"),
    [
        (nn.ClipGradByGlobalNorm(6.5), [1.5, -2, 6, 100], True),
        (nn.ClipGradByGlobalNorm(13), [3, -4, 12, 100], True),
        (nn.ClipGradByNorm(6), [3, -4, 6, 100], False),
        (nn.ClipGradByValue(3.5), [3, -3.5, 3.5, 100], False),
        (nn.ClipGradByValue(5, -1), [3, -1, 5, 100], False),
    ],
)
def test_clip_classes(clip, expected, in_place, dtype):
    parameters = with_gradients([3, -4], 12, [100], None, dtype=dtype)
    parameters[2].need_clip = False
    with paddle.amp.auto_cast(level="O2", use_promote=False):
        kept, grads = zip(*clip([(p, p.grad) for p in parameters]), strict=True)
    assert [p.name for p in kept] == [p.name for p in parameters[:3]]
    assert flat(grads) == expected and {grad.dtype for grad in grads} == {getattr(paddle, dtype)}
    assert flat(p.grad for p in kept) == (expected if in_place else [3, -4, 12, 100])
    assert clip([]) == []


@pytest.mark.parametrize("size", [4, 4096])
def test_the_norm_of_halves_cannot_overflow(size):
    (half,), (single,) = with_gradients([60000] * size, dtype="float16"), with_gradients([0.0])
    nn.ClipGradByGlobalNorm(1)([(half, half.grad), (single, single.grad)])
    assert set(half.grad.tolist()) == {size**-0.5}


@pytest.mark.parametrize(("p", "norm"), [(2, 13), (1, 19), (math.inf, 12), (0, 2)])
def test_clip_grad_norm(p, norm):
    parameters = with_gradients([3, -4], [12], [], None)
    result = clip_grad_norm_(parameters, 1, p)
    assert (result.item(), result.shape, result.dtype) == (norm, [], paddle.float32)
    clipped = flat(p.grad for p in parameters[:3])
    assert clipped == pytest.approx([3 / norm, -4 / norm, 12 / norm])
    clip_grad_norm_(parameters, 5, p)
    assert flat(p.grad for p in parameters[:3]) == clipped


def test_forms_of_parameters():
    (parameter,) = with_gradients([3, -4])
    assert clip_grad_norm_(parameter, 10).item() == 5
    assert clip_grad_norm_(with_gradients(None), 1).item() == 0
    with pytest.warns(paddle.UpstreamWarning, match="iterator"):
        clip_grad_norm_(iter([parameter]), 2.5)
    clip_grad_value_(parameter, 1.75)
    assert parameter.grad.tolist() == pytest.approx([1.5, -1.75])


@pytest.mark.parametrize("bad", [math.inf, math.nan])
def test_clipping_does_not_hide_an_overflow(bad):
    (parameter,) = with_gradients([bad, 1])
    with pytest.raises(RuntimeError, match="non-finite"):
        clip_grad_norm_(parameter, 1, error_if_nonfinite=True)
    assert parameter.grad[1].item() == 1
    nn.ClipGradByGlobalNorm(1)([(parameter, parameter.grad)])
    assert math.isnan(parameter.grad[0].item())


def test_a_saturating_device_flags_an_overflowing_norm():
    with paddle.device.simulate("ascend910a"):
        assert math.isfinite(clip_grad_norm_(with_gradients([1e30], [1e30]), 1).item())
        assert paddle.device.get_float_status()


def test_backward_notices_a_clipped_gradient():
    (parameter,) = with_gradients([3, -4])
    loss = (parameter * parameter.grad).sum()
    clip_grad_norm_(parameter, 1)
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: nn.ClipGradByValue(-1), ValueError, "must not be above"),
        (lambda: nn.ClipGradByGlobalNorm(-1), ValueError, "negative"),
        (lambda: clip_grad_norm_([], -1), ValueError, "max_norm"),
        (lambda: clip_grad_norm_([], 1, 3), ValueError, "norm_type"),
        (lambda: clip_grad_value_([nn.Identity()], 1), TypeError, "must be a Tensor"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
