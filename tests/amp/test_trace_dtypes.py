from concurrent.futures import ThreadPoolExecutor

import pytest

import minitensor as paddle
from minitensor import nn
from minitensor.amp.debugging import trace_dtypes

F16, F32 = "float16", "float32"


class Model(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 2), nn.ReLU())

    def forward(self, x):
        return nn.Tanh()(self.body(x) + x)  # no sublayer, so it counts as part of the model


def test_a_row_for_each_forward_op_with_its_inputs_as_they_were_given():
    model, x = Model(), paddle.ones([1, 2])
    with trace_dtypes() as rows:
        with paddle.amp.auto_cast():
            loss = model(x).astype(F16).sum()
        loss.backward()
    model(x)
    assert rows == [
        ("linear_v2", "body.0", (F32, F32, F32), F16, "white list"),
        ("relu", "body.1", (F16,), F16, "no input is float32"),
        ("elementwise_add", "", (F16, F32), F32, "an input is float32"),
        ("tanh", "", (F32,), F32, "an input is float32"),
        ("cast", None, (F32,), F16, "auto_cast leaves this op alone"),
        ("reduce_sum", None, (F16,), F32, "black list"),
    ]


@pytest.mark.parametrize(
    ("options", "inputs", "dtype", "reason"),
    [
        ({"enable": False}, (F16, F32), F32, "auto_cast is off"),
        ({"level": "OD"}, (F16, F16), F32, "OD casts only the white list"),
        ({"level": "O2", "use_promote": False}, (F32, F16), F16, "promotion is off"),
        ({"dtype": "bfloat16"}, (F16, F16), "bfloat16", "no input is float32"),
        ({}, ("float64", F16), "float64", "auto_cast leaves these dtypes alone"),
        ({}, ("int64", "int64"), "int64", "auto_cast leaves these dtypes alone"),
    ],
)
def test_each_reason(options, inputs, dtype, reason):
    x, y = (paddle.ones([2], each) for each in inputs)
    with trace_dtypes() as rows, paddle.amp.auto_cast(**options):
        result = x + y
    assert rows == [("elementwise_add", None, inputs, dtype, reason)]
    assert result.dtype == getattr(paddle, dtype)


def test_a_failed_op_and_another_thread_leave_no_trace():
    model, x = Model(), paddle.ones([1, 2])
    with trace_dtypes() as rows, paddle.amp.auto_cast(), ThreadPoolExecutor(1) as pool:
        with pytest.raises(ValueError, match="rows of x"):
            model(paddle.ones([1, 3]))
        pool.submit(model, x).result()
        x.exp()
    assert rows == [("exp", None, (F32,), F32, "black list")]
