"""Bad input gets an error that names the function, the value and, where there is one, the way out."""

import re

import numpy as np
import pytest

import minitensor as paddle
from op_table import CASES

# call | error | parts of the message, in order
ERRORS = """
paddle.exp([1.0]) | TypeError | exp: x must be a Tensor, got list | to_tensor
paddle.add(x, 1.0) | TypeError | add: y must be a Tensor, got float
paddle.abs_(1.0) | TypeError | abs_: x must be a Tensor
paddle.add(x, y=x, other=x) | ValueError | add: other is another name for y
x + 'a' | TypeError | unsupported operand
x + v | ValueError | add(float32[2, 3], float32[2]) | broadcast
i // 0 | ZeroDivisionError | floor_divide(int64[2], 0) | division by zero
i ** -1 | ValueError | pow(int64[2], -1) | negative
x & x | TypeError | bitwise_and(float32[2, 3]
x.divide(x, rounding_mode='up') | ValueError | divide: rounding_mode must be one of | 'up'
x.clip(2, 1) | ValueError | clip: min (2) must not be greater than max (1)
x.clip('a') | TypeError | clip: expected a number, got 'a'
x.allclose(x[0]) | ValueError | allclose(float32[2, 3], float32[3]) | same shape
paddle.where(x, x, x) | TypeError | where: condition must be bool, got float32
paddle.where(x > 0, x) | ValueError | where: give both x and y
x.sum(2) | ValueError | sum: axis 2 is out of range; it must be from -2 to 1
x.sum([0, -2]) | ValueError | sum: an axis is repeated
x.sum(1.0) | TypeError | sum: expected an integer or a list of integers, got 1.0
x.max(dim=0) | TypeError | max() got an unexpected keyword argument 'dim'
x[:0].max() | ValueError | max(float32[0, 3]) | zero-size
i.var() | TypeError | var(int64[2]) | astype('float32')
x.argmax(dtype='float32') | TypeError | argmax: dtype must be int32 or int64
x.topk(4) | ValueError | topk: k is 4 | [2, 3]
x.kthvalue(0) | ValueError | kthvalue: k must be from 1
x[:0].median(0) | ValueError | median: | no median
(-i - 1).bincount() | ValueError | bincount(int64[2]) | negative
x.reshape([4]) | ValueError | reshape(float32[2, 3]) | (4,)
x.reshape([-2, 3]) | ValueError | reshape: a length must be -1 or more
x.transpose([0, 0]) | ValueError | transpose: perm must name each of the 2 axes once
x.moveaxis(0, 5) | ValueError | moveaxis: axis 5 is out of range
x.flatten(1, 0) | ValueError | flatten: start_axis (1) must not come after
x.expand([4, 3]) | ValueError | expand: shape [2, 3] cannot be broadcast to [4, 3]
x.roll(1, [0, 1]) | ValueError | roll: give one shift for each axis
x.astype('float8') | TypeError | unsupported dtype 'float8' | bfloat16
paddle.concat(x) | TypeError | concat: x must be a list or tuple of Tensors
paddle.concat([]) | ValueError | concat: x must hold at least one Tensor
paddle.concat([x, x.T]) | ValueError | concat(float32[2, 3], float32[3, 2]) | must match
paddle.stack([x, 1]) | TypeError | stack: x[1] must be a Tensor
x.split(2, 1) | ValueError | split: a length of 3 is not evenly divisible into 2 parts
x.split([1, 2]) | ValueError | split: the sections [1, 2] do not add up to the length, 2
x.narrow(1, 2, 2) | ValueError | narrow: axis 1 has length 3
x.matmul(x) | ValueError | matmul(float32[2, 3], float32[2, 3]) | 3 elements | have 2
x.bmm(x) | ValueError | bmm: expected shapes [b, m, k] and [b, k, n]
paddle.addmm(x, x, x.T) | ValueError | addmm(float32[2, 3], | broadcast
paddle.einsum('ij,ij', x, x.T) | ValueError | einsum: | both the lengths 2 and 3
paddle.einsum('ijk', x) | ValueError | einsum: 'ijk' does not fit the shapes [[2, 3]]
paddle.einsum('ij->k', x) | ValueError | einsum: each label of the result
paddle.tensordot(x, x, 3) | ValueError | tensordot: cannot sum over 3 axes
x.inverse() | ValueError | inverse: expected square matrices, got shape [2, 3]
x[:, :2].inverse() | ValueError | inverse(float32[2, 2]) | Singular
x[:, :2].half().inverse() | TypeError | inverse: expected float32 or float64, got float16
paddle.linalg.matrix_norm(x, 3) | ValueError | matrix_norm: p must be one of | got 3
x.gather(i + 5) | IndexError | gather(float32[2, 3], int64[2]) | index 5 is out of bounds
x.gather(v) | TypeError | gather: an index must be int32 or int64, got float32
x.gather(x.long(), 1) | ValueError | gather: index must have at most one axis
x.gather(1, i) | ValueError | gather: | as many axes
x.gather_nd(i[None].tile([2])) | ValueError | gather_nd: the last axis of index
x.masked_select(x) | TypeError | masked_select: mask must be bool
x.scatter(i + 1, x) | IndexError | scatter(float32[2, 3] | index 2 is out of bounds
x.scatter(i, x[:, :1]) | ValueError | scatter: | updates must have shape [2, 3], got [2, 1]
x.scatter(1, i[:, None], x, 'sum') | ValueError | scatter: | reduce must be one of
x.index_add(i, 0, x[0]) | ValueError | index_add: | value must have shape [2, 3]
x.masked_scatter(x > 0, v) | ValueError | masked_scatter: | picks 6 elements | only 2
x.repeat_interleave(2, output_size=3) | ValueError | repeat_interleave: output_size is 3 | 12
x.__setitem__(0, v) | ValueError | setitem(float32[2, 3], float32[2]) | broadcast
x.set_value(np.ones(2)) | ValueError | set_value: | has shape [2, 3], got [2]
x.item() | ValueError | one element | [2, 3] | tolist()
bool(x) | ValueError | converts to bool
len(x.sum()) | TypeError | 0-d Tensor has no len()
[1][v[0]] | TypeError | only one integer can be an index, got float32[]
x.to('abacus') | ValueError | abacus
x.npu() + x | RuntimeError | same device | npu:0 | and gpu:0
paddle.to_tensor([[1], [1, 2]]) | ValueError | to_tensor: the nested lists must all have the same length
paddle.to_tensor('a') | TypeError | to_tensor: expected real numbers | 'a'
paddle.to_tensor(1j) | TypeError | to_tensor: expected real numbers
paddle.zeros([-1]) | ValueError | zeros: no length in a shape may be negative
paddle.arange(0, 1, 0) | ValueError | arange: | the step not 0
paddle.randn([2], 'int64') | TypeError | randn: expected a float dtype | randint
paddle.randint(3, 3) | ValueError | randint: low (3) must be less than high (3)
paddle.bernoulli(x * 2) | ValueError | bernoulli: probabilities must be from 0 to 1
paddle.multinomial(x / 0) | ValueError | multinomial: the weights must be finite
paddle.multinomial(v, 3) | ValueError | multinomial: each row needs at least 3 positive weights
paddle.from_numpy([1]) | TypeError | from_numpy: expected a NumPy array
paddle.from_dlpack([1]) | TypeError | from_dlpack: expected a DLPack capsule
paddle.set_printoptions(-1) | TypeError | set_printoptions: precision
paddle.einsum(x, x) | TypeError | einsum: equation must be a string, got float32[2, 3]
i.bincount([1, 2]) | TypeError | bincount: weights must be a Tensor or None, got [1, 2]
paddle.bernoulli(x, 'a') | TypeError | bernoulli: p must be a number or None, got 'a'
x.lerp(x.long(), 0.5) | ValueError | lerp(float32[2, 3], int64[2, 3] | same dtype
x.cdist(x, -1) | ValueError | cdist: p must be 0 or more
x.scatter_add(1, x.long(), x[:1]) | ValueError | scatter_add: | as long as the indices, [2, 3] | got [1, 3]
x.item(9) | IndexError | item: index 9
x.set_value('a') | TypeError | set_value: expected real numbers
x.register_hook(1) | TypeError | register_hook: hook must be a function
paddle.grad(x, x, no_grad_vars=[1]) | TypeError | grad: no_grad_vars[0] must be a Tensor
paddle.grad(x, x, 1.0) | TypeError | grad: the outputs' gradients must be
nn.functional.layer_norm(x, 3, epsilon=-1) | ValueError | layer_norm: epsilon must be 0 or more
nn.Linear(None, 2) | TypeError | Linear: in_features must be a number, got None
nn.Linear(-1, 2) | ValueError | Linear: no length
nn.LayerNorm(3, '1e-5') | TypeError | LayerNorm: epsilon must be a number, got '1e-5'
nn.Conv2D(1, 1, 1)(x) | ValueError | Conv2D: x must have the 4 axes
nn.TransformerEncoderLayer(4, 2, 4)(None) | TypeError | TransformerEncoderLayer: src must be a Tensor
nn.TransformerEncoder(nn.ReLU(), 2) | TypeError | TransformerEncoder: | got ReLU
nn.initializer.Normal(std=np.nan) | ValueError | Normal: std must not be NaN
nn.utils.weight_norm(x) | TypeError | weight_norm: layer must be a Layer
paddle.optimizer.AdamW(parameters=[x], lr_ratio=0.1) | TypeError | AdamW: lr_ratio must be a function
paddle.optimizer.SGD(np.nan, [x]) | ValueError | SGD: learning_rate must not be NaN
paddle.optimizer.Adam([x]) | AttributeError | Adam: | the first argument is learning_rate
paddle.optimizer.SGD(0.1, [dict(params=x, learning_rate='1')]) | TypeError | SGD: a group's learning_rate
paddle.optimizer.RMSProp(0.1, 1.5, parameters=[x]) | ValueError | RMSProp: rho must be at most 1
paddle.optimizer.lr.StepDecay(0.1, 2).set_state_dict(3) | TypeError | StepDecay: the state must be a dict
paddle.amp.GradScaler(incr_every_n_steps=np.nan) | ValueError | GradScaler: incr_every_n_steps | NaN
paddle.amp.GradScaler(init_loss_scaling='1') | TypeError | GradScaler: the loss scale
paddle.seed('a') | TypeError | seed: the seed must be an integer, got 'a'
paddle.regularizer.L2Decay('a') | TypeError | L2Decay: coeff must be a number
paddle.io.BatchSampler(1.5) | TypeError | BatchSampler: dataset must have a length
paddle.io.ConcatDataset(None) | TypeError | ConcatDataset: expected a list of datasets
paddle.io.DataLoader([1], collate_fn=1) | TypeError | DataLoader: collate_fn must be a function
paddle.metric.Accuracy().compute(x, [0, 1]) | TypeError | compute: label must be a Tensor
paddle.vision.transforms.Resize(2, 3) | TypeError | Resize: interpolation must be a string, got 3
paddle.vision.transforms.crop(x.numpy(), 0, 0, -1, 1) | ValueError | crop: height and width
"""


