"""A call of every public op and creation function, with inputs to draw and a NumPy reference.

    for case in CASES:
        arrays = case.draw(seed=0)
        results = case(paddle, *map(paddle.to_tensor, arrays))  # minitensor, or real Paddle
        expected = case.expected(*arrays)

A row is `call | reference | inputs | flags`. An input is `name:shape` or `name:shape:domain`. In a shape,
a digit is a length and a letter is a drawn one, which may be 0 or 1 unless it is a capital; `*` stands for
some drawn axes, and `~` for axes that broadcast to those. A domain is a key of `DOMAINS`, or `<M` for
indices below the length M, or `!M` for distinct ones.

Flags: `steps` is composed of several ops, and so rounds more than once; `wide` gives or takes no halves;
`first` has no second derivative; `flat` gives a float that has no gradient; `output` has a derivative
that reads the rounded output; `terms` has a gradient that is a sum of rounded terms, as over a broadcast.
"""

import itertools
import math
import re
import warnings
from dataclasses import dataclass

import numpy as np

# Random floats lie on the kink of a function with probability 0, so finite differences are safe.
DOMAINS = {
    "real": lambda random, shape: random.uniform(-2, 2, shape),
    "positive": lambda random, shape: random.uniform(0.5, 2, shape),
    "unit": lambda random, shape: random.uniform(-0.9, 0.9, shape),
    "chance": lambda random, shape: random.uniform(0.1, 0.9, shape),
    "large": lambda random, shape: random.uniform(1.5, 3, shape),
    "sorted": lambda random, shape: np.sort(random.uniform(-2, 2, shape)),
    "invertible": lambda random, shape: random.uniform(-0.5, 0.5, shape) + 2 * np.eye(shape[-1]),
    "int": lambda random, shape: random.integers(-9, 10, shape),
    "count": lambda random, shape: random.integers(1, 4, shape),
    "mask": lambda random, shape: random.random(shape) < 0.5,
}


@dataclass(frozen=True)
class Case:
    """One way to call an op."""

    name: str  # the call, as an expression
    reference: str
    inputs: tuple[tuple[str, str, str], ...]  # the name, shape and domain of each
    flags: frozenset[str]

    def __call__(self, paddle, *tensors):
        """The results, as a list."""
        return self._evaluate(self.name, {"paddle": paddle, "np": np, "inf": math.inf}, tensors)

    def expected(self, *arrays):
        """What NumPy gives, as a list of arrays."""
        with warnings.catch_warnings(action="ignore"):  # about the mean of nothing, and the like
            return list(map(np.asarray, self._evaluate(self.reference, _REFERENCE_NAMES, arrays)))

    def _evaluate(self, expression, names, values):
        result = eval(expression, names | {each[0]: x for each, x in zip(self.inputs, values, strict=True)})
        return list(result) if isinstance(result, list | tuple) else [result]

    def draw(self, seed):
        """Input arrays, with floats in float64. Seed 0 gives full shapes, 1 gives 0-d and 2 empty ones."""
        random = np.random.default_rng(seed)
        lowest, highest = {0: (2, 4), 1: (1, 1), 2: (0, 0)}.get(seed, (0 if seed % 4 == 0 else 1, 4))
        batch = tuple(random.integers(lowest, highest + 1, {0: 2, 1: 0, 2: 1}.get(seed, seed % 4)).tolist())
        axes = {"*": batch} | {digit: (int(digit),) for digit in "0123456"}
        for letter in "kmn":
            axes[letter] = (int(random.integers(lowest, highest + 1)),)
            axes[letter.upper()] = (int(random.integers(2, 5)),)
        arrays = []
        for _, pattern, domain in self.inputs:
            axes["~"] = tuple(n if random.random() < 0.6 else 1 for n in batch[random.integers(2) :])
            shape = tuple(n for symbol in pattern for n in axes[symbol])
            if domain in DOMAINS:
                arrays.append(np.asarray(DOMAINS[domain](random, shape)))
            else:
                arrays.append(np.asarray(random.choice(axes[domain[1]][0], shape, domain[0] == "<")))
        return arrays

    @property
    def functions(self):
        """The dotted names under `paddle` that the call uses."""
        return re.findall(r"paddle\.((?:linalg\.)?\w+)", self.name)


def _written(x, index, value, add=False):
    x = x.copy()
    np.add.at(x, index, value) if add else x.__setitem__(index, value)
    return x


