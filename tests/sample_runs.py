"""The Paddle programs behind the files that each release leaves in tests/samples/<version>.

Later releases resume those files with this code, so add a run rather than change one.
"""

import json
import pickle

import minitensor as paddle
from minitensor import nn
from minitensor.nn import functional as F
from minitensor.testing import isolated

RUNS = {  # the half type, and the optimizer for a learning rate and parameters
    "adam": ("float16", lambda rate, weights: paddle.optimizer.Adam(rate, parameters=weights)),
    "momentum": ("bfloat16", lambda rate, weights: paddle.optimizer.Momentum(rate, parameters=weights)),
    "fused_adam": (None, lambda rate, weights: paddle.optimizer.NpuFusedAdam(weights, 0.05)),
}


class Run:
    """O2 with masters and a schedule, or else O1. The data and the dropout come from the random stream."""

    def __init__(self, name):
        self.half, make_optimizer = RUNS[name]
        self.model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Dropout(0.25), nn.Linear(4, 2))
        self.schedule = paddle.optimizer.lr.StepDecay(0.05, step_size=2, gamma=0.5)
        self.optimizer = make_optimizer(self.schedule, self.model.parameters())
        if self.half:
            paddle.amp.decorate(self.model, self.optimizer, "O2", self.half)
        self.scaler = paddle.amp.GradScaler(self.half != "bfloat16", 64.0, incr_every_n_steps=2)

    def train(self):
        """Take three steps, and return each loss before and after scaling, and then the weights."""
        seen = []
        for _ in range(3):
            with paddle.amp.auto_cast(level="O2" if self.half else "O1", dtype=self.half or "float16"):
                loss = F.cross_entropy(self.model(paddle.rand([8, 3])), paddle.arange(8) % 2)
            scaled = self.scaler.scale(loss)
            scaled.backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.clear_grad()
            self.schedule.step()
            seen.append([loss.item(), scaled.item()])
        return seen + [each.flatten().tolist() for each in self.model.parameters()]

    def save(self, stem):
        paddle.save(self.model.state_dict(), stem.with_suffix(".pdparams"))
        paddle.save(self.model.state_dict(), stem.with_suffix(".safetensors"), safetensors=True)
        rest = {"optimizer": self.optimizer.state_dict(), "scaler": self.scaler.state_dict()}
        paddle.save(rest | {"random": paddle.get_rng_state()}, stem.with_suffix(".pdckpt"))

    def load(self, weights):
        assert self.model.set_state_dict(paddle.load(weights)) == ([], [])
        rest = paddle.load(weights.with_suffix(".pdckpt"))
        self.optimizer.set_state_dict(rest["optimizer"])
        if self.scaler.is_enable():
            self.scaler.load_state_dict(rest["scaler"])
        paddle.set_rng_state(rest["random"])


UNARY = """
abs acos asin asinh atan atanh ceil clone cos cosh cumsum erf erfinv exp expm1 floor isfinite isinf isnan log
log10 log1p log2 logit logsumexp max mean min prod reciprocal round rsqrt sigmoid sign sin sinh sqrt square
std sum tan tanh trace tril triu trunc var argmax argmin argsort sort diagonal norm inverse
"""
BINARY = """
add subtract multiply divide floor_divide remainder pow maximum minimum atan2 matmul dot dist equal not_equal
less_than less_equal greater_than greater_equal isclose allclose equal_all isin
"""
ACTIVATIONS = """
celu elu gelu hardsigmoid hardswish hardtanh leaky_relu log_sigmoid log_softmax mish relu relu6 selu silu
softmax softplus softsign swish tanhshrink normalize
"""


