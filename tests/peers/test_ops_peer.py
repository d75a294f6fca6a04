"""Every row of the op table against real Paddle: values, shapes, dtypes and gradients. Printing too."""

import numpy as np
import pytest

import minitensor
from op_table import CASES

paddle = pytest.importorskip("paddle")
pytestmark = pytest.mark.filterwarnings("ignore:::paddle")

# Faults of Paddle 3.3.1 on a CPU. NumPy and finite differences judge these calls in tests/ops.
NO_GRADIENT = {
    "paddle.lerp(x, y, w)",  # none for the weight
    "paddle.diag_embed(x, 1)",  # none at all
    "paddle.scatter(x, dim=1, index=i, src=y)",  # that of src has the shape of the index
    "paddle.matmul(x, y)",  # fails for some broadcast batches
}
FAILS = {"paddle.einsum('iij->j', x)"}
WRONG_IF_TRANSPOSED = {"paddle.narrow(x, -1, -3, 2)", "x[i], x[:, a]"}
WRONG_IF_0D = {"i + 1, i * 0.5, i / 2, i // 2, i % 3, i ** 2"}  # `//` gives shape [1]


def run(framework, case, arrays, transposed, differentiate):
    """The results as (dtype, array) pairs, then the gradients of a weighted sum of them."""

    def tensor(array):
        is_float = array.dtype.kind == "f"
        array = np.array(array.T if transposed else array, np.float32 if is_float else None, order="C")
        return framework.to_tensor(array, stop_gradient=not (is_float and differentiate))

    leaves = list(map(tensor, arrays))
    results = case(framework, *(x.T if transposed else x for x in leaves))
    found = [np.asarray(y.numpy() if framework.is_tensor(y) else y) for y in results]
    random, losses = np.random.default_rng(0), []
    for y, array in zip(results, found, strict=True):
        if framework.is_tensor(y) and array.dtype.kind == "f":
            weight = framework.to_tensor(np.asarray(random.random(array.shape), array.dtype))
            losses += [] if y.stop_gradient else [(y * weight).sum().astype("float32")]
    if losses:
        framework.add_n(losses).backward()
    return found + [
        np.zeros(x.shape, np.float32) if x.grad is None else x.grad.numpy()
        for x in leaves
        if not x.stop_gradient
    ]


def compare(case, seed):
    arrays = case.draw(seed)
    if case.name in WRONG_IF_0D and not arrays[0].ndim:
        return
    transposed = seed > 4 and case.name not in WRONG_IF_TRANSPOSED
    options = transposed, not ("flat" in case.flags or case.name in NO_GRADIENT)
    ours, theirs = run(minitensor, case, arrays, *options), run(paddle, case, arrays, *options)
    for i, (found, expected) in enumerate(zip(ours, theirs, strict=True)):
        message = f"result {i} for shapes {[array.shape for array in arrays]}"
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5, strict=True, err_msg=message)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.name not in FAILS], ids=lambda case: case.name
)
def test_op(case):
    for seed in range(12):
        compare(case, seed)


def outcome(framework, program):
    """What a one-line program leaves in its last expression, with tensors as dtype, shape and values."""
    x = framework.to_tensor([[1.0, -2.0, 3.0], [4.0, 5.5, -6.0]])
    names = {"paddle": framework, "np": np, "T": framework.to_tensor, "x": x, "inf": np.inf}
    names |= {"h": x.astype("float16"), "i": x.astype("int64"), "mask": x > 0}
    *statements, expression = program.split("; ")
    exec("\n".join(statements), names)
    result = eval(expression, names)
    if framework.is_tensor(result):
        return str(result.dtype), list(result.shape), result.astype("float64").tolist()
    return result


@pytest.mark.parametrize(
    "program",
    [
        *(f"y = {view}; y[0] = 9; x" for view in ("x[0]", "x[T(0)]", "x.T", "x.diagonal()", "x.unbind()[1]")),
        *(f"y = {view}; y[0] = 9; x" for view in ("x.narrow(1, 1, 1)", "x.reshape([6])", "x.detach()")),
        *(f"y = {copy}; y[0] = 9; x" for copy in ("x.split(2)[0]", "x.unstack()[0]", "x.flip(0)", "T(x)")),
        *(f"y = {copy}; y[0] = 9; x" for copy in ("x[[0]]", "x.diag()", "paddle.einsum('ij->ji', x)")),
        *(
            "h + x",
            "x + x.astype('float64').sum()",
            "h * 0.5",
            "i + x.sum()",
            "i / i",
            "mask + 1",
            "mask * 0.5",
        ),
        *("i.astype('int32') + T(1)", "paddle.maximum(h.astype('float64'), x)", "x @ i.T"),
        *("paddle.where(mask, h, 0.0)", "paddle.where(mask, h, x)", "paddle.clip(T([inf]), 0)"),
        *("i.astype('uint8').cumsum()", "i.astype('int32').sum()", "i.mean()", "i.clip(0.5)"),
        *("T([h, h])", "T([np.ones(2, 'int32')])", "T([np.ones(2)])", "T(np.ones(2))", "T([])"),
        *("T(np.array([3], 'uint16'), 'float32')", "T(np.array([16320], 'uint16'))", "paddle.assign([1.5])"),
        *("paddle.zeros([0, 3]).reshape([0, -1])", "x[None].squeeze([0, 0])", "x.view('int32')"),
        *("x.swapaxes(axis0=0, axis1=1)", "x.gather(dim=1, index=T([[1], [0]]))", "x.median(dim=0)[0]"),
        *("x.scatter(1, T([[0], [1]]), x, 'add')", "x.scatter(1, T([[0], [1]]), value=7.0)"),
        *("x[:1].take_along_axis(T([[0], [1]]), 1)", "x.topk(1).indices", "x.new_zeros(size=[2])"),
        *("paddle.zeros([4, 2]).fill_diagonal_(1.0, wrap=True)", "x.fill_diagonal_(0.0, 1)", "x.T.strides"),
        "w = T(x, stop_gradient=False); paddle.assign(x * 2, w); (w.is_leaf, w.stop_gradient, w.tolist())",
    ],
)
def test_argument_forms_views_and_promotion(program):
    assert outcome(minitensor, program) == outcome(paddle, program)


SAMPLES = np.random.default_rng(0).standard_normal(4000)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3,), (30,), (2, 3), (2, 2, 9), (1001,), (40, 5, 20)])
@pytest.mark.parametrize(
    "options", [{}, {"precision": 2, "linewidth": 40, "edgeitems": 2}, {"sci_mode": True}]
)
def test_printing(dtype, shape, options):
    values = SAMPLES[: np.prod(shape, dtype=int)].astype(np.float32) * 20
    values[1:2] = 3
    if "float" in dtype:
        values[4:7] = [np.nan, np.inf, -np.inf][: len(values[4:7])]
    texts = []
    for framework in minitensor, paddle:
        framework.set_printoptions(**options)
        try:
            texts.append(str(framework.to_tensor(values.reshape(shape), place="cpu").astype(dtype)))
        finally:
            framework.set_printoptions(8, 1000, 3, False, 80)
    assert texts[0] == texts[1]
