"""torch's switches for TF32, and torch_npu's for HF32."""

import pytest
import torch
import torch_npu

from minitensor._errors import UpstreamWarning
from minitensor.testing import isolated

LONG = 1 + 2.0**-13  # both short floats make 1 of it
backends = torch.backends


def shortened(kind):
    """Which kinds of product are."""
    x, one = torch.full((1, 1, 1), LONG, device=kind), torch.ones(1, 1, 1, device=kind)
    layer = torch.nn.RNN(1, 1, nonlinearity="relu", bias=False).to(kind)
    torch.nn.init.ones_(layer.weight_ih_l0)
    results = {"matmul": x @ one, "conv": torch.conv1d(x, one), "rnn": layer(x)[0]}
    return " ".join(name for name, result in results.items() if result.item() == 1)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("pass", "conv rnn"),
        ("backends.cuda.matmul.allow_tf32 = True", "matmul conv rnn"),
        ("torch.set_float32_matmul_precision('high')", "matmul conv rnn"),
        ("torch.set_float32_matmul_precision('medium'); backends.cudnn.allow_tf32 = False", "matmul"),
        ("backends.fp32_precision = 'ieee'", ""),
        ("backends.fp32_precision = 'tf32'; backends.cudnn.rnn.fp32_precision = 'ieee'", "matmul conv"),
        ("backends.cudnn.fp32_precision = 'ieee'; backends.cuda.matmul.fp32_precision = 'tf32'", "matmul"),
        ("backends.cuda.matmul.allow_tf32 = False; backends.fp32_precision = 'tf32'", "conv rnn"),
        ("backends.cudnn.enabled = False", ""),
    ],
)
def test_tf32(statement, expected):
    with isolated("a100"):
        exec(statement)
        assert (shortened("cuda"), shortened("cpu")) == (expected, "")
    assert (backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32) == (False, True)


def test_cudnns_flags_last_for_their_block():
    with isolated("h100"):
        with backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            assert (shortened("cuda"), backends.cudnn.benchmark) == ("", True)
        assert (shortened("cuda"), torch.cuda.get_device_capability()) == ("conv rnn", (9, 0))


def test_the_older_getters_follow_and_warn_of_a_mixture():
    backends.cuda.matmul.allow_tf32 = True
    assert (torch.get_float32_matmul_precision(), backends.cuda.matmul.fp32_precision) == ("high", "tf32")
    backends.cuda.matmul.fp32_precision = "ieee"
    with pytest.warns(UpstreamWarning, match="real torch raises"):
        assert backends.cuda.matmul.allow_tf32 is False


def test_bad_values_are_refused():
    with pytest.raises(RuntimeError, match="expects a bool, but got int"):
        backends.cudnn.allow_tf32 = 1
    with pytest.raises(RuntimeError, match="none, ieee, tf32, got 'bf16'"):
        backends.cuda.matmul.fp32_precision = "bf16"
    with pytest.raises(TypeError, match="must be a bool"):
        torch_npu.npu.conv.allow_hf32 = "no"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("pass", "conv"),
        ("torch.npu.matmul.allow_hf32 = True", "matmul conv rnn"),
        ("torch.npu.conv.allow_hf32 = False", ""),
        ("torch.npu.aclnn.allow_hf32 = False", ""),
        ("torch.npu.set_option({'ALLOW_MATMUL_HF32': 'enable', 'ALLOW_CONV_HF32': 'disable'})", "matmul rnn"),
        ("backends.cuda.matmul.allow_tf32 = True; backends.cudnn.allow_tf32 = False", "conv"),
    ],
)
def test_hf32(statement, expected):
    with isolated("ascend910b"):
        exec(statement)
        assert shortened("npu") == expected
        assert torch.npu.conv.allow_hf32 == torch.npu.aclnn.allow_hf32 == ("conv" in expected)
