"""float8 in torch's dialect. tests/peers holds its bits to real torch and to mmaemu."""

import io

import numpy as np
import pytest
import torch

from minitensor.device import simulate

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def ones(*shape, dtype=E4M3):
    return torch.ones(*shape, dtype=dtype, device="cuda")


def product(**changes):
    one = ones((), dtype=torch.float32)
    usual = {"mat2": ones(16, 32).t(), "scale_a": one, "scale_b": one, "out_dtype": torch.float16}
    return torch._scaled_mm(changes.pop("input", ones(2, 32)), **usual | changes)


def test_e5m2_overflows_and_e4m3_saturates():
    x = torch.tensor([465, -1e6, torch.inf])
    assert (x.to(E4M3).tolist(), x.to(E5M2).tolist()) == ([448, -448, 448], [448, -np.inf, np.inf])


def test_fast_accumulation_loses_small_terms_after_a_large_one():
    with simulate("h100"):
        x = ones(16, 256)
        x[:, 0] = 256
        sums = [
            product(input=x, mat2=x.t(), out_dtype=torch.float32, use_fast_accum=fast)
            for fast in (False, True)
        ]
    assert [each[0, 0].item() for each in sums] == [65536 + 128, 65536]


def test_scales_for_rows_and_columns_and_a_bias():
    rows, columns = torch.tensor([[1.0], [0.5]]).cuda(), torch.arange(16.0).cuda()[None]
    out = product(scale_a=rows, scale_b=columns, bias=ones(16, dtype=torch.float16))
    assert out.tolist() == (32 * rows * columns + 1).tolist()


def test_a_float8_result_is_scaled_and_saturates():
    scale = torch.tensor(4096.0).cuda()
    assert product(input=ones(2, 32, dtype=E5M2), scale_result=scale, out_dtype=None)[0, 0].item() == 57344
    assert product(scale_result=scale)[0, 0].item() == 32


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: product(mat2=ones(32, 16)), "row-major and column-major"),
        (lambda: product(input=ones(32, 2).t()), "row-major and column-major"),
        (lambda: product(mat2=ones(8, 32).t()), "divisible by 16"),
        (lambda: product(input=ones(2, 16)), "cannot be multiplied"),
        (lambda: product(input=ones(2, 32).half()), "expected float8"),
        (
            lambda: product(input=ones(2, 32, dtype=E5M2), mat2=ones(16, 32, dtype=E5M2).t()),
            "two Float8_e5m2",
        ),
        (lambda: product(scale_a=torch.tensor(1.0)), "same device"),
        (lambda: product(scale_a=ones(2, 4).float()), "neither single nor"),
        (lambda: product(bias=ones(16).float()), "bias must be float16"),
        (lambda: product(bias=ones(16).float(), out_dtype=torch.float32), "Bias is not supported"),
        (lambda: product(input=ones(2, 32).requires_grad_()).sum().backward(), "derivative for _scaled_mm"),
        (lambda: ones(2) * 2, r"multiply is not implemented for float8_e4m3fn; convert with float\(\)"),
        (lambda: ones(2) * ones(2).float(), "Promotion for Float8"),
    ],
)
def test_what_a_gpu_refuses(call, words):
    with pytest.raises(RuntimeError, match=words):
        call()


def test_an_a100_holds_float8_but_cannot_multiply_it():
    with simulate("a100"), pytest.raises(RuntimeError, match="cannot multiply float8"):
        product()


def test_a_file_keeps_the_dtype_and_the_views():
    x = torch.arange(6.0).to(E5M2)
    torch.save([x, x[2:]], file := io.BytesIO())
    whole, part = torch.load(io.BytesIO(file.getvalue()))
    whole[2] = 7
    assert (part.dtype, part.tolist()) == (E5M2, [7, 3, 4, 5])
