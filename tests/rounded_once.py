"""The promise for halves: an op and its backward each compute in float32 and round once."""

import ml_dtypes
import numpy as np

import minitensor as paddle

HALVES = ["float16", "bfloat16"]


def check_rounded_once(function, dtype, *arrays, gradients=True):
    """Assert that `function` of halves gives its float32 result, rounded. Float arrays are the inputs."""
    found = []
    for width in dtype, "float32":
        inputs = [paddle.to_tensor(array).astype(dtype).astype(width).detach() for array in arrays]
        for x in inputs:
            x.stop_gradient = False
        out = function(*inputs)
        assert out.dtype == inputs[0].dtype
        weights = np.random.default_rng(0).standard_normal(out.shape)
        out.backward(paddle.to_tensor(weights).astype(dtype).astype(width))
        results = [out, *(x.grad for x in inputs if gradients and x.grad is not None)]
        found.append([np.asarray(result.astype(dtype)) for result in results])
    assert len(found[0]) > 1 or not gradients
    for half, wide in zip(*found, strict=True):
        np.testing.assert_array_equal(half, wide)


def ulp(values, half):
    """The distance from each value to the next one of a half type."""
    limits = ml_dtypes.finfo(getattr(ml_dtypes, half, half))
    magnitudes = np.maximum(np.abs(values), float(limits.smallest_normal))
    return float(limits.eps) * 2.0 ** np.floor(np.log2(magnitudes))


def check_half_gradients(function, half, *arrays, ulps=None, seed=0):
    """Assert that gradients in a half type are those in float64, of the same rounded inputs and cotangents.

    Each element must be the float64 one correctly rounded, but for float32's own error. That is too much to
    ask of a function that rounds on the way, since rounded terms may cancel. Give it `ulps`: it may then be
    off by so many ulps of the largest element of the gradient or the cotangent.
    """
    found, expected = (_gradients(function, arrays, half, width, seed) for width in (half, "float64"))
    assert found, "the function gave no gradient"
    for (grad, _), (exact, cotangent) in zip(found, expected, strict=True):
        assert (grad.dtype, grad.shape) == (getattr(paddle, half), exact.shape)
        grad, exact = grad.astype("float64").numpy(), exact.numpy()
        largest = max(np.abs(exact).max(initial=0), np.abs(cotangent.numpy()).max(initial=0))
        if ulps is None:
            allowed = ulp(exact, half) / 2 + 4 * np.finfo("float32").eps * largest
        else:
            allowed = ulps * ulp(largest, half)
        excess = np.max(np.abs(grad - exact) / allowed, initial=0)
        assert excess <= 1, f"a gradient is off by {excess:.3g} times what is allowed"


def _gradients(function, arrays, half, width, seed):
    """The gradient from each output to each input, with the random cotangent that it came from."""

    def rounded(array):
        return paddle.to_tensor(array).astype(half).astype(width).detach()

    inputs = [rounded(array) if array.dtype.kind == "f" else paddle.to_tensor(array) for array in arrays]
    floats = [x for x in inputs if x.is_floating_point()]
    for x in floats:
        x.stop_gradient = False
    outputs, random, pairs = function(*inputs), np.random.default_rng(seed), []
    for out in outputs if isinstance(outputs, list) else [outputs]:
        if paddle.is_tensor(out) and not out.stop_gradient:
            cotangent = rounded(random.standard_normal(out.shape))
            grads = paddle.grad(out, floats, cotangent, retain_graph=True, allow_unused=True)
            pairs += [(grad, cotangent) for grad in grads if grad is not None]
    return pairs
