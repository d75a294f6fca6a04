"""The Tensor itself: its properties, its printed form, and values on their way in and out."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

import minitensor as paddle

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]


def test_shape_and_size_serve_both_dialects():
    x = paddle.zeros([2, 3], "float16")
    assert x.shape == [2, 3] == x.size()
    batch = (1,)
    assert (x.shape == (2, 3), x.shape != (2, 3), batch + x.shape[1:] + batch) == (True, False, (1, 3, 1))
    assert (x.size, x.size(-1), x.shape.numel(), x.dim(), len(x)) == (6, 3, 6, 2, 2)
    assert (x.itemsize, x.T.strides, x.stride(0), x[1].data_ptr() - x.data_ptr()) == (2, [1, 3], 3, 6)
    assert (x.is_contiguous(), x.T.is_contiguous(), x.T.contiguous().is_contiguous()) == (True, False, True)


@pytest.mark.parametrize(
    ("data", "dtype", "values"),
    [
        (1, "int64", 1),
        (True, "bool", True),
        ([1, 2.5], "float32", [1, 2.5]),
        ([], "float32", []),
        (range(2), "int64", [0, 1]),
        (np.float64(0.1), "float64", 0.1),
        (np.arange(3, dtype=">i4")[::-1], "int32", [2, 1, 0]),
        ([np.ones(1)], "float32", [[1]]),
        (np.array([16320], np.uint16), "bfloat16", [1.5]),
        (np.array([1.5], ml_dtypes.bfloat16), "bfloat16", [1.5]),
        ([paddle.ones([], "float16")], "float16", [1]),
        ([paddle.ones([1], "bfloat16")], "bfloat16", [[1]]),
        ([paddle.ones([], "bfloat16"), paddle.ones([], "bfloat16")], "bfloat16", [1, 1]),
        ([paddle.to_tensor(0.5), 2], "float32", [0.5, 2]),
    ],
)
def test_to_tensor(data, dtype, values):
    x = paddle.to_tensor(data)
    assert (x.dtype, x.tolist(), x.stop_gradient) == (getattr(paddle, dtype), values, True)


def test_uint16_with_another_dtype_is_numbers():
    assert paddle.to_tensor(np.array([65535], np.uint16), "float32").item() == 65535


def test_the_constructor():
    assert paddle.Tensor([1, 2]).dtype is paddle.float32
    assert paddle.Tensor(np.ones(2)).dtype is paddle.float64
    assert (paddle.Tensor(2, 3).shape, paddle.Tensor().shape) == ([2, 3], [0])


def test_values_are_copied_in_and_out():
    array = np.ones(2, np.float32)
    x = paddle.to_tensor(array)
    array[0] = x.numpy()[0] = np.asarray(x)[0] = 9
    assert x.tolist() == [1, 1]


def test_bfloat16_leaves_as_bits_only_through_numpy():
    x = paddle.to_tensor([1.5], "bfloat16")
    np.testing.assert_array_equal(x.numpy(), np.array([16320], np.uint16), strict=True)
    np.testing.assert_array_equal(np.asarray(x), np.array([1.5], np.float32), strict=True)
    assert (x.tolist(), x.item(), float(x), int(x), bool(x)) == ([1.5], 1.5, 1.5, 1, True)


def test_python_protocols():
    x = paddle.to_tensor([[1, 2], [3, 4]])
    assert [row.tolist() for row in x] == [[1, 2], [3, 4]]
    assert (x.item(2), x.item(0, 1), "abc"[x[0, 1]], 3 in x, 5 in x) == (3, 2, "c", True, False)
    assert (f"{x.float().mean():.2f}", {x: 1}[x], x == None, +x is x) == ("2.50", 1, False, True)  # noqa: E711


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_works_and_shares_nothing(dtype, duplicate):
    x = paddle.ones([2], dtype).npu(1)
    twin = duplicate(x)
    assert (twin.dtype, twin.place, paddle.concat([x, twin]).tolist()) == (x.dtype, x.place, [1] * 4)
    twin.zero_()
    assert (x.tolist(), x.inplace_version) == ([1, 1], 0)


def test_a_deep_copy_is_a_leaf_of_its_own():
    x = paddle.nn.Parameter(paddle.ones([1]))
    y = x * 2
    twin, of_result = copy.deepcopy(x), copy.deepcopy(y)
    (twin * 3 + of_result).backward()
    assert (type(twin), type(y), twin.grad.item(), x.grad) == (paddle.nn.Parameter, paddle.Tensor, 3, None)
    assert twin.name != x.name


@pytest.mark.parametrize(
    ("convert", "dtype", "place"),
    [
        (lambda x: x.to("float16"), "float16", "gpu:0"),
        (lambda x: x.to("cpu"), "float32", "cpu"),
        (lambda x: x.to("npu:1", paddle.int32, non_blocking=True), "int32", "npu:1"),
        (lambda x: x.to(device=paddle.CPUPlace(), dtype=np.float64), "float64", "cpu"),
        (lambda x: x.to(x.cpu().long()), "int64", "cpu"),
        (lambda x: x.cpu().cuda(1).half(), "float16", "gpu:1"),
        (lambda x: x.type_as(x.cpu().bool()), "bool", "gpu:0"),
        (lambda x: x.cpu().bfloat16().new_ones(1), "bfloat16", "cpu"),
        (lambda x: x.new_full([1], 1, dtype="int8", device="cpu"), "int8", "cpu"),
    ],
)
def test_other_dtypes_and_devices(convert, dtype, place):
    x = convert(paddle.ones([1]))
    assert (x.dtype, str(x.place), x.tolist()) == (getattr(paddle, dtype), f"Place({place})", [1])
    assert x.is_cuda == place.startswith("gpu")


def test_a_conversion_to_what_it_is_copies_only_on_request():
    x = paddle.ones([1])
    assert x.astype("float32") is x.to("gpu") is x.cuda() is x.contiguous() is x
    assert x.to("gpu", copy=True).data_ptr() != x.data_ptr()


def test_set_value_casts_and_data_rebinds():
    x, other = paddle.zeros([2], "float16", requires_grad=True), paddle.ones([3])
    x.set_value(np.array([0.1, 1e9]))
    assert x.tolist() == [np.float16(0.1), np.inf]
    x.data = other
    (x * 2).backward()
    assert (x.data_ptr(), x.grad.tolist()) == (other.data_ptr(), [2, 2, 2])


@pytest.mark.parametrize("share", [paddle.from_numpy, paddle.from_dlpack])
def test_sharing_an_arrays_memory(share):
    array = np.zeros((2, 3), np.float16)
    x = share(array.T)
    x[2, 0] = 1
    assert (array[0, 2], x.dtype, x.place) == (1, paddle.float16, paddle.CPUPlace())


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "bfloat16"])
def test_dlpack_both_ways(dtype):
    x = paddle.ones([2, 3], dtype)
    assert np.from_dlpack(x).ctypes.data == x.data_ptr()
    back = paddle.utils.dlpack.from_dlpack(paddle.utils.dlpack.to_dlpack(x.T[::-1]))
    assert (back.dtype, back.tolist(), back.zero_().any().item()) == (x.dtype, [[1, 1]] * 3, False)


def test_dlpack_copies_only_if_it_must_or_is_told_to():
    x, locked = paddle.ones([2], "bfloat16"), np.broadcast_to(np.ones(1), 2)
    assert paddle.from_dlpack(x).data_ptr() == x.data_ptr() != paddle.from_dlpack(x, copy=True).data_ptr()
    assert paddle.from_dlpack(locked, device="gpu").scale_(2).tolist() == [2, 2]
    with pytest.raises(BufferError, match="needs a copy"):
        paddle.from_dlpack(locked, copy=False)
    with pytest.raises(BufferError, match="bfloat16"):
        paddle.to_dlpack(x)


@pytest.mark.parametrize(
    ("data", "dtype", "text"),
    [
        (2.0, "float32", "2."),
        ([], "float32", "[]"),
        ([1.5, -2, 0.1], "bfloat16", "[1.50000000, -2.       , 0.10009766]"),
        ([np.inf, np.nan], "float16", "[inf., nan ]"),
        ([True, False], "bool", "[True , False]"),
        ([[1, 20], [3, 4]], "int64", "[[1 , 20],\n        [3 , 4 ]]"),
        ([[[1]], [[2]]], "int32", "[[[1]],\n\n        [[2]]]"),
        (range(1001), "int64", "[0   , 1   , 2   , ..., 998 , 999 , 1000]"),
    ],
)
def test_printing(data, dtype, text):
    x = paddle.to_tensor(data, dtype)
    heading = f"Tensor(shape={list(x.shape)}, dtype={dtype}, place=Place(gpu:0), stop_gradient=True,"
    assert str(x) == f"{heading}\n       {text})"


def test_printing_a_parameter_with_other_options():
    paddle.set_printoptions(precision=2, sci_mode=True)
    try:
        lines = str(paddle.nn.Parameter(paddle.to_tensor([1234.0]))).splitlines()
    finally:
        paddle.set_printoptions(precision=8, sci_mode=False)
    assert (lines[0], lines[2].strip()) == ("Parameter containing:", "[1.23e+03])")
    assert lines[1].endswith("stop_gradient=False,")
