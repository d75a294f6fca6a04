"""Derivatives against central finite differences, along one random direction."""

import numpy as np

import minitensor as paddle

STEP = 1e-6


def check_gradients(function, *arrays, order=2, tolerance=1e-5):
    """Assert that the derivatives of `function(*tensors)`, up to `order`, are right at `arrays`.

    Float arrays become float64 tensors and are differentiated. Other arrays become constant tensors,
    and anything else is passed as it is. `function` returns a tensor or a sequence of them.
    """
    random = np.random.default_rng(0)
    varied = [i for i, array in enumerate(arrays) if _is_array(array) and array.dtype.kind == "f"]
    assert varied, "check_gradients needs a float array"

    def of_varied(*tensors):
        arguments = [paddle.to_tensor(array) if _is_array(array) else array for array in arrays]
        for i, tensor in zip(varied, tensors, strict=True):
            arguments[i] = tensor
        return function(*arguments)

    point = [np.asarray(arrays[i], np.float64) for i in varied]
    outputs = of_varied
    for n in range(1, order + 1):
        # The next order checks the gradient as a function of the point and of the outputs' own gradients.
        weights = [random.standard_normal(y.shape) for y in _floats(outputs(*_leaves(point)))]
        gradient = _gradient_of(outputs, len(point))
        found = gradient(*_leaves(point + weights), create_graph=False)
        for i, (array, grad) in enumerate(zip(point, found, strict=True)):
            assert (tuple(grad.shape), grad.dtype) == (array.shape, paddle.float64)
            direction = random.standard_normal(array.shape)
            above, below = (
                _projection(outputs, [*point[:i], array + step * direction, *point[i + 1 :]], weights)
                for step in (STEP, -STEP)
            )
            np.testing.assert_allclose(
                np.sum(grad.numpy() * direction),
                (above - below) / (2 * STEP),
                rtol=tolerance,
                atol=tolerance,
                equal_nan=False,
                err_msg=f"derivative of order {n} with respect to float input {i}",
            )
        outputs, point = gradient, point + weights


def _is_array(value):
    return isinstance(value, np.ndarray | np.generic)


def _leaves(arrays):
    return [paddle.to_tensor(np.asarray(array), stop_gradient=False) for array in arrays]


def _floats(result):
    tensors = [result] if isinstance(result, paddle.Tensor) else result
    floats = [y for y in tensors if y is not None and y.is_floating_point()]
    assert floats, "the function gave no float tensor"
    return floats


def _projection(function, point, weights):
    outputs = _floats(function(*_leaves(point)))
    return sum(np.sum(y.numpy() * weight) for y, weight in zip(outputs, weights, strict=True))


def _gradient_of(function, count):
    """The function from `count` inputs, followed by a gradient for each output, to the inputs' gradients."""

    def gradient(*tensors, create_graph=True):
        inputs, weights = tensors[:count], tensors[count:]
        pairs = zip(_floats(function(*inputs)), weights, strict=True)
        live = [(y, weight.astype(y.dtype)) for y, weight in pairs if not y.stop_gradient]
        found = [None] * count
        if live:
            outputs, grads = zip(*live, strict=True)
            found = paddle.grad(outputs, inputs, grads, create_graph=create_graph, allow_unused=True)
        return [paddle.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found, strict=True)]

    return gradient
