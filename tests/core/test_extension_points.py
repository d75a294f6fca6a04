"""What the engine promises to those who add a format, an op with several outputs, or a matrix unit."""

import ml_dtypes
import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor.core import formats, op


@pytest.fixture
def float8(always_kernels):
    yield formats.Format(ml_dtypes.float8_e4m3, compute=np.float32).name
    del formats.FORMAT_OF[np.dtype(ml_dtypes.float8_e4m3)]


def test_a_new_format_is_one_record(float8):
    ones = paddle.ones([128], float8)
    assert ones.sum().item() == ones.dot(ones).item() == 128  # added up in float8, they would stop at 16
    assert (ones.sum().dtype, paddle.finfo(float8).max) == (paddle.dtype(float8), 240)

    x = paddle.to_tensor(np.linspace(-3, 3, 2048), float8, stop_gradient=False)
    paddle.tanh(x).backward()
    out = np.tanh(x.numpy().astype(np.float64)).astype(x.numpy().dtype).astype(np.float32)
    np.testing.assert_array_equal(x.grad.numpy(), (1 - out * out).astype(x.numpy().dtype))

    with paddle.device.simulate("ascend910b-saturate"):
        assert (paddle.full([2], 192, float8) * 2 == 240).all() and paddle.device.get_float_status()


@pytest.fixture
def polar():
    calls = []

    @op.define_op("polar", outputs=("x", "y"))
    def polar(radius, angle):
        return radius * np.cos(angle), radius * np.sin(angle)

    @polar.derivative("radius", "angle")
    def _(grad, angle, x, y):
        calls.append(grad[0].dtype)
        return grad[0] * paddle.cos(angle) + grad[1] * paddle.sin(angle), grad[1] * x - grad[0] * y

    yield polar, calls
    op.EVERY_OP.remove(polar)


@pytest.mark.parametrize("use", [lambda x, y: x * y + x, lambda x, y: y * y])
def test_an_op_with_several_outputs_has_first_and_second_derivatives(polar, use):
    check_gradients(
        lambda radius, angle: use(*polar[0](radius, angle)), np.array([1.5, 2]), np.array([0.3, 1])
    )


def test_its_outputs_are_rounded_and_its_backward_runs_once_in_float32(polar):
    function, calls = polar
    radius, angle = (paddle.to_tensor([each], "float16", stop_gradient=False) for each in (3, 0.5))
    x, y = function(radius, angle)
    (x + y).backward()
    assert [x.item(), y.item()] == [np.float16(3 * np.cos(0.5)), np.float16(3 * np.sin(0.5))]
    assert calls == [paddle.float32]
    assert radius.grad.item() == np.float16(np.cos(0.5) + np.sin(0.5))
    assert angle.grad.item() == np.float16(x.item() - y.item())


def test_a_plan_is_not_reused_for_other_formats_ranks_or_policies():
    half, single = paddle.ones([1], "float16"), paddle.ones([1])
    for _ in range(2):
        assert [(half + y).dtype for y in (half, single, single[0], 1.0)] == [
            half.dtype,
            single.dtype,
            half.dtype,
            half.dtype,
        ]
        for black, expected in ([], paddle.float16), (["matmul_v2"], paddle.float32):
            with paddle.amp.auto_cast(custom_black_list=black):
                assert (single @ single).dtype == expected
