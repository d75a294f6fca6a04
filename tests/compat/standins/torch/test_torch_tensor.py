"""Devices, generators and the rest that real torch cannot show on a CPU. tests/peers compares values."""

import importlib

import numpy as np
import pytest
import torch

import minitensor
from minitensor.device import simulate


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: torch.tensor([1.0, 2.5]), "tensor([1.0000, 2.5000])"),
        (lambda: torch.ones(1).half().npu(), "tensor([1.], device='npu:0', dtype=torch.float16)"),
        (lambda: torch.arange(2, device="cuda:1"), "tensor([0, 1], device='cuda:1')"),
        (
            lambda: torch.ones((), requires_grad=True).cuda(),
            "tensor(1., device='cuda:0', grad_fn=<ToCopyBackward0>)",
        ),
        (lambda: torch.cuda.HalfTensor([1]).type(), "'torch.cuda.HalfTensor'"),
        (lambda: torch.ones(1).npu().type(), "'torch.npu.FloatTensor'"),
        (lambda: torch.ones(1).type(torch.cuda.LongTensor).device, "device(type='cuda', index=0)"),
        (lambda: torch.ones(1).type_as(torch.ones(1).half().npu()).dtype, "torch.float16"),
    ],
)
def test_reprs(make, text):
    assert repr(make()) == text


@pytest.mark.parametrize(
    ("profile", "cuda", "npu"), [("gpu", True, True), ("ascend910b", False, True), ("cpu", False, False)]
)
def test_the_profile_decides_which_devices_there_are(profile, cuda, npu):
    with simulate(profile):
        assert (torch.cuda.is_available(), torch.npu.is_available()) == (cuda, npu)
        assert bool(torch.cuda.device_count()) == cuda
        assert torch.accelerator.is_available() == npu
        assert torch.zeros(1).device == torch.device("cpu")
        if not cuda:
            with pytest.raises(RuntimeError, match="--device gpu"):
                torch.zeros(1).cuda()


def test_the_default_device_and_index():
    with torch.device("cuda"), torch.cuda.device(2):
        assert str(torch.randn(1).device) == str(torch.tensor([1]).device) == "cuda:2"
        assert torch.from_numpy(np.ones(1)).is_cpu
    assert torch.ones(1).is_cpu and torch.cuda.current_device() == 0
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device="cuda:99")


@pytest.mark.parametrize(
    "mix",
    [torch.add, torch.matmul, torch.Tensor.add_, lambda *pair: torch.cat(pair), torch.nn.functional.linear],
)
@pytest.mark.parametrize("other", ["cpu", "npu:1"])
def test_mixing_devices_is_an_error(mix, other):
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        mix(torch.ones(2, 2).npu(), torch.ones(2, 2, device=other))


def test_what_may_come_from_the_host():
    x, factor = torch.ones(3, device="npu"), torch.tensor(2.0, requires_grad=True)
    x[torch.tensor([0])] = 5
    x[1:] = torch.tensor([6.0, 7.0])
    (factor * x)[torch.tensor([True, True, False])].sum().backward()
    assert factor.grad.item() == 11 and factor.grad.is_cpu
    assert x.copy_(torch.arange(3)).tolist() == [0, 1, 2] and x.is_npu
    with pytest.raises(RuntimeError, match="indices should be either on cpu"):
        x.cpu()[x.long()]
    with pytest.raises(TypeError, match=r"npu:0 device type tensor to numpy. Use Tensor.cpu\(\)"):
        x.numpy()


def test_gradients_come_back_through_a_move():
    x = torch.ones(2, requires_grad=True)
    (x.to("npu", torch.float16) * 3).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype, x.grad.is_cpu) == ([3, 3], torch.float32, True)


def test_an_npu_gives_float32_for_double():
    with pytest.warns(UserWarning, match="do not support double") as caught:
        assert torch.ones(1).npu().double().dtype is torch.float32
    assert caught[0].filename == __file__
    assert torch.ones(1).double().npu().dtype is torch.float64


def test_a_fused_formula_is_rounded_once():
    big = torch.full((1,), 300.0, dtype=torch.float16)
    assert big.addcmul(big, big, value=0.01).item() == 1200  # the product alone would overflow
    assert big.add(big * -200, alpha=-0.001).item() == 360


def test_a_write_through_a_view_reaches_the_base_and_its_gradient():
    w = torch.tensor([2.0, 3.0], requires_grad=True)
    grid = torch.ones(2, 3)
    grid.t()[1].mul_(w)
    grid[:, 2] += w * w
    assert grid.tolist() == [[1, 2, 5], [1, 3, 10]]
    grid.sum().backward()
    assert w.grad.tolist() == [5, 7]


