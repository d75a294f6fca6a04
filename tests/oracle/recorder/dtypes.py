"""The dtype that each expression gives, for each mix of inputs and each auto_cast setting."""

from itertools import permutations, product
from unittest import mock

from oracle.scenarios import make_inputs, result_dtype

F16, BF16, F32, F64 = "float16", "bfloat16", "float32", "float64"
MATRIX, IMAGES, FILTERS = [4, 4], [2, 4, 4, 4], [2, 4, 3, 3]
LABELS = "paddle.zeros([4], 'int64')"

FUNCTIONS = """
    exp expm1 log log2 log10 log1p sqrt rsqrt square reciprocal abs sin cos tan tanh erf floor
    sum mean prod max min cumsum logsumexp var std argmax clone zeros_like
"""
ACTIVATIONS = "relu leaky_relu gelu silu sigmoid softplus softmax log_softmax normalize"
OF_ONE_MATRIX = [
    *["-x", "x + 1.0", "x * 2.0", "x / 2.0", "2.0 / x", "x ** 2"],
    *["x[0]", "x[:, 1:3]", "x.T", "x[paddle.to_tensor([0, 2])]"],
    *["x.reshape([16])", "x.transpose([1, 0])", "x.flatten()", "x.unsqueeze(0)", "x.unsqueeze(0).squeeze(0)"],
    *["x.expand([2, 4, 4])", "x.astype('float32')", "x.detach()"],
    *["paddle.split(x, 2)[0]", "paddle.tril(x)", "paddle.clip(x, 0.0, 0.5)", "paddle.topk(x, 2)[0]"],
    *["paddle.linalg.norm(x)", "paddle.linalg.norm(x, p=2, axis=1)"],
    *["paddle.gather(x, paddle.to_tensor([0, 2]))", "F.dropout(x, 0.5)"],
    *[f"F.embedding({LABELS}, x)", f"F.cross_entropy(x, {LABELS})", f"F.nll_loss(x, {LABELS})"],
]
OF_IMAGES = [
    *["F.max_pool2d(x, 2)", "F.max_pool2d(x, 2, return_mask=True)[0]"],
    *["F.avg_pool2d(x, 2)", "F.adaptive_avg_pool2d(x, 1)", "F.pad(x, [1, 1, 1, 1])"],
    *["F.interpolate(x, scale_factor=2)", "F.interpolate(x, scale_factor=2, mode='bilinear')"],
]
OPERATORS = ["x + y", "x - y", "x * y", "x / y", "x ** y", "x > y"]
OF_TWO_MATRICES = [
    *OPERATORS,
    *["x @ y", "paddle.matmul(x, y)", "paddle.maximum(x, y)"],
    *["paddle.concat([x, y])", "paddle.stack([x, y])", "paddle.where(paddle.eye(4) > 0, x, y)"],
    *["paddle.einsum('ij,jk->ik', x, y)", "F.linear(x, y)"],
    *["F.mse_loss(x, y)", "F.l1_loss(x, y)", "F.smooth_l1_loss(x, y)"],
    "F.binary_cross_entropy_with_logits(x, y)",
]
SIGNS = "paddle.ones([4], 'int64')"
MARGINS = [
    *[
        "F.sigmoid_focal_loss(x, y)",
        "F.margin_ranking_loss(x, x, y, 0.5)",
        "F.soft_margin_loss(x, y, 'none')",
    ],
    *[
        "F.hinge_embedding_loss(x, y)",
        "F.multi_label_soft_margin_loss(x, y)",
        "F.triplet_margin_loss(x, y, y)",
    ],
    *[f"F.multi_margin_loss(x, {LABELS}, weight=y[0])", "F.npair_loss(x[:1], y[:1], paddle.zeros([1]))"],
    *[
        "F.pairwise_distance(x, y)",
        f"F.cosine_embedding_loss(x.astype('float32'), y, {SIGNS}, reduction='none')",
    ],
]
OF_SCORES = [
    f"F.multi_margin_loss(x, {LABELS})",
    f"F.dice_loss(x.astype('float32'), {LABELS}[:, None])",
]
UNPOOLINGS = [
    f"F.max_unpool{rank}d({x}, paddle.zeros({x}.shape, 'int32'), 2)"
    for rank, x in [(1, "x[0]"), (2, "x"), (3, "x[None]")]
]
BATCH_NORM = "F.batch_norm(x, paddle.zeros([4]), paddle.ones([4]), y, z, training=True)"
EXPRESSIONS = [  # the shapes of x, y and z, and the expressions that take them
    ([MATRIX], [f"paddle.{name}(x)" for name in FUNCTIONS.split()]),
    ([MATRIX], [f"F.{name}(x)" for name in ACTIVATIONS.split()]),
    ([MATRIX], OF_ONE_MATRIX),
    ([IMAGES], OF_IMAGES),
    ([MATRIX, MATRIX], OF_TWO_MATRICES),
    ([MATRIX, []], ["x * y"]),
    ([[2, 4, 4], [2, 4, 4]], ["paddle.bmm(x, y)"]),
    ([IMAGES, FILTERS], ["F.conv2d(x, y)"]),
    ([IMAGES, [4, 1, 3, 3]], ["F.conv2d(x, y, groups=4)"]),
    ([IMAGES, [4, 2, 3, 3]], ["F.conv2d_transpose(x, y)"]),
    ([[2, 4, 4], [2, 4, 3]], ["F.conv1d(x, y)"]),
    ([MATRIX, MATRIX, [4]], ["F.linear(x, y, z)"]),
    ([IMAGES, FILTERS, [2]], ["F.conv2d(x, y, z)"]),
    ([MATRIX, [4], [4]], ["F.layer_norm(x, [4], y, z)"]),
    ([IMAGES, [4], [4]], [BATCH_NORM, "F.group_norm(x, 2, weight=y, bias=z)"]),
    ([MATRIX, MATRIX], MARGINS),
    ([MATRIX], OF_SCORES),
    ([IMAGES], UNPOOLINGS),
    ([[2, 2, 3]], ["F.affine_grid(x, [2, 1, 4, 4])"]),
    ([IMAGES, [2, 3, 3, 2]], ["F.grid_sample(x, y)"]),
    ([IMAGES, MATRIX], ["paddle.vision.ops.roi_align(x, y, paddle.to_tensor([1, 3], 'int32'), 2)"]),
    ([IMAGES, [2, 18, 2, 2], FILTERS], ["paddle.vision.ops.deform_conv2d(x, y, z)"]),
]
LISTED = [  # an expression, its shapes, and the names to try in a custom list
    ("x + y", [MATRIX, MATRIX], ["elementwise_add", "add"]),
    ("x * y", [MATRIX, MATRIX], ["elementwise_mul"]),
    ("x @ y", [MATRIX, MATRIX], ["matmul_v2", "matmul"]),
    ("paddle.sum(x)", [MATRIX], ["reduce_sum", "sum"]),
    ("paddle.mean(x)", [MATRIX], ["reduce_mean", "mean"]),
    ("F.relu(x)", [MATRIX], ["relu"]),
    ("F.softmax(x)", [MATRIX], ["softmax"]),
    (f"F.embedding({LABELS}, x)", [MATRIX], ["lookup_table_v2"]),
    ("F.conv2d(x, y)", [IMAGES, FILTERS], ["conv2d"]),
    ("F.linear(x, y, z)", [MATRIX, MATRIX, [4]], ["matmul_v2", "linear_v2"]),
]

