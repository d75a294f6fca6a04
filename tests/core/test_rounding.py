"""Conversion to and from the half types: every value and every tie, by rule and by kernel."""

import ml_dtypes
import numpy as np
import pytest

import minitensor as paddle
from minitensor import kernels
from minitensor.core import rounding
from minitensor.core.formats import as_format

FORMATS = {"float16": (5, 10), "bfloat16": (8, 7)}  # exponent and fraction bits
BITS = np.arange(65536, dtype=np.uint16)

pytestmark = [pytest.mark.parametrize("name", FORMATS), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@pytest.fixture(autouse=True, params=["kernel", "numpy"])
def path(request, monkeypatch, always_kernels):
    if request.param == "numpy":
        monkeypatch.setattr(kernels, "ENABLED", False)


def decode(bits, name, top_is_a_number=False):
    """The value of each bit pattern, from the definition of the format."""
    exponent_bits, fraction_bits = FORMATS[name]
    bits = bits.astype(np.int64)
    exponent, fraction = bits >> fraction_bits & 2**exponent_bits - 1, bits & 2**fraction_bits - 1
    bias = 2 ** (exponent_bits - 1) - 1
    size = np.ldexp((exponent > 0) + fraction / 2**fraction_bits, np.maximum(exponent, 1) - bias)
    if not top_is_a_number:
        size = np.where(exponent == 2**exponent_bits - 1, np.where(fraction, np.nan, np.inf), size)
    return np.where(bits >> 15, -size, size)


def rounded_bits(values, name):
    return paddle.to_tensor(values).astype(name).numpy().view(np.uint16)


def test_every_value_widens_exactly(name):
    halves = paddle.to_tensor(BITS.view(as_format(name).storage))
    assert halves.element_size() == 2
    wide, expected = halves.astype("float32").numpy(), decode(BITS, name)
    np.testing.assert_array_equal(wide, expected)
    np.testing.assert_array_equal(np.signbit(wide)[expected == 0], [False, True])


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_value_rounds_to_itself(name, wide):
    values = decode(BITS, name)
    bits, is_nan = rounded_bits(values.astype(wide), name), np.isnan(values)
    np.testing.assert_array_equal(bits[~is_nan], BITS[~is_nan])
    assert np.isnan(decode(bits[is_nan], name)).all()


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("sign", [0, 0x8000])
def test_every_tie_goes_to_even_and_its_neighbours_to_nearest(name, wide, sign):
    low = BITS[np.isfinite(decode(BITS, name)) & (BITS < 0x8000)] | np.uint16(sign)
    high = low + 1  # after the largest number comes inf, which rounding treats as the next power of two
    ties = ((decode(low, name) + decode(high, name, top_is_a_number=True)) / 2).astype(wide)
    np.testing.assert_array_equal(rounded_bits(ties, name), np.where(low & 1, high, low))
    np.testing.assert_array_equal(rounded_bits(np.nextafter(ties, wide(0)), name), low)
    np.testing.assert_array_equal(rounded_bits(np.nextafter(ties, ties * wide(np.inf)), name), high)


def test_random_float32_bits_round_as_ml_dtypes_does(name):
    values = np.random.default_rng(0).integers(0, 2**32, 400_000, np.uint32).view(np.float32)
    expected = values.astype(as_format(name).storage).astype(np.float32)
    np.testing.assert_array_equal(decode(rounded_bits(values, name), name), expected)


@pytest.mark.parametrize("size", [1, 1500, 300_001])
@pytest.mark.parametrize("bad", [None, np.inf, -np.inf, np.nan])
def test_unscaling_rounds_once_and_reports_inf_or_nan(name, size, bad):
    storage = as_format(name).storage
    values = np.random.default_rng(1).normal(0, 100, size).astype(storage)
    if bad is not None:
        values[-1] = bad
    expected = (values.astype(np.float32) * np.float32(1 / 3000)).astype(storage)
    assert rounding.all_finite(values) == (bad is None)
    assert rounding.scale_in_place(values, 1 / 3000) == (bad is not None)
    np.testing.assert_array_equal(values.astype(np.float32), expected.astype(np.float32))


def test_an_overflow_made_by_the_rounding_itself_is_reported(name):
    storage = as_format(name).storage
    values = np.full(2000, ml_dtypes.finfo(storage).max, storage)
    assert not rounding.scale_in_place(values, 1.0001)
    assert rounding.scale_in_place(values, 1.003)
