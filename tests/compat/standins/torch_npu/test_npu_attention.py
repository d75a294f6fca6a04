"""`npu_fusion_attention`: which keys each query sees, and the results beside the first."""

import numpy as np
import pytest
import torch
import torch_npu

from minitensor._errors import UpstreamWarning
from minitensor.device import simulate

pytestmark = pytest.mark.filterwarnings("error")

TRIANGLE = np.triu(np.ones((2048, 2048), bool), 1)
WITH_PREFIX = np.vstack([TRIANGLE, np.hstack([np.zeros((1024, 1024), bool), np.ones((1024, 1024), bool)])])


@pytest.fixture(autouse=True)
def chip():
    with simulate("ascend910b"):
        yield


def attend(q, k, v, layout="BNSD", mask=None, heads=1, **options):
    mask = None if mask is None else torch.as_tensor(np.asarray(mask)).npu()
    return torch_npu.npu_fusion_attention(
        q.npu(), k.npu(), v.npu(), heads, layout, atten_mask=mask, **options
    )


def picture(queries, keys, layout="BNSD", **options):
    """With equal scores and one-hot values, the result shows what each query sees."""
    shape = (-1, 1, keys) if layout == "TND" else (1, 1, -1, keys)
    q, k, v = (x.view(shape) for x in (torch.zeros(queries, keys), torch.zeros(keys, keys), torch.eye(keys)))
    rows = attend(q, k, v, layout, **options)[0].view(queries, keys).tolist()
    return " ".join("".join("x" if each else "." for each in row) for row in rows)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"sparse_mode": 3}, "xxxx xxxx"),
        ({"mask": np.eye(2, 4, dtype="uint8")}, ".xxx x.xx"),
        ({"mask": TRIANGLE[:2, :4], "next_tockens": 0}, "x... xx.."),
        ({"mask": TRIANGLE[:2, :4], "sparse_mode": 1, "next_tockens": -9}, "x... xx.."),
        ({"mask": TRIANGLE, "sparse_mode": 2}, "x... xx.."),
        ({"mask": TRIANGLE, "sparse_mode": 3}, "xxx. xxxx"),
        ({"mask": TRIANGLE, "sparse_mode": 3}, ".. x. xx"),
        ({"mask": TRIANGLE, "sparse_mode": 4, "pre_tockens": 1, "next_tockens": 0}, ".xx. ..xx"),
        ({"mask": TRIANGLE[None, None, 1:3, :4], "sparse_mode": 5, "prefix": [2]}, "xx.. xxx."),
        ({"mask": WITH_PREFIX, "sparse_mode": 6, "prefix": [2]}, "xx.. xx.. xxx. xxxx"),
    ],
)
def test_sparse_modes(options, expected):
    assert picture(len(expected.split()), expected.index(" "), **options) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "xxx.... xxx.... ...xxxx ...xxxx"),
        ({"actual_seq_qlen": [2, 0], "actual_seq_kvlen": [3, 0]}, "xxx.... xxx.... ....... ......."),
        ({"mask": TRIANGLE[:2, :4]}, "x...... xx..... ...x... ...xx.."),
        ({"mask": TRIANGLE, "sparse_mode": 3}, "xx..... xxx.... ...xxx. ...xxxx"),
        ({"mask": WITH_PREFIX, "sparse_mode": 6, "prefix": [3, 0]}, "xxx.... xxx.... ...xxx. ...xxxx"),
        ({"mask": TRIANGLE, "sparse_mode": 7, "next_tockens": -1}, "xx..... xxx.... ...xx.. ...xxx."),
        ({"mask": TRIANGLE, "sparse_mode": 8, "next_tockens": 0}, "xx..... xxx.... ...x... ...xx.."),
    ],
)
def test_sequences_end_to_end(options, expected):
    assert (
        picture(4, 7, "TND", **{"actual_seq_qlen": (2, 4), "actual_seq_kvlen": (3, 7), **options}) == expected
    )


def test_the_other_results():
    q, k = torch.arange(6.0).view(3, 2, 1), torch.ones(3, 2, 1)
    ends = {"actual_seq_qlen": [2, 3], "actual_seq_kvlen": [2, 3]}
    _, largest, sums, unused, *numbers = attend(q, k, k, "TND", heads=2, softmax_layout="TND", **ends)
    assert torch.equal(largest.cpu(), q.expand(3, 2, 8))
    assert (sums[..., 7].tolist(), unused.shape, numbers) == ([[2, 2], [2, 2], [1, 1]], (0,), [0, 0, 10])
    assert attend(q, k, k, "TND", heads=2, **ends)[1][..., 0].flatten().tolist() == [0, 2, 1, 3, 4, 5]


def test_the_seed_that_it_returns_repeats_its_dropout():
    q, v = torch.zeros(1, 1, 64, 64), torch.eye(64)[None, None]
    torch.manual_seed(0)
    out, *_, seed, offset, count = attend(q, q, v, keep_prob=0.75)
    assert out.unique().tolist() == pytest.approx([0, 1 / 48])
    assert (out > 0).float().mean().item() == pytest.approx(0.75, abs=0.03)
    assert not torch.equal(attend(q, q, v, keep_prob=0.75)[0], out)
    bits = torch_npu._npu_dropout_gen_mask(out, [count], 0.25, seed, offset)
    assert torch.equal(attend(q, q, v, keep_prob=0.75, dropout_mask=bits)[0], out)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"layout": "BHSD"}, RuntimeError, "input_layout"),
        ({"layout": "BSH"}, RuntimeError, "3 axes"),
        ({"heads": 2}, RuntimeError, "head_num=2"),
        ({"keep_prob": 0}, RuntimeError, "keep_prob"),
        ({"sparse_mode": 7}, RuntimeError, "sparse_mode"),
        ({"layout": "TND"}, RuntimeError, "actual_seq_qlen"),
        ({"mask": np.zeros((2, 4), "float32")}, RuntimeError, "bool or uint8"),
        ({"mask": np.zeros((1, 1, 1, 4), bool)}, RuntimeError, r"must be \[2, 4\]"),
        ({"mask": WITH_PREFIX, "sparse_mode": 6}, RuntimeError, "prefix"),
        ({"mask": TRIANGLE[:2, :4], "sparse_mode": 2}, UpstreamWarning, "2048"),
        ({"mask": ~TRIANGLE, "sparse_mode": 2}, UpstreamWarning, "2048"),
        ({"mask": np.eye(2, 4, dtype=bool), "next_tockens": 0}, UpstreamWarning, "next_tockens"),
        ({"mask": np.ones((2, 4), bool)}, UpstreamWarning, "inner_precise=2"),
    ],
)
def test_mistakes(options, error, message):
    with pytest.raises(error, match=message):
        picture(2, 4, **options)
