"""Gated activations against float64 formulas and finite differences."""

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor.nn.functional import swiglu
from rounded_once import HALVES, check_rounded_once

X, Y = np.random.default_rng(0).standard_normal((2, 3, 4)) * 3
FORMS = [(X, Y), (np.concatenate([X, Y], -1),)]


@pytest.mark.parametrize("arrays", FORMS)
def test_swiglu(arrays):
    np.testing.assert_allclose(swiglu(*map(paddle.to_tensor, arrays)), X / (1 + np.exp(-X)) * Y)
    check_gradients(swiglu, *arrays)
    for half in HALVES:
        check_rounded_once(swiglu, half, *arrays)


@pytest.mark.parametrize(
    ("shapes", "message"), [([[3]], "even length"), ([[]], "even length"), ([[2, 2], [2]], "same shape")]
)
def test_swiglu_refuses(shapes, message):
    with pytest.raises(ValueError, match=message):
        swiglu(*map(paddle.ones, shapes))
