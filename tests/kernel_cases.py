"""A case for every kernel. Each draws its inputs, and returns a function that gives its results.

tests/kernels/test_op_kernels.py runs that function with the kernels and without them.
"""

import typing

import numpy as np
from hypothesis import note

import awkward
import minitensor as paddle
from minitensor.core import rounding, tensor_cores
from minitensor.core.formats import as_format
from minitensor.device import SHORT_FLOATS, resolve
from minitensor.nn import functional as F
from minitensor.ops.nn.cells import CELLS
from minitensor.ops.nn.recurrent import rnn_op
from minitensor.optimizer import rules, update

# Around the widths of vectors and tiles, and the lengths at which NumPy changes its way of adding.
FEW, SOME, MANY = (3, 1, 2, 0), (5, 1, 2, 8, 17, 0), (33, 1, 4, 7, 8, 16, 130, 300, 0)
NUMBERS = 0.3, 3, 0, 0.0, -0.0, -1, True, 1e-45, 1e-8, 65520.0, 2**24 + 1, 2**70, 1e39, np.inf, np.nan


class Draw:
    """What a case gets its inputs from."""

    def __init__(self, random, dtype):
        self.random, self.dtype = random, dtype

    def one(self, *choices):
        note(choice := self.random.choice(choices))
        return choice

    def shape(self, *axes):
        """An empty array shows little else, so only some examples may have one."""
        end = self.one(-1, -1, -1, None)
        return tuple(self.one(*lengths[:end]) for lengths in axes)

    def array(self, shape, dtype=None, layouts=awkward.LAYOUTS):
        return awkward.array_maker(self.random, shape, dtype or self.dtype, layouts)

    def both_passes(self, function, *inputs):
        """The outputs, then the gradients. An input is a shape, None, or what `array` gave."""
        inputs = [self.array(each) if isinstance(each, tuple) else each for each in inputs]
        grad = []

        def run():
            tensors = [make and tensor(make()).requires_grad_() for make in inputs]
            out, *rest = results if isinstance(results := function(*tensors), tuple | list) else [results]
            grad[:] = grad or [self.array(tuple(out.shape), out._format.name)]
            wanted = [x for x in tensors if x is not None]
            return [out, *rest, *paddle.grad(out, wanted, tensor(grad[0]()), allow_unused=True)]

        return run


def dtypes_of(profile):
    return ["float16", *["bfloat16"] * profile.bfloat16, "float32", "float64"]


def tensor(array):
    return paddle.Tensor._wrap(array, resolve(None))  # any public way would copy an awkward layout


# ---- Sequences


def recurrent(draw):
    mode = draw.one(*CELLS)
    time, batch, features, units = draw.shape(FEW, (3, 1, 9, 0), SOME, (5, 1, 17, 70, 0))
    width = draw.one(units, units, 3) if mode == "LSTM" else units
    rows, reverse = CELLS[mode].gates * units, draw.one(False, True)
    lengths = draw.one(None, np.array([draw.random.randint(0, time) for _ in range(batch)], np.int64))

    def function(*inputs):
        return rnn_op(*inputs, None if lengths is None else tensor(lengths), mode=mode, reverse=reverse)

    states = draw.one(None, (batch, width)), (batch, units) if mode == "LSTM" else None
    weights = (rows, features), (rows, width), *(draw.one(None, (rows,)) for _ in range(2))
    projection = None if width == units else (width, units)
    return draw.both_passes(function, (time, batch, features), *states, *weights, projection)


# ---- Elementwise


def arithmetic(draw):
    function = draw.one(paddle.add, paddle.subtract, paddle.multiply, paddle.divide)
    shape = draw.shape(FEW, SOME, MANY)
    other = tuple(draw.one(length, 1) for length in shape)[draw.one(0, 1, 2, 3) :]
    return draw.both_passes(function, *draw.one((shape, other), (other, shape)))


