"""`x[index]` and `x[index] = value`, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import minitensor as paddle
from gradcheck import check_gradients


@st.composite
def indexed(draw):
    """An array, and a NumPy index with any mix of integers, slices, None, ..., index arrays and masks."""
    shape = draw(npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    array = np.random.default_rng(0).standard_normal(shape)
    if draw(st.booleans()):
        return array, draw(npst.basic_indices(shape, allow_newaxis=True))
    if draw(st.integers(0, 3)) == 0:
        return array, draw(npst.arrays(bool, shape[: draw(st.integers(0, len(shape)))]))
    index, gathered = [], draw(npst.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3))
    for length in shape[: draw(st.integers(0, len(shape)))]:
        positions = st.integers(-length, length - 1) if length else st.nothing()
        arrays = npst.arrays(np.int64, gathered, elements=positions) if length else st.nothing()
        index += [None] * draw(st.booleans()) + [draw(st.slices(length) | positions | arrays)]
    return array, tuple(index)


def spelled(index, convert):
    """The index with each array as a tensor, an array or a list."""
    if isinstance(index, tuple):
        return tuple(spelled(item, convert) for item in index)
    return convert(index) if isinstance(index, np.ndarray) else index


def as_list(array):
    return array.tolist() if array.size else array


CONVERTERS = st.sampled_from([paddle.to_tensor, np.asarray, as_list])


@settings(max_examples=150)
@given(indexed(), CONVERTERS)
def test_reading(drawn, convert):
    array, index = drawn
    ours = spelled(index, convert)
    np.testing.assert_array_equal(paddle.to_tensor(array)[ours], array[index], strict=True)
    check_gradients(lambda x: x[ours] ** 2, array)


@settings(max_examples=150)
@given(indexed(), CONVERTERS, st.data())
def test_writing(drawn, convert, data):
    array, index = drawn
    ours, selected = spelled(index, convert), array[index].shape
    kept = selected[data.draw(st.integers(0, len(selected))) :]
    value = np.random.default_rng(1).standard_normal([data.draw(st.sampled_from([n, 1])) for n in kept])

    def assigned(x, value):
        x = x.clone()
        x[ours] = value
        return x

    expected = array.copy()
    expected[index] = value
    np.testing.assert_array_equal(assigned(paddle.to_tensor(array), paddle.to_tensor(value)), expected)
    check_gradients(lambda x, value: assigned(x, value) ** 2, array, value)


@pytest.mark.parametrize("value", [2.5, [2.5, 2.5], np.full(2, 2.5), np.float64(2.5), paddle.full([2], 2.5)])
@pytest.mark.parametrize(
    ("dtype", "stored"), [("float16", 2.5), ("bfloat16", 2.5), ("int32", 2), ("bool", 1)]
)
def test_assignment_keeps_the_dtype(value, dtype, stored):
    x = paddle.zeros([2, 2], dtype)
    with paddle.amp.auto_cast():
        x[0] = value
    assert (x.dtype, x.tolist()) == (getattr(paddle, dtype), [[stored] * 2, [0, 0]])


def test_a_tensor_of_one_integer_acts_as_an_integer():
    x = paddle.zeros([2, 3])
    for i in paddle.arange(2):
        x[i][i : i + 2] = 1
    assert x.tolist() == [[1, 1, 0], [0, 1, 1]]


def test_a_tensor_may_be_its_own_index_or_value():
    x = paddle.to_tensor([1, 2, 0])
    x[x] = x
    assert x.tolist() == [0, 1, 2]
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1]


def test_augmented_assignment_is_differentiable():
    def function(x, y):
        x = x.clone()
        x[1:] += y
        x[:, 0] *= 2
        return x * x

    check_gradients(function, np.arange(6.0).reshape(3, 2), np.ones(2))


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (2, "index 2 is out of bounds for axis 0 with size 2"),
        ((0, -4), "index -4 is out of bounds for axis 1"),
        ([0, 1, 5], "index 5 is out of bounds"),
        (paddle.to_tensor(7), "index 7 is out of bounds"),
        ((0, 0, 0), "too many indices"),
        ([True], "boolean index did not match"),
        (1.0, "got 1.0"),
        ("a", "got 'a'"),
        ([0.5], "must hold integers or bools"),
    ],
)
def test_a_bad_index_is_refused_and_changes_nothing(index, message):
    x = paddle.zeros([2, 3])
    with pytest.raises(IndexError, match=message):
        x[index]
    with pytest.raises(IndexError, match=message):
        x[index] = 1
    assert (x.any().item(), x.inplace_version) == (False, 0)