_REFERENCE_NAMES = vars(np) | {
    "la": np.linalg,
    "written": _written,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "rows": lambda index: (np.arange(len(index))[:, None], index),
}

_ELEMENTWISE = """
paddle.abs(x) | abs(x) | x:*
paddle.exp(x) | exp(x) | x:* | output
paddle.exp(i) | exp(i) | i:*:count
paddle.expm1(x) | expm1(x) | x:* | output
paddle.log(x) | log(x) | x:*:positive
paddle.log2(x) | log2(x) | x:*:positive
paddle.log10(x) | log10(x) | x:*:positive
paddle.log1p(x) | log1p(x) | x:*:unit
paddle.sqrt(x) | sqrt(x) | x:*:positive | output
paddle.rsqrt(x) | x ** -0.5 | x:*:positive | output
paddle.square(x) | x * x | x:*
paddle.reciprocal(x) | 1 / x | x:*:positive | output
paddle.neg(x) | -x | x:*
paddle.sigmoid(x) | 0.5 + tanh(x / 2) / 2 | x:* | output
paddle.logit(x) | 2 * arctanh(2 * x - 1) | x:*:chance
paddle.logit(x, 0.25) | 2 * arctanh(2 * clip(x, 0.25, 0.75) - 1) | x:*:chance
paddle.tanh(x) | tanh(x) | x:* | output
paddle.erf(x) | erf(x) | x:*
paddle.erfinv(x).erf() | x | x:*:unit | steps
paddle.sign(x) | sign(x) | x:*
paddle.floor(x) | floor(x) | x:*
paddle.ceil(x) | ceil(x) | x:*
paddle.trunc(x) | trunc(x) | x:*
paddle.frac(x) | modf(x)[0] | x:*
paddle.round(x) | rint(x) | x:*
paddle.round(x, 1) | rint(x * 10) / 10 | x:*
paddle.sin(x) | sin(x) | x:*
paddle.cos(x) | cos(x) | x:*
paddle.tan(x) | tan(x) | x:*:unit
paddle.asin(x) | arcsin(x) | x:*:unit
paddle.acos(x) | arccos(x) | x:*:unit
paddle.atan(x) | arctan(x) | x:*
paddle.sinh(x) | sinh(x) | x:*
paddle.cosh(x) | cosh(x) | x:*
paddle.asinh(x) | arcsinh(x) | x:*
paddle.acosh(x) | arccosh(x) | x:*:large
paddle.atanh(x) | arctanh(x) | x:*:unit
paddle.atan2(x, y) | arctan2(x, y) | x:* y:*:positive
paddle.deg2rad(x) | deg2rad(x) | x:*
paddle.rad2deg(x) | rad2deg(x) | x:*
paddle.add(x, y) | x + y | x:* y:~
paddle.add(x, y, alpha=3) | x + 3 * y | x:* y:~ | steps
paddle.subtract(x, y) | x - y | x:* y:~
paddle.subtract(input=x, other=y, alpha=3) | x - 3 * y | x:~ y:* | steps
paddle.multiply(x, y) | x * y | x:* y:~ | terms
x * y | x * y | x:* y:*
paddle.divide(x, y) | x / y | x:* y:~:positive
paddle.divide(i, j) | i / j | i:*:int j:~:count
paddle.divide(i, j, rounding_mode='trunc') | trunc(i / j).astype(int) | i:*:int j:~:count
paddle.divide(x, y, rounding_mode='floor') | x // y | x:* y:~:positive | flat
paddle.true_divide(x, y) | x / y | x:~ y:*:positive | terms
paddle.floor_divide(i, j) | i // j | i:*:int j:~:count
paddle.remainder(x, y) | x % y | x:* y:~:positive
paddle.remainder(i, -j) | i % -j | i:*:int j:~:count
paddle.pow(x, y) | x ** y | x:*:positive y:~
paddle.pow(x, 3) | x ** 3 | x:*
paddle.hypot(x, y) | hypot(x, y) | x:* y:~ | steps
paddle.logaddexp(x, y) | logaddexp(x, y) | x:* y:~ | steps
paddle.lerp(x, y, w) | x * (1 - w) + y * w | x:* y:~ w:~
paddle.lerp(x, y, 0.25) | x * 0.75 + y * 0.25 | x:* y:*
paddle.scale(x, 3.0, 0.5) | x * 3 + 0.5 | x:*
paddle.scale(x, 3.0, 0.5, False, 'tanh') | tanh((x + 0.5) * 3) | x:* | steps
paddle.increment(x * 1, 2.0) | x + 2 | x:1
paddle.add_n([x, y, x]) | x + y + x | x:* y:*
paddle.maximum(x, y) | maximum(x, y) | x:* y:~
paddle.minimum(x, y) | minimum(x, y) | x:~ y:*
paddle.fmax(x, y) | fmax(x, y) | x:* y:~
paddle.fmin(x, y) | fmin(x, y) | x:* y:~
paddle.clip(x, -0.5, 1.0) | clip(x, -0.5, 1) | x:*
paddle.clip(x, max=0.5) | minimum(x, 0.5) | x:*
paddle.clip(i, 0) | maximum(i, 0) | i:*:int
x + 0.1, 0.1 + x, x - 0.1, 0.1 - x | x + 0.1, 0.1 + x, x - 0.1, 0.1 - x | x:*
x * 0.1, 0.1 * x, x / 0.3, 0.5 / x | x * 0.1, 0.1 * x, x / 0.3, 0.5 / x | x:*:positive
x ** 2, x ** -0.5, 2 ** x | x ** 2, x ** -0.5, 2 ** x | x:*:positive
-x, abs(x), x % 0.75 | -x, abs(x), x % 0.75 | x:*
i + 1, i * 0.5, i / 2, i // 2, i % 3, i ** 2 | i + 1, i * 0.5, i / 2, i // 2, i % 3, i ** 2 | i:*:int
paddle.equal(i, j), paddle.not_equal(i, j) | i == j, i != j | i:*:count j:~:count
paddle.less_than(i, j), paddle.less_equal(i, j) | i < j, i <= j | i:*:count j:~:count
paddle.greater_than(i, j), paddle.greater_equal(i, j) | i > j, i >= j | i:*:count j:~:count
x < y, x >= y, x == x, x > 0, 0.5 >= x | x < y, x >= y, x == x, x > 0, 0.5 >= x | x:* y:~
paddle.logical_and(a, b) | a & b | a:*:mask b:~:mask
paddle.logical_or(a, b) | logical_or(a, b) | a:*:mask b:~:mask
paddle.logical_xor(a, b) | a ^ b | a:*:mask b:~:mask
paddle.logical_not(a) | ~a | a:*:mask
paddle.bitwise_and(i, j) | i & j | i:*:int j:~:int
paddle.bitwise_or(i, j) | bitwise_or(i, j) | i:*:int j:~:int
paddle.bitwise_xor(i, j) | i ^ j | i:*:int j:~:int
paddle.bitwise_not(i) | ~i | i:*:int
paddle.bitwise_left_shift(i, j), i << 2 | i * 2 ** j, i * 4 | i:*:int j:~:count
paddle.bitwise_right_shift(i, j), i >> 2 | i // 2 ** j, i // 4 | i:*:int j:~:count
paddle.bitwise_right_shift(i, j, False) | (i.view(uint64) >> j.view(uint64)).view(int64) | i:*:int j:*:count
paddle.isfinite(x.log()), paddle.isnan(x.log()) | x > 0, x < 0 | x:*
paddle.isinf(x / a.astype(x.dtype)) | ~a | x:* a:*:mask
paddle.isposinf(x / (y - y)), paddle.isneginf(x / (y - y)) | x > 0, x < 0 | x:* y:*
paddle.isclose(x, y, 0.5, 0.25) | abs(x - y) <= 0.25 + 0.5 * abs(y) | x:* y:*
paddle.allclose(x, x), paddle.allclose(x, y) | True, allclose(x, y) | x:M y:M
paddle.equal_all(i, i), paddle.equal_all(i, i + 1) | True, False | i:M:int
paddle.where(a, x, y) | where(a, x, y) | a:~:mask x:* y:~
paddle.where(a, x, 0.5) | where(a, x, 0.5) | a:*:mask x:* | wide
paddle.where(a, 1, 0), paddle.where(a, 1.0, 0.0) | a * 1, a * 1.0 | a:*:mask
paddle.where(a) | nonzero(a) | a:mn:mask
paddle.masked_fill(x, a, 0.5) | where(a, 0.5, x) | x:* a:~:mask
paddle.nan_to_num(x) | x | x:*
paddle.nan_to_num(x.log(), 7.0) | nan_to_num(log(x), nan=7) | x:* | flat
"""