def arithmetic_with_a_number(draw):
    name = draw.one("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "rtruediv")
    number = draw.one(*NUMBERS)
    return draw.both_passes(
        lambda x: getattr(x, f"__{name}__")(number), draw.shape(SOME, MANY)[draw.one(0, 2) :]
    )


_FUNCTIONS = F.relu, F.gelu, F.silu, F.sigmoid, F.tanh, F.hardswish, F.leaky_relu, F.elu, F.selu, F.softplus
ACTIVATIONS = {each.__name__: each for each in (*_FUNCTIONS, F.log_sigmoid, F.mish)} | {
    "exp": paddle.exp,
    "erf": paddle.erf,
    "tanh gelu": lambda x: F.gelu(x, True),
    "steep leaky_relu": lambda x: F.leaky_relu(x, 3),
    "flat leaky_relu": lambda x: F.leaky_relu(x, 0.0) * F.leaky_relu(x, -0.0),
}


def activation(draw):
    shape = draw.shape(SOME, (*MANY[:-1], 8200, 8200, 0))[draw.one(0, 0, 1, 2) :]
    return draw.both_passes(ACTIVATIONS[draw.one(*ACTIVATIONS)], shape)


def where(draw):
    shape = draw.shape(FEW, (1030, 1024, 7, 0))
    mask = np.resize([True, False, False, True, True], draw.one(shape, shape, shape[1:]))
    layouts = draw.one({"plain": np.asarray}, awkward.LAYOUTS)
    sides = (draw.array(draw.one(shape, shape, (), shape[1:]), layouts=layouts) for _ in "xy")
    return draw.both_passes(lambda x, y: paddle.where(tensor(mask), x, y), *sides)


def dropout(draw):
    p, axis = draw.one(0.3, 0.999, 1), draw.one(None, 0, 1, [0, 1], [0, 2])
    return draw.both_passes(lambda x: F.dropout(x, p, axis), draw.shape(FEW, SOME, MANY))


# ---- Sums


def sum_of_a_broadcast(draw):
    shape = draw.shape(SOME, SOME, MANY)
    return draw.both_passes(lambda x: x.expand(shape), tuple(draw.one(length, 1) for length in shape))


def softmax(draw):
    function, axis = draw.one(F.softmax, F.log_softmax), draw.one(-1, -1, 0)
    return draw.both_passes(lambda x: function(x, axis), draw.shape(FEW, SOME, MANY)[draw.one(0, 1, 2) :])


def cross_entropy(draw):
    (rows,), classes, ignored = draw.shape(SOME), draw.one(*MANY[:-1]), draw.one(-100, 0, -1)
    labels = np.resize([classes - 1, ignored, 0, classes // 2], rows).astype(draw.one("int64", "int32"))
    layout = awkward.LAYOUTS[draw.one(*awkward.LAYOUTS)]
    return draw.both_passes(
        lambda x: F.cross_entropy(x, tensor(layout(labels.copy())), ignore_index=ignored, reduction="none"),
        (rows, classes),
    )


def smoothed_cross_entropy(draw):
    shape = *draw.shape(SOME), draw.one(*MANY[:-1])
    labels = np.arange(shape[0]) % shape[1]
    return draw.both_passes(lambda x: F.cross_entropy(x, tensor(labels), label_smoothing=0.1), shape)


def _norm(draw, function, shape, length):
    dtype = draw.dtype if draw.dtype == "float64" else draw.one(draw.dtype, "float32")
    weight, bias = (draw.array((length,), dtype) if draw.one(True, False) else None for _ in "wb")
    return draw.both_passes(function, shape, weight, bias)


def layer_norm(draw):
    shape, epsilon = draw.shape(FEW, SOME, MANY), draw.one(1e-5, 0)
    sizes = shape[draw.one(2, 1, 0) :]
    return _norm(draw, lambda x, w, b: F.layer_norm(x, sizes, w, b, epsilon), shape, int(np.prod(sizes)))


def batch_norm(draw):
    shape, training, form = draw.shape(SOME, SOME, MANY), draw.one(True, False), draw.one("NCL", "NCL", "NLC")
    channels, dtype = shape[form.index("C")], as_format(draw.dtype).compute.name
    running = [draw.array((channels,), dtype, awkward.WRITABLE) for _ in "mv"]

    def function(x, weight, bias):
        statistics = [tensor(make()) for make in running]
        return F.batch_norm(x, *statistics, weight, bias, training, data_format=form), *statistics

    return _norm(draw, function, shape, channels)


def group_norm(draw):
    (samples, width, length), groups, last = (
        draw.shape(FEW, FEW, MANY),
        draw.one(2, 1, 5),
        draw.one(False, True),
    )
    shape, form = (
        ((samples, length, groups * width), "NLC") if last else ((samples, groups * width, length), "NCL")
    )
    return _norm(draw, lambda x, w, b: F.group_norm(x, groups, 1e-5, w, b, form), shape, groups * width)


def max_pool(draw):
    window = draw.one((2, 2, 0), (3, 2, 1), (3, 1, 1), (1, 1, 0), ((1, 3), (1, 2), 0))
    options = draw.one({}, {"return_mask": True}, {"ceil_mode": True}, {"data_format": "NHWC"})
    function = draw.one(lambda x: F.max_pool2d(x, *window, **options), lambda x: F.adaptive_max_pool2d(x, 2))
    (batch, channels), size = draw.shape(FEW, FEW), (draw.one(3, 8), draw.one(4, 13, 35))
    return draw.both_passes(
        function, (batch, *size, channels or 1) if "data_format" in options else (batch, channels, *size)
    )


# ---- Products


def matmul(draw):
    (m, k, n), flips = draw.shape(SOME, MANY, MANY), [draw.one(False, True) for _ in "xy"]
    shapes = [
        (*draw.one((), (), (2,), (2, 1)), *(sizes[::-1] if flip else sizes))
        for sizes, flip in zip([(m, k), (k, n)], flips, strict=True)
    ]
    return draw.both_passes(lambda x, y: paddle.matmul(x, y, *flips), *shapes)


def linear(draw):
    m, k, n = draw.shape(SOME, MANY, MANY)
    return draw.both_passes(F.linear, (m, k), (k, n), (n,))


def one_row(draw):
    x, bias, turned = draw.array((1, 67)), draw.one(True, False) and draw.array((979,)), draw.one(True, False)
    made = draw.array(
        (979, 67) if turned else (67, 979), layouts=draw.one({"plain": np.asarray}, awkward.LAYOUTS)
    )
    return lambda: [
        F.linear(tensor(x()), tensor(made().T if turned else made()), tensor(bias()) if bias else None)
    ]


def convolution(draw):
    groups, (ins, outs) = draw.one(3, 1, 19), draw.one((1, 1), (1, 1), (1, 2), (2, 5))  # (1, 1) is depthwise
    taps, window = draw.one((3, 3), (1, 1), (3, 2)), draw.one((1, 1, 1), (1, 0, 1), ((2, 3), 2, (1, 2)))
    shapes = (*draw.shape(FEW), groups * ins, draw.one(5, 3), draw.one(4, 19)), (groups * outs, ins, *taps)
    return draw.both_passes(lambda x, weight: F.conv2d(x, weight, None, *window, groups), *shapes)


# ---- Passes over whole arrays


def convert(draw):
    target = draw.one(*dtypes_of(resolve(None).profile))
    return draw.both_passes(lambda x: x.clone().astype(target), draw.one((3, 347), (1024,), (2, 0)))


def shorten(draw):
    make, short = draw.array(draw.shape(SOME, MANY), "float32"), draw.one(*SHORT_FLOATS.values())
    return lambda: [tensor_cores.shorten(make(), short)]


def scan(draw):
    make = draw.array(draw.shape(SOME, MANY)[draw.one(0, 0, 2) :])
    return lambda: [np.array(rounding.all_finite(make())), np.array(rounding.largest_size(make()))]


def unscale(draw):
    make = draw.array(draw.shape(SOME, MANY)[draw.one(0, 0, 2) :], layouts=awkward.WRITABLE)
    factor = draw.one(2**-16, 1 / 3000, 1.003, 2**-140, 0.0, 1e30)
    return lambda: [array := make(), np.array(rounding.scale_in_place(array, factor))]


def _updating(kind, states):
    def case(draw):
        shape, wide = draw.shape(MANY)[draw.one(0, 0, 1) :], as_format(draw.dtype).compute.name
        dtype = draw.one(wide, draw.dtype)  # of the weight, which is a master if the gradient's differs
        layouts = draw.one(*[{"plain": np.asarray}] * 3, awkward.WRITABLE)
        weight, *state = (draw.array(shape, dtype, layouts) for _ in range(1 + states))
        grad = draw.array(shape, layouts=awkward.LAYOUTS if layouts is awkward.WRITABLE else layouts)
        rule = kind(*(draw.one(0.9, 0.0, 1.0, 0.1, 1e-8) for _ in kind._fields))
        l1, l2 = draw.one((0, 0), (0.1, 0), (0, 0.1))

        def run():
            copy = None if dtype == draw.dtype else np.zeros(shape, as_format(draw.dtype).storage)
            it = update.Weights(resolve(None), weight(), grad(), [make() for make in state], copy, l1, l2)
            update.step(rule, it)
            return [it.weight, it.grad, it.copy, *it.state]

        return run

    return case


STATES = {rules.Descent: 1, rules.Moments: 3, rules.RootMeanSquare: 3, rules.Deltas: 2}
STATES |= {rules.Peaks: 2, rules.Averaging: 1, rules.Signs: 2}
CASES = {
    case.__name__: case
    for case in (
        *(arithmetic, arithmetic_with_a_number, activation, where, dropout),
        *(sum_of_a_broadcast, softmax, cross_entropy, smoothed_cross_entropy),
        *(layer_norm, batch_norm, group_norm, max_pool),
        *(matmul, linear, one_row, convolution, recurrent, convert, shorten, scan, unscale),
    )
} | {kind.__name__: _updating(kind, STATES[kind]) for kind in typing.get_args(rules.Rule)}
