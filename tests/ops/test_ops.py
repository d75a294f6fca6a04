"""Every row of the op table: values, rounding, derivatives, and the other forms of each function."""

from dataclasses import replace

import numpy as np
import pytest

import minitensor as paddle
from gradcheck import check_gradients
from minitensor import ops
from minitensor._tensor import creation, random
from minitensor.core.observers import Observer
from op_table import CASES
from rounded_once import HALVES, check_half_gradients


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def is_float(array):
    return array.dtype.kind == "f"


def tensors_of(arrays, dtype=None, **options):
    return [paddle.to_tensor(a, dtype, **options) if is_float(a) else paddle.to_tensor(a) for a in arrays]


def reversed_in_memory(array):
    """A tensor with the same values, whose strides are neither in order nor positive."""
    axes = list(range(array.ndim))
    return paddle.to_tensor(np.flip(array).T)[(slice(None, None, -1),) * array.ndim].transpose(axes[::-1])


WITH_FLOATS = [case for case in CASES if any(map(is_float, case.draw(0)))]
DIFFERENTIABLE = [
    case
    for case in WITH_FLOATS
    if "flat" not in case.flags and any(map(is_float, case.expected(*case.draw(0))))
]
OP_NAMES = [name for name, value in vars(ops).items() if callable(value) and not name.startswith("_")]
IN_HALVES = [case for case in WITH_FLOATS if "wide" not in case.flags]


def test_the_table_has_every_public_function():
    def lookup(name):
        return getattr(paddle.linalg if "." in name else paddle, name.split(".")[-1])

    called = {id(lookup(name)) for case in CASES for name in case.functions}
    public = [name for name in OP_NAMES if name not in IN_PLACE] + creation.__all__ + random.__all__
    public += [f"linalg.{name}" for name in paddle.linalg.__all__]
    # The table has no float8, so tests/core/test_float8.py has that one.
    assert [name for name in public if id(lookup(name)) not in called] == ["linalg.fp8_fp8_half_gemm_fused"]


@over(CASES)
def test_values(case):
    for seed in range(8):
        arrays = case.draw(seed)
        inputs = list(map(reversed_in_memory if seed > 4 else paddle.to_tensor, arrays))
        for result, expected in zip(case(paddle, *inputs), case.expected(*arrays), strict=True):
            found = np.asarray(result)
            assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)
            tolerance = 1e-6 if found.dtype == np.float32 else 1e-11
            np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
            for x in inputs:  # or a write to one would change the other behind the graph's back
                if paddle.is_tensor(result) and np.shares_memory(result._array, x._array):
                    assert result._memory is x._memory
        for tensor, array in zip(inputs, arrays, strict=True):
            np.testing.assert_array_equal(tensor, array)


@over(IN_HALVES)
@pytest.mark.parametrize("half", [paddle.float16, paddle.bfloat16], ids=str)
def test_a_half_result_is_the_float32_one_rounded_once(case, half):
    narrow = tensors_of(case.draw(0), half)
    wide = [x.float() if x.is_floating_point() else x for x in narrow]
    for result, exact in zip(case(paddle, *narrow), case(paddle, *wide), strict=True):
        if paddle.is_tensor(exact) and exact.is_floating_point():
            assert result.dtype is half
            exact = exact.astype(half)
        tolerance = 8 * paddle.finfo(half).eps * ("steps" in case.flags)
        np.testing.assert_allclose(result, exact, rtol=tolerance, atol=tolerance)


@over(DIFFERENTIABLE)
def test_derivatives(case):
    for seed in range(4):
        order = 1 if "first" in case.flags or seed > 1 else 2
        arrays = case.draw(seed)
        if all(np.isfinite(each).all() for each in case.expected(*arrays)):
            check_gradients(lambda *tensors: case(paddle, *tensors), *arrays, order=order)


# A gradient is correctly rounded, unless its row has one of these flags. Then it may be off by 2 ulps.
ROUNDS_ON_THE_WAY = {
    "output",  # the derivative magnifies the half ulp that the saved output is off by
    "terms",  # each term of the sum brings half an ulp
    "steps",  # each op rounds its result, and then its gradient
}