@pytest.mark.parametrize(
    "draw",
    [
        lambda g: torch.rand(9, generator=g),
        lambda g: torch.randn(9, generator=g),
        lambda g: torch.randint(99, (9,), generator=g),
        lambda g: torch.randperm(9, generator=g),
        lambda g: torch.multinomial(torch.ones(99), 9, generator=g),
        lambda g: torch.full((99,), 0.5).bernoulli(generator=g),
        lambda g: torch.empty(9).uniform_(generator=g),
        lambda g: torch.empty(9).normal_(generator=g),
        lambda g: torch.empty(9).exponential_(generator=g),
        lambda g: torch.empty(9).random_(generator=g),
    ],
)
def test_a_generator_is_a_stream_of_its_own(draw):
    state = torch.manual_seed(1).get_state()
    own = draw(torch.Generator().manual_seed(1))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(draw(None), own) and not torch.equal(draw(None), own)
    torch.set_rng_state(state)
    assert torch.equal(draw(None), own)


def test_draws_have_their_moments():
    torch.manual_seed(0)
    draws = [torch.rand(9999), torch.normal(torch.full((9999,), 2.0), 3), torch.empty(9999).exponential_(4)]
    found = [(x.mean().item(), x.std().item()) for x in draws]
    np.testing.assert_allclose(found, [(0.5, 12**-0.5), (2, 3), (0.25, 0.25)], rtol=0.05)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, seen):
        ctx.save_for_backward(x)
        ctx.seen = seen
        return x @ x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        ctx.seen.append((x @ x).dtype)
        return grad.float() @ x.T + x.T @ grad.float(), None


def test_a_functions_backward_runs_with_autocast_off():
    x, seen = torch.eye(2, device="cuda", requires_grad=True), []
    with torch.autocast("cuda"):
        y = Square.apply(x, seen)
        y.sum().backward()
    assert (y.dtype, seen, x.grad.tolist()) == (torch.float16, [torch.float32], [[2, 2], [2, 2]])


def test_in_place_and_out_forms_are_not_autocast():
    x = torch.ones(1, device="cuda").half()
    with torch.autocast("cuda"):
        assert (x.exp().dtype, (1 / x).dtype, (x / 2).dtype) == (torch.float32, torch.float32, torch.float16)
        assert x.sum(dtype=torch.half).dtype is x.exp_().dtype is torch.exp(x, out=x).dtype is torch.float16


def test_compile_runs_eagerly_and_refuses_deterministic_regions():
    model, x = torch.nn.Linear(2, 1), torch.ones(2)
    compiled = torch.compile(model, mode="max-autotune")
    assert torch.equal(compiled(x), model(x)) and compiled.weight is model.weight
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    assert not compiled.eval().training and not model.training
    end = minitensor.npu.disable_deterministic_with_backward
    with pytest.raises(AssertionError, match="Attempt to trace forbidden callable"):
        torch.compile(fullgraph=True)(end)(x)
    assert torch.equal(torch.compile(torch.compiler.disable(end))(x), end(x))


def test_the_deterministic_switch_is_the_engines():
    with minitensor.device.deterministic(False):
        torch.use_deterministic_algorithms(True)
        assert minitensor.device.is_deterministic() and torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize(
    ("use", "error", "name"),
    [
        (lambda: torch.fft.fft(torch.ones(1)), NotImplementedError, "torch.fft.fft"),
        (lambda: torch.linalg.eig(torch.eye(1)), NotImplementedError, "torch.linalg.eig"),
        (lambda: torch.ones(1).to_sparse(), AttributeError, "Tensor.to_sparse"),
        (lambda: importlib.import_module("torch.xf"), ModuleNotFoundError, "torch.xf"),
        (lambda: importlib.import_module("torch.onnx").exprot, AttributeError, "torch.onnx.exprot"),
        (lambda: exec("from torch import sprase"), ImportError, "torch.sprase"),
        (lambda: torch.ones(1, device="mps"), NotImplementedError, "the device type 'mps'"),
    ],
)
def test_what_is_missing_is_named(use, error, name):
    with pytest.raises(error, match=f"stand-in does not have {name}"):
        use()


def test_an_expanded_tensor_is_a_view_that_takes_no_arithmetic_in_place():
    wide = (row := torch.zeros(3)).expand(2, 3)
    row += 1
    assert wide.stride() == (0, 1) and wide.sum().item() == 6
    with pytest.raises(RuntimeError, match="more than one element of the written-to tensor"):
        wide.add_(1)


def test_views_follow_recorded_writes_to_their_siblings():
    w = torch.ones(2, requires_grad=True)
    whole = w * 1
    first, second = whole[:1], whole[1:]
    del whole
    first.mul_(2), second.mul_(3)
    (first + second).backward()
    assert w.grad.tolist() == [2, 3]


def test_autocast_blocks_may_end_out_of_order():
    def inside(block):
        with block:
            yield

    cpu, cuda = inside(torch.autocast("cpu")), inside(torch.autocast("cuda"))
    next(cpu), next(cuda), cpu.close()
    assert (torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled("cuda")) == (False, True)
    cuda.close()
    assert not torch.is_autocast_enabled("cuda")


def test_what_a_script_sets_or_overrides_is_never_ignored_in_silence():
    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            raise AssertionError

    with pytest.warns(UserWarning, match="never called"):
        x = Logged([1.0])
    with pytest.raises(NotImplementedError, match="grad_dtype"):
        x.grad_dtype = torch.float64
    assert x.grad_dtype is torch.float32 and not x.is_xpu
