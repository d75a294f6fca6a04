"""The vendor's operators: where they run, what they refuse, and how they overflow.

`tests/peers/test_npu_operators_peer.py` holds their values and gradients to real torch.
"""

import pytest
import torch
import torch_npu
from torch_npu import Format, get_npu_format, npu_format_cast

from minitensor._errors import UpstreamWarning
from minitensor.device import get_float_status, simulate

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def chip(request):
    with simulate(name := getattr(request, "param", "ascend910b")):
        yield name


def run(call):
    x = torch.ones(1, 2, 2, 4, dtype=torch.float16, device="npu")
    return eval(call, {**vars(torch_npu), "torch": torch, "x": x, "m": x[0, 0], "w": x[0, 0, 0]})


def test_the_vendors_own_numbers_for_fast_gelu():
    x = torch.tensor([1.0, 2, 3, 4], device="npu", requires_grad=True)
    (out := torch_npu.fast_gelu(x)).sum().backward()
    assert out.tolist() == pytest.approx([0.8458, 1.9357, 2.9819, 3.9956], abs=1e-4)
    assert x.grad.tolist() == pytest.approx([1.0677795, 1.0738151, 1.0245483, 1.0064018], abs=1e-6)


def test_cross_entropy_has_a_gradient_even_where_no_label_is_set():
    x = torch.zeros(2, 2, device="npu", requires_grad=True)
    labels = torch_npu.npu_one_hot(torch.tensor([1, -100]).npu(), -1, 2)
    assert (labels.tolist(), labels.dtype) == ([[0, 1], [0, 0]], torch.float32)
    torch_npu.npu_softmax_cross_entropy_with_logits(x, labels).sum().backward()
    assert x.grad.tolist() == [[0.5, -0.5], [0.5, 0.5]]


@pytest.mark.parametrize("chip", ["ascend910b", "ascend910b-saturate"], indirect=True)
@pytest.mark.parametrize(
    "call",
    [
        "npu_swiglu(x * 300)",
        "npu_linear(m * 300, m * 300)",
        "npu_bmmV2(x * 300, x.mT * 300, [])",
        "npu_rms_norm(x, w.float() * 1e5)[0]",
        "npu_rotary_mul(x * 6e4, x, x)",
        "npu_dtype_cast(x.float() * 1e5, torch.float16)",
        "npu_softmax_cross_entropy_with_logits(m, m * 6e4)",
    ],
)
def test_overflow(call, chip):
    assert run(call).max().item() == (65504 if "saturate" in chip else torch.inf)
    assert get_float_status()


@pytest.mark.parametrize("chip", ["ascend910b-saturate"], indirect=True)
@pytest.mark.parametrize(
    "call",
    [
        "npu_rms_norm(x * 6e4, w)[0]",
        "fast_gelu(x * -6e4)",
        "npu_fusion_attention(x * 6e4, x * 6e4, x, 2, 'BNSD', atten_mask=(m[:, :2] > 0).triu(1))[0]",
        "npu_fusion_attention(x, x, x, 2, 'BNSD', atten_mask=m[:, :2] > 0, inner_precise=2)[0]",
    ],
)
def test_the_steps_inside_raise_no_flag(call):
    assert run(call).abs().max().item() <= 1
    assert not get_float_status()


def test_autocast_leaves_them_alone():
    with torch.autocast("npu"):
        assert run("npu_linear(m.float(), m.float())").dtype == torch.float32
        assert run("npu_bmmV2(x.float(), x.mT.float(), [])").dtype == torch.float32
        assert run("npu_fusion_attention(*[x.float()] * 3, 2, 'BNSD')[0]").dtype == torch.float32
        assert [each.dtype for each in run("npu_rms_norm(x, w.float())")] == [torch.float16, torch.float32]


def test_their_other_places():
    assert torch.ops.npu.npu_rms_norm is torch_npu.npu_rms_norm
    for call in "torch.npu_transpose(m, [1, 0])", "m.npu_confusion_transpose([1, 0], [2, 4], False)":
        with pytest.warns(UpstreamWarning, match="use torch_npu.npu_"):
            assert run(call).shape == (4, 2)