def many_ops(x, image, i):
    """As many different ops as can be had from a matrix in (0, 1), an image and two indices."""
    y, signed, mask, row = x.T, x * 4 - 2, x > 0.5, x[0]
    line, volume, kernel = image[:, :, 0], image[None], image[:, :, :2, :2]
    heads = image.half().tile([1, 1, 1, 2])
    results = [getattr(paddle, name)(x) for name in UNARY.split()]
    results += [getattr(paddle, name)(x, y) for name in BINARY.split()]
    results += [getattr(F, name)(signed) for name in ACTIVATIONS.split()]
    results += [(x + 1).acosh(), 1 - x, x / 3, x**2, x.scale(2.0, 1.0), x.clip(0.3, 0.7), x.lerp(y, 0.25)]
    results += [i & i, i | i, i ^ i, ~i, i << 1, i >> 1, paddle.divide(i, i + 1, rounding_mode="trunc")]
    results += [
        mask.logical_and(mask.T),
        mask.logical_or(mask.T),
        mask.logical_xor(mask.T),
        mask.logical_not(),
    ]
    results += [mask.all(), mask.any(1), mask.nonzero(), paddle.where(mask, x, y), x.masked_fill(mask, -1.0)]
    results += [x.cumprod(1), *x.topk(1), *x.kthvalue(1), x.median(), x.norm(3, 1), i.bincount(), i.unique()]
    results += [
        paddle.addmm(x, x, y, 0.5, 2.0),
        x.mv(row),
        line.bmm(line.mT),
        paddle.einsum("ij,kj->k", x, y),
    ]
    results += [paddle.linalg.det(x), paddle.linalg.slogdet(x), paddle.linalg.solve(x, y)]
    results += [paddle.linalg.svdvals(x), paddle.add_n([x, y]), paddle.searchsorted(row.sort(), x[1])]
    results += [
        x.flip(0),
        x.roll(1),
        x.flatten(),
        x.reshape([4, 1]).squeeze(),
        x.unsqueeze(0),
        row.diag_embed(),
    ]
    results += [row.expand([2, 2]), paddle.concat([x, y]), paddle.stack([x, y]), *x.split(2), *x.unbind()]
    results += [x[i], x[..., ::-1], x[mask], x.gather(i), x.gather_nd(i), x.index_select(i, 1)]
    results += [x.take_along_axis(i[None], 0), x.masked_select(mask), x.repeat_interleave(2, 0)]
    results += [
        x.scatter(i, y),
        x.index_add(i, 0, y),
        x.put_along_axis(i[None], 9.0, 0),
        x.index_put((i,), y),
    ]
    results += [x.scatter_nd_add(i[:, None], y), x.masked_scatter(mask, y), x.bfloat16() * y.bfloat16()]
    results += [F.linear(x, y, row), F.embedding(i, x), F.one_hot(i, 2), F.label_smooth(x), F.gelu(x, True)]
    results += [F.prelu(signed, row), F.sequence_mask(i, 2), F.layer_norm(x, [2], row, row)]
    results += [F.batch_norm(line, row, row, row, row), F.group_norm(line, 2), F.instance_norm(line)]
    results += [
        F.cross_entropy(x, i),
        F.cross_entropy(x, y, soft_label=True),
        F.nll_loss(x, i),
        F.kl_div(x, y),
    ]
    results += [
        F.binary_cross_entropy(x, y),
        F.binary_cross_entropy_with_logits(x, y),
        F.smooth_l1_loss(x, y),
    ]
    results += [feature := F.conv2d(image, kernel, stride=2), F.conv2d_transpose(feature, kernel)]
    results += [F.conv2d(image, kernel.transpose([1, 0, 2, 3]), groups=2), F.conv3d(volume, kernel[None])]
    results += [F.max_pool2d(image, 2), *F.max_pool2d(image, 2, return_mask=True), F.avg_pool2d(image, 2)]
    results += [F.max_pool3d(volume, 2), F.avg_pool3d(volume, 2), F.adaptive_avg_pool2d(image, 3)]
    results += [F.pad(kernel, [1, 0, 0, 1], mode) for mode in ("constant", "reflect")]
    results += [F.interpolate(image, [2, 3], mode=mode) for mode in ("nearest", "bilinear", "bicubic")]
    results += [patches := F.unfold(kernel, 2), F.fold(patches, [2, 2], 2), F.channel_shuffle(kernel, 2)]
    results += [deep := F.pixel_unshuffle(kernel, 2), F.pixel_shuffle(deep, 2)]
    results += [F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)]
    written = x.clone()
    written[0, 1:] = 5.0
    return [*results, written.add_(y)]


def as_lists(tensors):
    return [[each.dtype.name.lower(), list(each.shape), each.flatten().tolist()] for each in tensors]


def write_samples(folder):
    """Save each file, and in paddle.json what came next in the process that saved it."""
    expected = {}
    for name in RUNS:
        with isolated("gpu"):
            run = Run(name)
            run.train()
            run.save(folder / name)
            expected[name] = run.train()
    with isolated("gpu"):
        inputs = [
            paddle.to_tensor([[0.75, 0.125], [0.375, 0.625]]),
            paddle.rand([1, 2, 4, 4]),
            paddle.arange(2),
        ]
        paddle.jit.save(many_ops, folder / "many_ops", inputs)
        expected["many_ops"] = {"inputs": as_lists(inputs), "results": as_lists(many_ops(*inputs))}

        tensor = paddle.to_tensor([[1.5, -2.0]], "bfloat16")
        parameter = nn.Parameter(paddle.to_tensor([1.0, 2.0]))
        parameter.name = "weight"
        (parameter * 3).sum().backward()
        for name, value in ("tensor", tensor), ("parameter", parameter), ("dtype", paddle.float16):
            (folder / f"{name}.pickle").write_bytes(pickle.dumps(value, protocol=4))
    (folder / "paddle.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n", newline="\n")