_REDUCING = """
paddle.sum(x) | x.sum() | x:*
paddle.sum(x, [0, -1], keepdim=True) | x.sum((0, -1), keepdims=True) | x:m*n
paddle.sum(x, dim=1) | x.sum(1) | x:mn*
paddle.sum(a), paddle.sum(i, 0) | a.sum(), i.sum(0) | a:*:mask i:m*:int
paddle.mean(x) | x.mean() | x:*
paddle.mean(x, -1, True) | x.mean(-1, keepdims=True) | x:*M
paddle.nansum(x, -1) | x.sum(-1) | x:*m
paddle.nanmean(x, -1) | x.mean(-1) | x:*M | steps
paddle.prod(x) | x.prod() | x:mn
paddle.prod(x, 0, True) | x.prod(0, keepdims=True) | x:m*
paddle.max(x), paddle.min(x) | x.max(), x.min() | x:MN
paddle.max(x, -1), paddle.min(x, [-1], True) | x.max(-1), x.min(-1, keepdims=True) | x:*M
paddle.amax(x, 0), paddle.amin(x, dim=0) | x.max(0), x.min(0) | x:M*
paddle.any(a), paddle.all(a) | a.any(), a.all() | a:*:mask
paddle.any(a, 0, True), paddle.all(a, -1) | a.any(0, keepdims=True), a.all(-1) | a:m*:mask
paddle.count_nonzero(i, -1) | (i != 0).sum(-1) | i:*m:int
paddle.logsumexp(x, -1) | log(exp(x).sum(-1)) | x:*M
paddle.logsumexp(x, keepdim=True) | log(exp(x).sum(keepdims=True)) | x:MN
paddle.cumsum(x, 0) | x.cumsum(0) | x:m*
paddle.cumsum(x), paddle.cumsum(i) | x.cumsum(), i.cumsum() | x:* i:*:int
paddle.cumprod(x, -1) | x.cumprod(-1) | x:*m
paddle.var(x, -1) | x.var(-1, ddof=1) | x:*M
paddle.var(x, unbiased=False, keepdim=True) | x.var(keepdims=True) | x:MN
paddle.std(x, 0) | x.std(0, ddof=1) | x:M* | output
paddle.norm(x) | sqrt((x * x).sum()) | x:M*
paddle.norm(x, 1, -1), paddle.norm(x, 3, -1) | la.norm(x, 1, -1), la.norm(x, 3, -1) | x:*M
paddle.norm(x, inf, 0), paddle.norm(x, -inf, 0) | abs(x).max(0), abs(x).min(0) | x:M*
paddle.norm(x, 'fro', [0, 1], True) | la.norm(x, 'fro', (0, 1), True) | x:MNK
paddle.linalg.vector_norm(x, 1.5, [0, 2]) | la.vector_norm(x, ord=1.5, axis=(0, 2)) | x:MNK
paddle.linalg.matrix_norm(x, 1) | la.norm(x, 1, (1, 2)) | x:KMN | steps
paddle.linalg.matrix_norm(x, -inf, [2, 0], True) | la.norm(x, -inf, (2, 0), True) | x:KMN | steps
paddle.linalg.matrix_norm(x, 'nuc') | la.norm(x, 'nuc', (1, 2)) | x:KMN | wide first
paddle.linalg.matrix_norm(x, 2, [1, 0]) | la.norm(x, 2, (1, 0)) | x:KMN | wide first
paddle.dist(x, y, 3) | (abs(x - y) ** 3).sum() ** (1 / 3) | x:MN y:N | steps
paddle.cdist(x, y) | la.norm(x[:, None] - y, axis=-1) | x:MK y:NK | steps
paddle.argmax(x), paddle.argmin(x) | x.argmax(), x.argmin() | x:MN
paddle.argmax(x, -1, True), paddle.argmin(x, -1) | x.argmax(-1, keepdims=True), x.argmin(-1) | x:*M
paddle.sort(x), paddle.argsort(x) | sort(x), argsort(x) | x:*m
paddle.sort(x, 0, True) | -sort(-x, 0) | x:m*
paddle.argsort(i, 0, True, True) | argsort(-i, 0, stable=True) | i:m*:count
paddle.topk(x, 2) | -sort(-x)[..., :2], argsort(-x)[..., :2] | x:*M
paddle.topk(x, 1, 0, False) | x.min(0, keepdims=True), x.argmin(0, keepdims=True) | x:M*
paddle.kthvalue(x, 2) | sort(x)[..., 1], argsort(x)[..., 1] | x:*M
paddle.median(x), paddle.median(x, 0, True) | median(x), median(x, 0, keepdims=True) | x:MN | wide
paddle.median(x, dim=1) | sort(x)[:, 1], argsort(x)[:, 1] | x:M4
paddle.unique(i, True, True, True) | unique(i.ravel(), True, True, True) | i:MN:count
paddle.unique(i, axis=0) | unique(i, axis=0) | i:62:count
paddle.unique(x) | unique(x) | x:M | flat
paddle.bincount(i, minlength=5) | bincount(i, minlength=5) | i:M:count
paddle.histogram(i, 7, -3, 4) | histogram(i, 7, (-3, 4))[0] | i:KM:int
paddle.histogram(x, 3) | histogram(x, 3)[0] | x:KM | wide
paddle.bincount(i, x) | bincount(i, x) | i:M:count x:M | wide flat
paddle.isin(i, j) | isin(i, j) | i:M*:int j:M:int
paddle.searchsorted(x, y, right=True) | (x[:, None] <= y[..., None]).sum(-1) | x:MN:sorted y:MK
paddle.bucketize(y, x) | (x < y[..., None]).sum(-1) | x:M:sorted y:*
paddle.nonzero(a), paddle.argwhere(a) | argwhere(a), argwhere(a) | a:m*:mask
"""

