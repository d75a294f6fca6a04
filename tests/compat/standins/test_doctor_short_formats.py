"""The doctor on float8, TF32 and HF32: each fault beside its cure, and healthy uses that must stay quiet."""

import inspect
import math

import pytest
import torch
import torch_npu  # noqa: F401
from torch import nn

from minitensor import testing
from minitensor.amp import diagnose

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def diagnosed(chip, script, *arguments, shadow=False):
    with testing.isolated(chip), torch.device("npu" if chip.startswith("ascend") else "cuda"):
        torch.manual_seed(0)
        with diagnose(shadow=shadow) as report:
            result = script(*arguments)
    return report, result


def kinds(report):
    return [(finding.kind, finding.severity) for finding in report.findings]


def cause_in(function):
    lines, first = inspect.getsourcelines(function)
    return first + next(i for i, line in enumerate(lines) if line.endswith("# the cause\n"))


def allow_short_floats(allowed=True):
    torch.backends.cuda.matmul.allow_tf32 = torch.npu.matmul.allow_hf32 = allowed


def turn_points(allowed, size=500):
    allow_short_floats(allowed)
    c, s = math.cos(0.3), math.sin(0.3)
    turn, points = torch.tensor([[c, -s, 0], [s, c, 0], [0, 0, 1.0]]), size * torch.randn(64, 3)
    back = points @ turn @ turn.T  # the cause
    return (back - points).abs().max().item()


@pytest.mark.parametrize(
    ("chip", "short", "switch"),
    [("a100", "TF32", "allow_tf32"), ("h100", "TF32", "allow_tf32"), ("ascend910b", "HF32", "allow_hf32")],
)
def test_a_short_float_that_moves_points_is_blamed(chip, short, switch):
    report, error = diagnosed(chip, turn_points, True)
    assert error > 0.1
    assert kinds(report) == [("short_float", "warning")]
    assert report.findings[0].line == cause_in(turn_points)
    assert switch in report.findings[0].message
    assert f"Products in {short}: 2." in str(report)

    report, error = diagnosed(chip, turn_points, False)
    assert error < 0.001
    assert not report.findings and short not in str(report)
    assert not diagnosed(chip, turn_points, True, 1)[0].findings


def test_the_plain_gpu_says_that_it_has_no_tf32():
    assert kinds(diagnosed("gpu", turn_points, True)[0]) == [("not_simulated", "info")]
    assert not diagnosed("gpu", turn_points, False)[0].findings
    assert not diagnosed("v100", turn_points, True)[0].findings


@pytest.mark.parametrize("shadow", [False, True])
def test_layers_do_not_mind_tf32(shadow):
    def train():
        allow_short_floats()
        model = nn.Sequential(nn.Conv1d(1, 2, 3), nn.Flatten(), nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 8))
        optimizer = torch.optim.SGD(model.parameters(), 1e-9)
        model(500 * torch.randn(8, 1, 4)).square().mean().backward()
        optimizer.step()

    report, _ = diagnosed("a100", train, shadow=shadow)
    assert not report.findings and "Products in TF32" in str(report)


def test_the_shadow_finds_distances_that_tf32_cancels():
    def distances(allowed):
        allow_short_floats(allowed)
        x = 100 + torch.randn(16, 32)
        squares = x.square().sum(1)
        return squares[:, None] + squares - 2 * x @ x.T  # the cause

    report, _ = diagnosed("a100", distances, True, shadow=True)
    assert kinds(report) == [("precision_loss", "warning")]
    assert report.findings[0].line == cause_in(distances)
    assert "TF32" in report.findings[0].message
    assert not diagnosed("a100", distances, False, shadow=True)[0].findings


@pytest.mark.parametrize("dtype", [E4M3, E5M2])
def test_a_scale_of_zero_is_blamed_on_the_division(dtype):
    def quantize(floor):
        weight = torch.randn(4, 8)
        weight[2] = 0
        scale = (weight.abs().amax(1, keepdim=True) / torch.finfo(dtype).max).clamp(min=floor)
        scaled = weight / scale  # the cause
        return (scaled.to(dtype).float() * scale).isnan().any().item()

    report, has_nan = diagnosed("gpu", quantize, 0)
    assert has_nan and kinds(report) == [("forward_overflow", "error")]
    assert (report.findings[0].op, report.findings[0].line) == ("elementwise_div", cause_in(quantize))
    report, has_nan = diagnosed("gpu", quantize, 1e-12, shadow=True)
    assert not has_nan and not report.findings


@pytest.mark.parametrize("make", [lambda x, to: x.to(to), lambda x, to: torch.tensor(x.tolist(), dtype=to)])
@pytest.mark.parametrize(
    ("dtype", "largest", "expected"),
    [
        (E4M3, 448, []),
        (E4M3, 1, []),
        (E4M3, 600, [("float8_overflow", "warning")]),
        (E4M3, 5000, [("float8_overflow", "error")]),
        (E4M3, 0.001, [("float8_underflow", "warning")]),
        (E5M2, 0.001, []),
        (E5M2, 1e6, [("forward_overflow", "error")]),  # torch's cast gives inf
    ],
)
def test_a_cast_beyond_float8s_range(dtype, largest, expected, make):
    report, _ = diagnosed("h100", lambda: make(torch.linspace(0, largest, 64), dtype).float().sum().item())
    assert kinds(report) == expected, str(report)
    assert all("divide the tensor by a scale" in finding.message for finding in report.findings)


def test_a_scaled_product_is_healthy_and_counted():
    def product():
        a, b = torch.randn(2, 32, 64)
        scales = [x.abs().max() / 448 for x in (a, b)]
        a, b = (a / scales[0]).to(E4M3), (b / scales[1]).to(E4M3)
        return torch._scaled_mm(a, b.T, *scales, out_dtype=torch.bfloat16).float().sum()

    report, _ = diagnosed("h100", product, shadow=True)
    assert not report.findings and "Products in float8: 1." in str(report)