@pytest.mark.parametrize("row", ERRORS.strip().splitlines(), ids=lambda row: row.split(" | ")[0])
def test_message(row):
    call, error, *parts = row.split(" | ")
    names = {
        "paddle": paddle,
        "nn": paddle.nn,
        "np": np,
        "x": paddle.ones([2, 3]),
        "v": paddle.ones([2]),
        "i": paddle.arange(2),
    }
    with pytest.raises(eval(error), match=".*".join(map(re.escape, parts))) as raised:
        eval(call, names)
    assert not re.search(r"\b_[a-z]", str(raised.value))


def test_an_array_in_place_of_a_tensor_is_refused_or_understood():
    for case in CASES:
        arrays = case.draw(0)
        if not re.fullmatch(r"paddle\.[\w.]+\([^()*.]*\)", case.name):
            continue
        for position in range(len(arrays)):
            inputs = [array if i == position else paddle.to_tensor(array) for i, array in enumerate(arrays)]
            try:
                result = case(paddle, *inputs)[0]
            except TypeError as error:
                assert str(error).startswith(case.functions[0].removeprefix("linalg.")), case.name
            else:
                np.testing.assert_allclose(result, case.expected(*arrays)[0], err_msg=case.name)


def test_the_second_derivative_of_a_singular_value_is_refused():
    x = paddle.eye(2, requires_grad=True)
    (grad,) = paddle.grad(paddle.linalg.norm(x, "nuc"), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        grad.sum().backward()


def test_clip_warns_of_bounds_that_paddle_refuses():
    with pytest.warns(paddle.UpstreamWarning, match="use maximum and minimum"):
        assert paddle.ones([2]).clip(paddle.to_tensor([0.0, 2.0])).tolist() == [1, 2]


def test_a_users_own_constructor_is_not_held_to_its_annotations():
    class Block(paddle.nn.Layer):
        def __init__(self, width: int = 1):
            super().__init__()
            self.width = width

    assert Block(None).width is None
