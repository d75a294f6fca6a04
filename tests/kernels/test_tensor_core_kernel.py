"""The kernel for tensor cores gives its rule's float32 bits, on its quick path and on its careful one."""

import numpy as np
import pytest

import minitensor as paddle
from exact_units import hard_operands, same_bits
from minitensor import kernels
from minitensor.core import summation, tensor_cores
from minitensor.device import SHORT_FLOATS, Adder, MatrixUnit

pytestmark = pytest.mark.usefixtures("always_kernels")


@pytest.mark.parametrize(
    ("dtype", "adder"),
    [
        ("float16", Adder(4, 23)),
        ("float16", Adder(16, 25, -133)),
        ("bfloat16", Adder(8, 24)),
        ("bfloat16", Adder(16, 25, -133)),
        ("bfloat16", Adder(32, 13)),
        ("bfloat16", Adder(128, 40, -252)),
        ("float32", Adder(8, 25, -133)),
        ("float32", Adder(1, 26)),
    ],
)
def test_the_sums_are_the_rules(dtype, adder):
    for name, (a, b) in hard_operands(np.dtype(dtype), 11, 291, 37).items():
        if dtype == "float32":
            a, b = (tensor_cores.shorten(each, SHORT_FLOATS["tf32"]) for each in (a, b))
        sums = np.empty((11, 37), np.float32)
        summation.contract(MatrixUnit(operands=dtype, adder=adder), a, b, sums, 0, 1)
        assert same_bits(sums, tensor_cores.block_product(a, b, adder)), name


@pytest.mark.parametrize("shapes", [[(1, 1), (1, 1)], [(1, 600), (600, 600)], [(3, 270, 21), (1, 21, 530)]])
@pytest.mark.parametrize(
    "profile",
    ["h100", paddle.device.Profile("v", tensor_cores={"float16": (8, 24)}, varying_ops=["matmul_v2"])],
)
def test_any_shape_and_order_gives_the_rules_bits(shapes, profile, monkeypatch):
    def product():
        with paddle.device.simulate(profile, order_seed=1):
            paddle.seed(0)
            x, y = (paddle.randn(shape, "float16") for shape in shapes)
            return np.asarray(paddle.nn.functional.linear(x, y.mT.contiguous().mT))

    fast = product()
    monkeypatch.setattr(kernels, "ENABLED", False)
    assert same_bits(fast, product())


@pytest.mark.parametrize("short", SHORT_FLOATS.values())
def test_shortening_is_the_rules(short, monkeypatch):
    tops = np.arange(1 << 20, dtype=np.uint32)[::7] << 12
    x = (tops[:, None] | np.uint32([0, 1, 0x7FF, 0x800, 0x801, 0xFFF])).view(np.float32).T
    fast = tensor_cores.shorten(x, short)
    monkeypatch.setattr(kernels, "ENABLED", False)
    assert fast.tobytes() == tensor_cores.shorten(x, short).tobytes()