_PRODUCTS = """
paddle.matmul(x, y) | x @ y | x:*mk y:~kn
paddle.matmul(x, y, True) | x.mT @ y | x:*km y:kn
paddle.matmul(x, y, False, True) | x @ y.mT | x:*mk y:nk
paddle.matmul(x, y, True, True) | x.mT @ y.mT | x:km y:*nk
x @ v, v @ x.mT, v @ v | x @ v, v @ x.mT, v @ v | x:*mk v:k
paddle.mm(x, y) | x @ y | x:mk y:kn
paddle.bmm(x, y) | x @ y | x:Mmk y:Mkn
paddle.mv(x, v) | x @ v | x:mk v:k
paddle.dot(x, y) | x @ y | x:k y:k
paddle.dot(x, y) | (x * y).sum(1) | x:mk y:mk
paddle.outer(x, y) | outer(x, y) | x:m y:nk | terms
paddle.inner(x, y) | inner(x, y) | x:MK y:N2K
paddle.addmm(x, y, z, 0.5, 3.0) | 0.5 * x + 3 * y @ z | x:mn y:mk z:kn
paddle.addmm(x, y, z) | x + y @ z | x:N y:MK z:KN
paddle.baddbmm(x, y, z, 2.0, 0.5) | 2 * x + 0.5 * y @ z | x:2MN y:2MK z:2KN
paddle.tensordot(x, y) | tensordot(x, y) | x:2MN y:MNK
paddle.tensordot(x, y, [[2, 0], [0, 1]]) | tensordot(x, y, [[2, 0], [0, 1]]) | x:M2N y:NMK
paddle.einsum('bij,bkj->bik', x, y) | x @ y.mT | x:Mmk y:Mnk
paddle.einsum('...ij,...j->...i', x, y) | einsum('...ij,...j->...i', x, y) | x:*MK y:~K | terms
paddle.einsum('ij,jk,kl', x, y, x) | x @ y @ x | x:MN y:NM | steps
paddle.einsum('iij->j', x) | einsum('iij->j', x) | x:MMN
paddle.einsum('ij,k->ki', x, y) | einsum('ij,k->ki', x, y) | x:MN y:K | steps
paddle.cholesky(x @ x.mT) | la.cholesky(x @ x.mT) | x:KMM:invertible | wide
paddle.linalg.cholesky(x @ x.mT, True) | la.cholesky(x @ x.mT).mT | x:MM:invertible | wide
paddle.inverse(x) | la.inv(x) | x:*MM:invertible | wide
paddle.linalg.det(x) | la.det(x) | x:*MM:invertible | wide
paddle.linalg.slogdet(-x) | stack(la.slogdet(-x)) | x:KMM:invertible | wide
paddle.linalg.solve(x, y) | la.inv(x) @ y | x:6MM:invertible y:MN | wide
paddle.linalg.solve(x, y) | la.inv(x) @ y | x:MM:invertible y:M | wide
paddle.linalg.solve(x, y, left=False) | y @ la.inv(x) | x:MM:invertible y:NM | wide
paddle.linalg.svdvals(x) | la.svdvals(x) | x:KMN | wide first
paddle.linalg.matrix_power(x, 5) | la.matrix_power(x, 5) | x:KMM:unit | wide
paddle.linalg.matrix_power(x, -2) | la.matrix_power(x, -2) | x:MM:invertible | wide
paddle.linalg.multi_dot([x, y, x]) | x @ y @ x | x:MN y:NM | steps
paddle.linalg.vecdot(x, y) | vecdot(x, y) | x:*M y:~M | steps
"""

