"""Long products have the bits that MMA-Sim gives, from the rule and from the kernel."""

import itertools
import os
import sysconfig

import numpy as np
import pytest

import minitensor as paddle
from exact_units import CHIPS, FLOAT8_CHIPS, hard_operands, same_bits
from minitensor import kernels
from minitensor.core.summation import contract

torch = pytest.importorskip("torch")
pytest.importorskip("mmasim")

GENERATIONS = {"v100": "Volta", "a100": "Ampere", "l40s": "Ada Lovelace", "h100": "Hopper"}
PTX = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "tf32",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
}
FLOAT8 = "float8_e4m3fn", "float8_e5m2"


@pytest.fixture(scope="module")
def instruction(tmp_path_factory):
    """MMA-Sim's own model of what a chip runs on two formats. Importing it compiles a file, with ninja."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path_factory.mktemp("extensions")))
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
        from mmasim.nv_ptx.sim import MMA, WGMMA

    def find(chip, a, b):
        types, k = f"f32.{PTX[a]}.{PTX[b]}", 32 // np.dtype(a).itemsize
        if chip == "h100":
            return WGMMA("Hopper", f"m64n8k{k}.{types}")
        return MMA(GENERATIONS[chip], f"{'m8n8k4' if chip == 'v100' else f'm16n8k{k}'}.{types}.f32")

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # its many small ops only wait for a second thread
    yield find
    torch.set_num_threads(threads)


def as_torch(x):
    return torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))


@pytest.mark.parametrize(
    ("chip", "first", "second"),
    [*((chip, each, each) for chip, each in CHIPS), *itertools.product(FLOAT8_CHIPS, FLOAT8, FLOAT8)],
)
def test_every_bit_is_mma_sims(chip, first, second, instruction, always_kernels, monkeypatch):
    paddle.set_flags({"FLAGS_cublas_allow_tf32": True})
    unit = paddle.device.resolve(chip).unit_for(first, "matmul")
    lefts, rights = (hard_operands(np.dtype(each), 7, 544, 19) for each in (first, second))
    for name in lefts:
        a, b = lefts[name][0], rights[name][1]
        expected = instruction(chip, first, second)(as_torch(a), as_torch(b), torch.zeros(7, 19))
        for enabled in False, True:
            monkeypatch.setattr(kernels, "ENABLED", enabled)
            with np.errstate(all="ignore"):
                contract(unit, a, b, sums := np.empty((7, 19), np.float32), 0, 1)
            assert same_bits(sums, expected.numpy()), (name, enabled)
        if first not in FLOAT8:
            product = paddle.to_tensor(a, place=chip) @ paddle.to_tensor(b, place=chip)
            assert same_bits(np.asarray(product), expected.to(getattr(torch, first)).float().numpy()), name