# Ops above that lack a half kernel in the CUDA 2.6.2 wheel. A CUDA build treats them as black-listed.
# For those of vision, that is from the kernels' registrations in Paddle's source.
NO_HALVES = {
    *("nll_loss", "sigmoid_cross_entropy_with_logits"),
    *("affine_grid", "grid_sampler", "unpool", "unpool3d", "deformable_conv_v1", "roi_align"),
}
NO_CUDA_KERNEL = {F16: NO_HALVES, BF16: {*NO_HALVES, "mean", "softmax_with_cross_entropy"}}


def case(expr, shapes, dtypes, level, dtype=F16, use_promote=True):
    inputs = {"xyz"[i]: {"shape": shape, "dtype": dtypes[i]} for i, shape in enumerate(shapes)}
    return {"expr": expr, "inputs": inputs, "level": level, "dtype": dtype, "use_promote": use_promote}


def every_level():
    for (shapes, exprs), half in product(EXPRESSIONS, (F16, BF16)):
        for expr, second, first in product(exprs, (F32, half), (F32, half)):
            # With one input there is no second dtype to vary, and batch norm's parameters stay float32.
            if second == half and (len(shapes) == 1 or expr == BATCH_NORM):
                continue
            for level, use_promote in ("OD", True), ("O1", True), ("O2", True), ("O2", False):
                yield case(expr, shapes, [first, second, second], level, half, use_promote)


def plain_promotion():
    pairs = permutations((F16, BF16, F32, F64), 2)
    for expr, shape, pair in product([*OPERATORS, "paddle.maximum(x, y)"], (MATRIX, []), pairs):
        yield case(expr, [MATRIX, shape], pair, "O0")
    exprs = ["x + 1.0", "x * 2.0", "x / 2.0", "paddle.sum(x)", "paddle.mean(x)"]
    for expr, half in product(exprs, (F16, BF16)):
        yield case(expr, [MATRIX], [half], "O0")


def foreign_dtypes():
    for expr, dtype, level in product(["x + y", "x @ y"], (BF16, F64), ("O1", "O2")):
        yield case(expr, [MATRIX, MATRIX], [dtype, dtype], level)


def custom_lists():
    lists = "custom_white_list", "custom_black_list"
    for expr, shapes, names in LISTED:
        for name, key, dtype, level in product(names, lists, (F32, F16), ("O1", "O2")):
            yield {**case(expr, shapes, [dtype] * 3, level), key: [name]}


def observe(paddle, row, as_cuda):
    """The result's dtype and the ops that ran. A few Python wrappers pick other ops in a CUDA build."""
    inputs = make_inputs(paddle, row)
    with (
        mock.patch("paddle.is_compiled_with_cuda", return_value=as_cuda),
        paddle.amp.debugging.collect_operator_stats(),
    ):
        dtype = result_dtype(paddle, row, inputs)
    return dtype, sorted(set(paddle.base.core.get_low_precision_op_list()) - {"cast", "fill_constant"})


def rows(paddle):
    for row in *every_level(), *plain_promotion(), *foreign_dtypes(), *custom_lists():
        out_npu, _ = observe(paddle, row, as_cuda=False)
        seen, ops = observe(paddle, row, as_cuda=True)
        out = seen
        if missing := NO_CUDA_KERNEL[row["dtype"]].intersection(ops):
            out, _ = observe(paddle, {**row, "custom_black_list": sorted(missing)}, as_cuda=True)
        row |= {"out": out, "source": "observed" if out == seen else "derived", "ops": ops}
        yield row if out_npu == out else {**row, "out_npu": out_npu}