_MOVING = """
paddle.cast(x, 'float64'), paddle.cast(x, 'int32') | x, x.astype(int32) | x:* | wide
paddle.clone(x) | x | x:*
paddle.shape(x), paddle.numel(x), paddle.rank(x) | array(x.shape, int), x.size, x.ndim | x:*
paddle.is_empty(x) | x.size == 0 | x:*
paddle.reshape(x, [-1]) | x.ravel() | x:*
paddle.reshape(x, [0, -1, 2]) | x.reshape(len(x), -1, 2) | x:M2N
paddle.view(x.contiguous(), [-1, 2]) | x.reshape(-1, 2) | x:2M
paddle.view_as(x.contiguous(), y) | x.reshape(y.shape) | x:MN y:NM
paddle.flatten(x), paddle.ravel(x) | x.ravel(), x.ravel() | x:*
paddle.flatten(x, 1, 2) | x.reshape(len(x), -1, 2) | x:MNK2
paddle.unflatten(x, 0, [-1, 3]) | x.reshape(2, 3, -1) | x:6M
paddle.squeeze(x) | x.squeeze() | x:1*1
paddle.squeeze(x, [0, 1]) | x[0] | x:1M1
paddle.unsqueeze(x, [0, -1]) | x[None, ..., None] | x:*
paddle.transpose(x, [2, 0, 1]) | x.transpose(2, 0, 1) | x:mnk
paddle.transpose(x, 0, -1) | x.swapaxes(0, -1) | x:m*n
paddle.permute(x, [1, 2, 0]), x.permute(0, 2, 1) | x.transpose(1, 2, 0), x.mT | x:mnk
paddle.moveaxis(x, [0, 1], [-1, 0]) | moveaxis(x, [0, 1], [-1, 0]) | x:mnk
paddle.t(x) | x.T | x:mn
paddle.matrix_transpose(x), x.T | x.mT, x.T | x:*mn
paddle.expand(x, [2, -1, 3]) | broadcast_to(x, (2, len(x), 3)) | x:m1
paddle.expand_as(x, y) | broadcast_to(x, y.shape) | x:~ y:*
paddle.broadcast_to(x, y.shape) | broadcast_to(x, y.shape) | x:~ y:*
paddle.broadcast_tensors([x, y]) | broadcast_arrays(x, y) | x:M1 y:N
paddle.broadcast_shape([2, 1], [3]) | 2, 3 |
paddle.tile(x, [2, 3]), x.repeat(2, 1, 1, 2) | tile(x, [2, 3]), tile(x, [2, 1, 1, 2]) | x:*
paddle.flip(x, [0, -1]) | flip(x, (0, -1)) | x:m*n
[paddle.rot90(x, k, [2, 0]) for k in range(-1, 4)] | [rot90(x, k, (2, 0)) for k in range(-1, 4)] | x:MNK
paddle.roll(x, 1), paddle.roll(x, [1, -2], [0, 1]) | roll(x, 1), roll(x, [1, -2], [0, 1]) | x:mn*
paddle.tril(x) | tril(x) | x:*mn
paddle.triu(x, 1) | triu(x, 1) | x:*mn
paddle.concat([x, y, x], -1) | concatenate([x, y, x], -1) | x:*m y:*n
paddle.stack([x, y], -1) | stack([x, y], -1) | x:* y:*
paddle.hstack([x, y]), paddle.vstack([x, y]) | hstack([x, y]), vstack([x, y]) | x:* y:*
paddle.split(x, 3, -1) | split(x, 3, -1) | x:*6
paddle.split(x, [1, -1, 2]) | split(x, [1, 4]) | x:6*
paddle.chunk(x, 2) | split(x, 2) | x:4*
paddle.tensor_split(x, 3) + paddle.tensor_split(x, [1]) | array_split(x, 3) + split(x, [1]) | x:5M
paddle.unbind(x, -1) | list(moveaxis(x, -1, 0)) | x:*M
paddle.unstack(x) | list(x) | x:M*
paddle.meshgrid(x, y) | meshgrid(x, y, indexing='ij') | x:m y:n
paddle.meshgrid([x, y, x], indexing='xy') | meshgrid(x, y, x) | x:M y:N
paddle.slice(x, [0, 1], [1, -2], [9, 9]) | x[1:, -2:] | x:MN*
paddle.strided_slice(x, [1], [3], [0], [-2]) | x[:, 3:0:-2] | x:m5
paddle.narrow(x, -1, -3, 2) | x[..., -3:-1] | x:*5
paddle.diff(x, 1, 0, append=x) | diff(x, 1, 0, append=x) | x:M* | terms
paddle.diff(x, 2) | diff(x, 2) | x:*5 | steps
paddle.diagonal(x, 1, 2, 0) | x.diagonal(1, 2, 0) | x:MNK
paddle.diag(x, -1), paddle.diag(v, 1, 7) | diag(x, -1), diag(v - 7, 1) + 7 | x:MN v:M
paddle.diag_embed(x, 1) | stack([diag(v, 1) for v in x]) | x:MN
paddle.trace(x, -1) | trace(x, -1) | x:MN*
x[1:, ..., ::-1], x[None, -1] | x[1:, ..., ::-1], x[None, -1] | x:MN
x[i], x[:, a] | x[i], x[:, a] | x:MN i:k:<M a:N:mask
paddle.gather(x, i, 1) | x[:, i] | x:mM* i:k:<M
paddle.gather(x, i) | x[i] | x:M* i::<M
paddle.gather(x, 1, i) | x[rows(i)] | x:KM i:2N:<M
paddle.gather_nd(x, i) | x[i[..., 0], i[..., 1]] | x:MMN i:K22:<M
paddle.index_select(x, i, -1), x.index_select(1, index=i) | x[:, i], x[:, i] | x:mM i:K:<M
paddle.index_sample(x, i) | x[rows(i)] | x:KM i:KN:<M
paddle.masked_select(x, a) | x[broadcast_to(a, x.shape)] | x:* a:~:mask
paddle.take_along_axis(x, i, 1) | x[:, i[0]] | x:KM i:1N:<M
paddle.repeat_interleave(x, 2) | x.repeat(2) | x:m*
paddle.repeat_interleave(x, i, 0) | x.repeat(i, 0) | x:M* i:M:count
paddle.put_along_axis(x, i, y, 0) | written(x, i, y) | x:M i:K:<M y:K
paddle.put_along_axis(x, i, 0.5, 1) | written(x, rows(i), 0.5) | x:KM i:K1:<M
paddle.put_along_axis(x, i, y, 1, 'add') | written(x, rows(i), y, True) | x:KM i:KN:<M y:KN
paddle.put_along_axis(x, i, y, 0, 'add', False) | written(written(x, i, 0), i, y, True) | x:M i:K:<M y:K
paddle.scatter(x, i, y) | written(x, i, y) | x:M* i:2:!M y:2*
paddle.scatter(x, i, y, False) | written(written(x, i, 0), i, y, True) | x:MN i:K:<M y:KN
paddle.scatter(x, dim=1, index=i, src=y) | written(x, rows(i), y[:, :1]) | x:KM i:K1:<M y:KN
paddle.scatter_add(x, 1, i, y) | written(x, rows(i), y, True) | x:KM i:KN:<M y:KN
paddle.scatter_nd_add(x, i, y) | written(x, i[:, 0], y, True) | x:MN i:K1:<M y:KN
paddle.scatter_nd(i, y, [4]) | bincount(i[:, 0], y, 4) | i:K1:<M y:K
paddle.index_add(x, i, 1, y) | written(x, s_[:, i], y, True) | x:NM i:K:<M y:NK
paddle.index_add(x, 0, i, y, alpha=2) | written(x, i, 2 * y, True) | x:M i:K:<M y:K
paddle.index_fill(x, i, 1, 0.5) | written(x, s_[:, i], 0.5) | x:NM i:2:!M
paddle.index_put(x, (i, i), y) | written(x, (i, i), y) | x:MM i:2:!M y:2
paddle.index_put(x, (i,), y, True) | written(x, i, y, True) | x:MN i:K:<M y:KN
paddle.masked_scatter(x, a, y) | written(x, a, y.ravel()[: a.sum()]) | x:MN a:MN:mask y:44
"""

