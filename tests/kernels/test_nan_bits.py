"""A kernel and its rule may give NaNs of different signs and payloads. Only the raw bits may show it."""

import itertools

import numpy as np
import pytest

import minitensor as paddle
import op_table
from minitensor import kernels, testing
from minitensor.core.rounding import widen
from minitensor.nn import functional as F

# The sign and the payload of quiet NaNs. Arithmetic makes no others.
NANS = {
    "float16": [0x7E00, 0xFE00, 0x7FFF, 0xFF55],
    "float32": [0x7FC00000, 0xFFC00000, 0x7FFFFFFF, 0xFFD55555],
}


def nans(dtype):
    return np.array(NANS[dtype], f"u{np.dtype(dtype).itemsize}").view(dtype)


def results(case, dtype, choices):
    tensors = []
    for array in case.draw(seed=0):
        if array.dtype.kind == "f":
            array = array.astype(dtype)
            array.flat[::2] = choices
        tensors.append(paddle.to_tensor(array))
    paddle.seed(0)
    try:
        return [str(widen(np.asarray(each)).tolist()) for each in case(paddle, *tensors)]
    except (ValueError, np.linalg.LinAlgError) as error:
        return str(error)


@pytest.mark.filterwarnings("ignore::minitensor.UpstreamWarning")
def test_no_op_tells_one_nan_from_another(monkeypatch):
    monkeypatch.setattr(kernels, "ENABLED", False)  # which saves compiling: they are held to the rules
    for case, dtype in itertools.product(op_table.CASES, NANS):
        if case.inputs and (dtype == "float32" or "wide" not in case.flags):
            plain = results(case, dtype, nans(dtype)[:1])
            assert results(case, dtype, nans(dtype)[1:]) == plain, (case.name, dtype)


@pytest.mark.parametrize("dtype", NANS)
def test_nor_does_printing(dtype):
    assert len({repr(paddle.to_tensor(np.array([each, 1], dtype))) for each in nans(dtype)}) == 1


@pytest.mark.parametrize("dtype", NANS)
def test_nor_does_assert_deterministic(dtype):
    each = iter(nans(dtype))
    testing.assert_deterministic(lambda: paddle.to_tensor(next(each)), runs=4)
    zeros = iter(np.array([[np.nan, 0.0], [np.nan, -0.0]], dtype))
    with pytest.raises(AssertionError, match="differs between run 1 and run 2"):
        testing.assert_deterministic(lambda: paddle.to_tensor(next(zeros)), runs=2)


def test_a_kernel_that_takes_over_between_runs_is_not_blamed(monkeypatch, always_kernels):
    runs = iter([0, 1])

    def function():
        monkeypatch.setattr(kernels, "ENABLED", bool(run := next(runs)))
        x = paddle.randn([2, 8]).requires_grad_()
        F.softmax(x).backward(x.detach())
        return paddle.exp(paddle.full([1], float(run)))

    with pytest.raises(AssertionError, match="The first op to vary is exp"):
        testing.assert_deterministic(function, runs=2)