@over([case for case in DIFFERENTIABLE if case in IN_HALVES])
@pytest.mark.parametrize("half", HALVES)
def test_half_gradients_are_those_in_float64_rounded(case, half):
    ulps = 2 if case.flags & ROUNDS_ON_THE_WAY else None
    for seed in 0, 3, 5, 6, 7:  # not those that draw empty arrays
        check_half_gradients(
            lambda *inputs: case(paddle, *inputs), half, *case.draw(seed), ulps=ulps, seed=seed
        )


IN_PLACE = [
    name
    for name in sorted({*dir(paddle.Tensor), *OP_NAMES})
    if name[:-1] in OP_NAMES and name[-1] == "_" and (name in OP_NAMES or hasattr(paddle.Tensor, name))
]
CALLED_ALONE = {"cast_": "paddle.cast(x, 'float64')", "erfinv_": "paddle.erfinv(x)"}


@pytest.mark.parametrize("name", IN_PLACE)
def test_an_in_place_form_gives_what_its_function_does(name):
    function = getattr(paddle, name[:-1])
    case = next(case for case in CASES if case.name.startswith(f"paddle.{function.__name__}("))
    case = replace(case, name=CALLED_ALONE.get(name, case.name.split(", paddle")[0]))
    changing = replace(case, name=case.name.replace(f"paddle.{function.__name__}", "paddle"))
    form = getattr(paddle.Tensor, name, None) or getattr(paddle, name)
    arrays = case.draw(0)

    def change(target, *others):
        target = target.clone()
        assert changing(form, target, *others)[0] is target
        return target

    np.testing.assert_array_equal(
        change(*tensors_of(arrays)), case(paddle, *tensors_of(arrays))[0], strict=True
    )
    if is_float(arrays[0]):
        check_gradients(change, *arrays)


def test_every_op_is_declared_in_the_top_namespace():
    assert [name for name in OP_NAMES if name not in paddle.__all__] == [], "add these to minitensor.__all__"


def test_methods_are_the_functions():
    shared = [name for name in OP_NAMES if callable(getattr(paddle.Tensor, name, None))]
    assert {"sum", "matmul", "reshape_", "topk"} < set(shared)
    assert [name for name in shared if getattr(paddle.Tensor, name) is not getattr(paddle, name)] == []


def gradient(function, *values):
    inputs = [paddle.to_tensor(value, "float64", stop_gradient=False) for value in values]
    function(*inputs).sum().backward()
    return [x.grad.tolist() for x in inputs]


NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (paddle.prod, [[2, 0, 3]], [[0, 6, 0]]),
        (paddle.prod, [[0, 0, 3]], [[0, 0, 0]]),
        (paddle.cumprod, [[2, 0, 3, 0]], [[1, 8, 0, 0]]),
        (paddle.max, [[1, 2, 2]], [[0, 0.5, 0.5]]),
        (paddle.max, [[1, NAN]], [[NAN, NAN]]),
        (paddle.maximum, [[1, 2], [1, 3]], [[0.5, 0], [0.5, 1]]),
        (paddle.fmax, [[NAN, 1], [1, NAN]], [[0, 1], [1, 0]]),
        (paddle.abs, [[0]], [[0]]),
        (paddle.norm, [[0, 0]], [[0, 0]]),
        (lambda x: paddle.norm(x, 0.5), [[0, 4]], [[0, 1]]),
        (lambda x: paddle.cdist(x, x), [[[0], [1]]], [[[-2], [2]]]),
        (lambda x: x**0, [[0]], [[0]]),
        (paddle.pow, [[0, 0], [0, 2]], [[0, 0], [0, 0]]),
        (lambda x: x.clip(0, 1), [[0, 1, 2]], [[1, 1, 0]]),
        (paddle.logsumexp, [[-INF, 1000]], [[0, 1]]),
        (paddle.nan_to_num, [[1, NAN, INF]], [[1, 0, 0]]),
        (paddle.nanmean, [[1, NAN, 3]], [[0.5, 0, 0.5]]),
        (lambda x, y: x.scatter(paddle.to_tensor([0, 0]), y), [[1, 2], [3, 4]], [[0, 1], [0, 1]]),
    ],
)
def test_gradients_at_zeros_ties_and_non_finite_values(function, values, expected):
    np.testing.assert_allclose(gradient(function, *values), expected)


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (paddle.round, [0.5, 1.5, 2.5, -0.5], [0, 2, 2, 0]),
        (paddle.sigmoid, [-1000.0, 1000.0], [0, 1]),
        (paddle.logsumexp, [1000.0, -INF], 1000),
        (paddle.logsumexp, [-INF, -INF], -INF),
        (paddle.erfinv, [-1.0, 1.0, 2.0, 1e-20], [-INF, INF, NAN, 1e-20 * np.sqrt(np.pi) / 2]),
        (paddle.sort, [NAN, 1.0, -INF], [-INF, 1, NAN]),
        (paddle.median, [1.0, NAN, 3.0], NAN),
        (paddle.nansum, [1.0, NAN, 3.0], 4),
        (lambda x: x.half().nan_to_num(), [NAN, INF, -INF], [0, 65504, -65504]),
        (lambda x: x.half().clip(min=0), [NAN, INF, -INF], [NAN, 65504, 0]),
        (lambda x: paddle.addmm(x, paddle.eye(1), paddle.eye(1), beta=0), [NAN], [[1]]),
        (paddle.linalg.svdvals, [[INF, 0.0], [0.0, 1.0]], [NAN, NAN]),
        (lambda x: paddle.concat([paddle.zeros([0]), x], 1), [[1.0]], [[1]]),
        (lambda x: -x.astype("uint8"), [1], [255]),
        (lambda x: x.astype("uint8").cumsum(), [200, 200], [200, 400]),
    ],
)
def test_values_at_the_edges(function, values, expected):
    np.testing.assert_allclose(function(paddle.to_tensor(values)), expected, rtol=1e-6)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_sums_of_halves_accumulate_in_float32(half):
    ones = paddle.ones([4096], half)  # a half itself stops counting at 2048 or 256
    zeros = paddle.zeros([4096], "int64")
    totals = [ones.sum(), ones.cumsum()[-1], ones @ ones, paddle.zeros([1], half).index_add(zeros, 0, ones)]
    assert [total.item() for total in totals] == [4096] * 4


@pytest.mark.parametrize("flips", [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize("batches", [((), (4,)), ((2, 1), (3,)), ((1, 3, 1), (2, 3, 2)), ((0, 2), (1, 2))])
def test_a_broadcast_product_sums_its_gradient_in_one_product(batches, flips):
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((*batch, 2, 2)) for batch in batches)
    check_gradients(lambda x, y: paddle.matmul(x, y, *flips), x, y)
    with _Sizes() as sizes:
        paddle.matmul(
            paddle.to_tensor(np.ones((30, 30)), stop_gradient=False), paddle.ones([50, 30, 1], "float64")
        ).backward()
    assert max(sizes.seen) == 50 * 30


class _Sizes(Observer):
    def __init__(self):
        self.seen = []

    def on_op(self, call):
        self.seen.append(call.outputs[0].size)


def test_cdist_of_many_rows_never_holds_all_their_differences():
    x, y = np.random.default_rng(0).standard_normal((2, 150, 200))
    a, b = (paddle.to_tensor(each, stop_gradient=False) for each in (x, y))
    with _Sizes() as sizes:
        (distances := paddle.cdist(a, b)).sum().backward()
    expected = np.linalg.norm(x[:, None] - y, axis=-1)
    slopes = (x[:, None] - y) / expected[..., None]
    for ours, theirs in (distances, expected), (a.grad, slopes.sum(1)), (b.grad, -slopes.sum(0)):
        np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-10)
    assert max(sizes.seen) <= 2**20 < slopes.size
