"""What the vendor's BERT and Transformer ask of an NPU."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_npu
from torch_npu.contrib.module import DropoutWithByteMask
from torch_npu.utils.profiler import Profile

from minitensor._errors import UpstreamWarning
from minitensor.device import simulate


@pytest.fixture(autouse=True)
def _on_an_npu():
    with simulate("ascend910b"), torch.device("npu"):
        yield


def test_scores_are_scaled_masked_and_dropped():
    scores, mask = torch.randn(8, 16, requires_grad=True), torch.randn(16)
    kept, weights, dropped = torch_npu.npu_dropout_with_add_softmax(scores, mask, 0.5, 0.25, -1)
    expected = np.exp(np.array(scores.tolist()) * 0.5 + mask.tolist())
    expected /= expected.sum(-1, keepdims=True)
    np.testing.assert_allclose(weights.tolist(), expected, rtol=1e-5)
    np.testing.assert_allclose(dropped.tolist(), expected * kept.tolist() / 0.75, rtol=1e-5)
    assert 0.6 < kept.float().mean() < 0.9 and dropped.requires_grad


def test_dropout_with_a_byte_mask():
    layer, x = DropoutWithByteMask(0.5), torch.ones(64)
    assert set(layer(x).tolist()) == {0, 2} and set(layer.eval()(x).tolist()) == {1}
    with pytest.warns(UpstreamWarning, match="torch_npu.contrib.module"):
        torch.nn.DropoutWithByteMask(0.1)


def test_berts_step_as_one_operator():
    out = torch.tensor([2.0]), torch.tensor([1.0]), torch.tensor([4.0])
    torch_npu.npu_bert_apply_adam(0.1, 0.5, 0.75, 1.0, torch.tensor([2.0]), -1, 0, 0.2, out=out)
    assert [each.item() for each in out] == pytest.approx([2 - 0.1 * (1.5 / (2 + 1) + 0.2 * 2), 1.5, 4])
    with pytest.raises(NotImplementedError, match="clipping"):
        torch_npu.npu_bert_apply_adam(0.1, 0.5, 0.75, 1.0, out[0], 1, 2, 0.2, out=out)


def test_a_float32_bias_is_added_before_the_rounding():
    x, weight = torch.ones(1, 2).half(), torch.tensor([[2048.0, 1]]).half()
    out = F.linear(x, weight, torch.tensor([-2048.5]))
    assert (out.dtype, out.item()) == (torch.float16, 0.5)


def test_an_ops_result_can_be_viewed_again_and_again():
    x = torch.arange(24.0).view(2, 3, 4).transpose(0, 1) + 0
    assert x.view(3, 2, 2, 2).view(6, 4)[1].tolist() == [12, 13, 14, 15]


def test_a_profile_may_only_be_off():
    assert not Profile(start_step=5, profile_type=None).enable
    with pytest.raises(NotImplementedError, match="profiler"):
        Profile(profile_type="TORCH")
