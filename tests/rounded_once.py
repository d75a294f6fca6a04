"""The promise for halves: an op and its backward each compute in float32 and round once."""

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