# The random functions are called so that the result is certain.
_CREATING = """
paddle.to_tensor([[1, 2.5]]), paddle.to_tensor(3), paddle.to_tensor([True]) | [[1, 2.5]], 3, [True] |
paddle.tensor([1, 2], paddle.float64), paddle.from_numpy(np.ones(2)) | [1.0, 2.0], ones(2) |
paddle.from_dlpack(paddle.to_dlpack(i.contiguous())) | i | i:MN:int
paddle.assign(x), paddle.assign([1, 2]) | x, [1, 2] | x:*
paddle.tolist(i) | list(i) | i:M:int
paddle.is_tensor(x), paddle.is_tensor(1), paddle.is_floating_point(x) | True, False, True | x:*
paddle.is_integer(x), paddle.is_integer(i), paddle.is_complex(x) | False, True, False | x:* i:*:int
paddle.zeros([2, 0]), paddle.ones(2, 3), paddle.ones([], 'int32') | zeros((2, 0)), ones((2, 3)), 1 |
paddle.full([2], 3), paddle.full([1], True), paddle.full([], 2.5, 'int64') | [3.0, 3.0], [True], 2 |
paddle.zeros_like(x), paddle.full_like(x, 2) | 0 * x, 0 * x + 2 | x:* | flat
paddle.ones_like(i) | 0 * i + 1 | i:*:int
paddle.empty([2, 3]).shape + paddle.empty_like(i).shape | (2, 3, *i.shape) | i:*:int
paddle.arange(5), paddle.arange(2, 1) | arange(5), arange(0) |
paddle.arange(1, 0, -0.25) | arange(1, 0, -0.25) |
paddle.linspace(-1, 1, 5), paddle.logspace(0, 3, 4, 2) | linspace(-1, 1, 5), 2.0 ** arange(4) |
paddle.eye(2, 3), paddle.eye(2, dtype='int64') | eye(2, 3), eye(2, dtype=int) |
paddle.tril_indices(3, 2), paddle.triu_indices(3, offset=1) | tril_indices(3, 0, 2), triu_indices(3, 1) |
paddle.pi, paddle.e, paddle.inf, paddle.nan, i[paddle.newaxis] | pi, e, inf, nan, i[None] | i:M:int
paddle.rand([2, 3]).floor(), paddle.uniform([2], min=2.0, max=3.0).floor() | zeros((2, 3)), [2.0, 2.0] |
paddle.rand_like(x) < 1, paddle.randn_like(x) < 9 | x < 9, x < 9 | x:*
paddle.randn(2, 3) < 9, paddle.standard_normal([2]) < 9 | ones((2, 3), bool), [True, True] |
paddle.normal(5.0, 0.0, [2]), paddle.normal_(paddle.ones([2]), 5.0, 0.0) | [5.0, 5.0], [5.0, 5.0] |
paddle.randint(3, 4, [2]), paddle.randint_like(i, 1) | [3, 3], 0 * i | i:M:int
paddle.randperm(4).sort() | arange(4) |
paddle.bernoulli(a.astype('float32')) | a * 1.0 | a:M:mask
paddle.bernoulli_(paddle.ones([2]), 0.0) | zeros(2) |
paddle.multinomial(paddle.eye(3), 2, True) | [[0, 0], [1, 1], [2, 2]], |
paddle.equal_all(*[(paddle.manual_seed(1), paddle.rand([9]))[1] for _ in 'ab']) | True |
"""


def _parse(row):
    name, reference, inputs, flags, *_ = (*map(str.strip, row.split("|")), "")
    fields = tuple((*each.split(":"), "real")[:3] for each in inputs.split())
    return Case(name, reference, fields, frozenset(flags.split()))


_TABLES = _ELEMENTWISE, _REDUCING, _PRODUCTS, _MOVING, _CREATING
CASES = [_parse(row) for row in itertools.chain(*map(str.splitlines, _TABLES)) if row]