def test_a_format_is_a_label_that_follows_the_storage():
    x = torch.rand(2, 2, 4, 4, device="npu", requires_grad=True)
    cast = npu_format_cast(x, 29)
    assert [*map(get_npu_format, (x, x.sum(0), cast, cast[0]))] == [0, 2, 29, 29]
    assert npu_format_cast(cast, Format.FRACTAL_NZ) is cast
    assert get_npu_format(npu_format_cast(cast, Format.ND)) is Format.NCHW
    assert get_npu_format(npu_format_cast(x, cast)) is Format.FRACTAL_NZ
    cast.backward(cast.detach())
    assert torch.equal(x.grad, x)
    x.data = npu_format_cast(x.data, 3)
    assert str(get_npu_format(x)) == "NC1HWC0"
    assert get_npu_format(torch_npu.npu_format_cast_(x, 4)) == get_npu_format(x) == 4


@pytest.mark.parametrize("chip", ["ascend910a"], indirect=True)
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("npu_fusion_attention(x, x, x, 2, 'BNSD')", "not supported on ascend910a"),
        ("npu_swiglu(x)", "not supported on ascend910a"),
        ("npu_add_rms_norm(x, x, w)", "not supported on ascend910a"),
        ("npu_rms_norm(x, w.float())", "gamma must be float16, got float32"),
        ("npu_rotary_mul(x, x, x, 'interleave')", "rotary_mode"),
        ("npu_rotary_mul(x[0], x[0], x[0])", "4 axes"),
    ],
)
def test_what_a_910a_lacks(call, message, chip):
    with pytest.raises(RuntimeError, match=message):
        run(call)
    with simulate("ascend910b"):
        run(call)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("fast_gelu(x.cpu())", NotImplementedError, "Could not run 'npu::fast_gelu' .* 'CPU' backend"),
        ("npu_rms_norm(x, w.cpu())", RuntimeError, "same device"),
        ("npu_rms_norm(x, None)", TypeError, "'gamma' must be Tensor"),
        ("npu_rms_norm(x, m.T)", RuntimeError, "shape of gamma"),
        ("npu_rms_norm(x.float(), w)", RuntimeError, "gamma must be float32"),
        ("npu_swiglu(x.int())", RuntimeError, "must be float16 or bfloat16 or float32"),
        ("npu_swiglu(x, 0)", RuntimeError, "even length"),
        ("npu_geglu(x, approximate=2)", RuntimeError, "approximate must be 0"),
        ("npu_rotary_mul(x[:, :1], x, x)", RuntimeError, "must broadcast"),
        ("npu_linear(x, m)", RuntimeError, "two matrices"),
        ("npu_linear(m, m.T)", RuntimeError, "rows of x"),
        ("npu_bmmV2(x, x.mT.float(), [])", RuntimeError, "mat2 must be float16"),
        ("npu_bmmV2(x, x.mT, [2, 2])", NotImplementedError, "output_sizes"),
        ("npu_one_hot(w.long(), 5)", RuntimeError, "depth counts the classes"),
        ("npu_softmax_cross_entropy_with_logits(m, m.float())", RuntimeError, "labels must be float16"),
        ("npu_softmax_cross_entropy_with_logits(x, x)", RuntimeError, "batch, classes"),
        ("npu_scaled_masked_softmax(x, x)", RuntimeError, "mask must be bool"),
        ("npu_format_cast(x, 5)", RuntimeError, "no format"),
        ("npu_scaled_masked_softmax(x, x > 0)", UpstreamWarning, "multiples of 32"),
        ("npu_silu(x.bfloat16())", UpstreamWarning, "does not list bfloat16"),
        ("npu_add_rms_norm(x.requires_grad_(), x, w)", UpstreamWarning, "no derivative"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        run(call)
