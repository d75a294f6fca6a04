"""The dispatcher silences NumPy through its context variable, which is no public part of NumPy."""

import contextvars

import numpy as np
import pytest

import minitensor as paddle
from minitensor.core.rounding import ERROR_STATE, IGNORE_ERRORS


def test_that_one_variable_holds_all_of_numpys_setting():
    def settings():
        ERROR_STATE.set(IGNORE_ERRORS)
        return np.geterr()

    assert set(contextvars.Context().run(settings).values()) == {"ignore"}


def test_an_op_ignores_the_users_setting_and_leaves_it_alone():
    x = paddle.to_tensor([0.0, 1.0, 1e-30, 1e30])
    with np.errstate(all="raise"):
        np.testing.assert_array_equal((x * x / paddle.zeros([4])).numpy(), [np.nan, np.inf, np.nan, np.inf])
        with pytest.raises(FloatingPointError):
            np.float32(1) / np.float32(0)
