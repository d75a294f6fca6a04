"""torch.nn beyond what the peer tests compare: modules as objects, devices, halves and autocast."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential
from torch.utils.flop_counter import FlopCounterMode

from minitensor._errors import UpstreamWarning
from minitensor.device import simulate


@pytest.fixture(autouse=True)
def _gpu():
    torch.manual_seed(0)
    with simulate("gpu"):
        yield


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(), nn.Linear(4, 2))


def test_linear_and_its_gradients():
    layer, x = nn.Linear(3, 2), torch.randn(5, 3)
    (out := layer(x)).sum().backward()
    weight, bias = (each.detach().numpy() for each in layer.parameters())
    np.testing.assert_allclose(out.detach(), x.numpy() @ weight.T + bias, atol=1e-6)
    np.testing.assert_allclose(layer.weight.grad, np.tile(x.numpy().sum(0), (2, 1)), atol=1e-6)
    layer.zero_grad(set_to_none=False)
    assert layer.bias.grad.tolist() == [0, 0]
    layer.zero_grad()
    assert layer.bias.grad is None


def test_batch_norm_keeps_the_unbiased_variance():
    layer = nn.BatchNorm1d(1)
    layer(torch.tensor([[1.0], [3.0]]))
    assert [each.item() for each in layer.buffers()] == pytest.approx([0.2, 0.9 + 0.1 * 2, 1])
    assert isinstance(layer, nn.modules.batchnorm._BatchNorm)


def test_conversion_keeps_parameters_and_ties_and_leaves_the_callers_buffer():
    model, weight = network(), torch.ones(2)
    model.tied, model.loss = model[0].weight, nn.CrossEntropyLoss(weight)
    model[0](torch.ones(3)).sum().backward()
    before = model[0].weight
    assert model.cuda().half() is model
    assert model.tied is model[0].weight is before
    assert (before.dtype, before.grad.dtype, before.grad.device.type) == (torch.half, torch.half, "cuda")
    assert model[1].num_batches_tracked.dtype is torch.int64
    assert model.loss.weight.is_cuda and weight.is_cpu


@pytest.mark.parametrize(
    "layer", [nn.Linear(2, 2), nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2, affine=False), nn.LayerNorm(2)], ids=repr
)
def test_an_input_on_another_device_is_refused(layer):
    with pytest.raises(RuntimeError, match="same device"):
        layer.cuda()(torch.ones(2, 2, 2))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_independent_and_keep_ties(duplicate):
    model = nn.Sequential(nn.Linear(2, 2), nn.LeakyReLU(0.3), nn.Linear(2, 2), nn.ZeroPad1d(1))
    model[2].weight, model[0].activation = model[0].weight, F.relu
    twin, x = duplicate(model), torch.randn(3, 2)
    assert twin[2].weight is twin[0].weight and isinstance(twin[0].weight, nn.Parameter)
    assert torch.equal(twin(x), model(x))
    nn.init.zeros_(twin[0].weight)
    assert model[0].weight.abs().min() > 0


def test_a_state_dict_shares_memory_and_lists_persistent_buffers():
    model = nn.Linear(1, 1, bias=False)
    model.register_buffer("hidden", torch.ones(1), persistent=False)
    model.kept, model.plain = nn.Buffer(torch.ones(1)), torch.ones(1)
    state = model.state_dict()
    assert list(state) == ["weight", "kept"]
    state["weight"].fill_(7)
    assert model.weight.item() == 7


def test_a_failed_load_changes_nothing():
    model, state = network(), network().state_dict()
    before = model[0].weight.clone()
    state["4.bias"], state["4.extra"] = torch.ones(9), state.pop("4.weight")
    with pytest.raises(
        RuntimeError, match=r'(?s)Missing.*"4.weight".*Unexpected.*"4.extra".*mismatch for 4.bias'
    ):
        model.load_state_dict(state)
    assert torch.equal(model[0].weight, before)


def test_loading_casts_or_adopts():
    model, state = nn.Linear(1, 1).cuda(), nn.Linear(1, 1).half().state_dict()
    model.load_state_dict(state)
    assert (model.weight.dtype, model.weight.is_cuda) == (torch.float32, True)
    assert model.weight.item() == state["weight"].item()
    model.load_state_dict(state, assign=True)
    assert model.weight.data_ptr() == state["weight"].data_ptr() and model.weight.requires_grad


def test_extra_state_and_state_hooks():
    class Counter(nn.Module):
        count = 0

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    model = nn.Sequential(Counter())
    model.register_state_dict_post_hook(lambda module, state, prefix, metadata: state.update(note=5))
    state = model.state_dict()
    assert state == {"0._extra_state": 0, "note": 5}
    model.register_load_state_dict_pre_hook(
        lambda _, state, *rest: state.update({"0._extra_state": state["note"]})
    )
    model.register_load_state_dict_post_hook(lambda module, keys: keys.unexpected_keys.clear())
    model.load_state_dict(state)
    assert model[0].count == 5


def test_backward_hooks_see_and_replace_gradients():
    layer, seen = nn.Linear(1, 1), []
    nn.init.constant_(layer.weight, 3)
    layer.register_full_backward_pre_hook(lambda module, grad_output: (grad_output[0] * 2,))
    layer.register_full_backward_hook(
        lambda module, *grads: seen.append([g is None or g.item() for (g,) in grads])
    )
    layer(torch.ones(1)).backward()
    with layer.register_full_backward_hook(lambda module, grad_input, grad_output: (-grad_input[0],)):
        layer(x := torch.ones(1, requires_grad=True)).backward()
    assert seen == [[True, 2], [6, 2]] and x.grad.item() == -6


def test_forgetting_the_base_constructor_is_explained():
    class Broken(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Broken()


def test_a_derived_layer_can_be_subclassed_and_changed():
    class Doubled(nn.CrossEntropyLoss):
        def __init__(self):
            super().__init__(reduction="none")

        def forward(self, input, target):
            return 2 * super().forward(input, target)

    loss = Doubled()
    loss.reduction = "sum"
    assert loss(torch.zeros(3, 2), torch.tensor([0, 1, 0])).item() == pytest.approx(6 * np.log(2))
    with pytest.raises(TypeError, match=r"ReLU.*'slope'"):
        nn.ReLU(slope=1)


@pytest.mark.parametrize("layer", [nn.Dropout(0.25), nn.Dropout2d(0.25, inplace=True)], ids=repr)
def test_dropout(layer):
    out = layer(torch.ones(40, 40, 1, 2))
    assert out.unique().tolist() == pytest.approx([0, 4 / 3]) and out.mean().item() == pytest.approx(
        1, abs=0.05
    )
    assert torch.equal(out[..., 0], out[..., 1]) == isinstance(layer, nn.Dropout2d)
    assert layer.eval()(out) is out


def test_a_hard_gumbel_sample_follows_the_logits():
    logits = torch.tensor([1.0, 3.0]).log().repeat(2000, 1).requires_grad_()
    sample = F.gumbel_softmax(logits, hard=True)
    assert sample.mean(0).tolist() == pytest.approx([0.25, 0.75], abs=0.03) and sample.requires_grad


def test_an_initializer_draws_from_its_generator_alone():
    state, generator = torch.get_rng_state(), torch.Generator().manual_seed(1)
    first, second = (nn.init.normal_(torch.empty(3), generator=generator) for _ in range(2))
    assert torch.equal(first, nn.init.normal_(torch.empty(3), generator=generator.manual_seed(1)))
    assert not torch.equal(first, second) and torch.equal(state, torch.get_rng_state())


def test_clipping():
    p = nn.Parameter(torch.zeros(2))
    p.grad = torch.tensor([3.0, -4.0])
    assert nn.utils.clip_grad_norm_(iter([p]), 1).item() == 5
    nn.utils.clip_grad_value_(p, 0.7)
    assert p.grad.tolist() == pytest.approx([0.6, -0.7])
    nn.utils.vector_to_parameters(torch.tensor([1.0, 2.0]), [p])
    assert p.tolist() == [1, 2]


def test_spectral_norm_converges():
    layer = nn.utils.spectral_norm(nn.Linear(4, 3))
    sum(layer(torch.ones(4)).sum() for _ in range(50)).backward()
    weight = nn.utils.remove_spectral_norm(layer).weight
    assert np.linalg.norm(weight.detach(), 2) == pytest.approx(1, abs=1e-3)
    assert list(layer.state_dict()) == ["bias", "weight"]


def test_data_parallel_moves_the_inputs():
    model = nn.DataParallel(nn.Linear(2, 1).cuda())
    assert model(torch.ones(3, 2)).is_cuda and list(model.state_dict()) == ["module.weight", "module.bias"]


@pytest.mark.parametrize("profile", ["gpu", "ascend910b"])
@pytest.mark.parametrize(
    ("layer", "dtype"),
    [
        (nn.Linear(4, 2), torch.float16),
        (nn.Conv1d(4, 2, 1), torch.float16),
        (nn.ConvTranspose1d(4, 2, 1), torch.float16),
        (nn.BatchNorm1d(4), torch.float16),
        (nn.InstanceNorm1d(4, affine=True), torch.float16),
        (nn.GELU(), torch.float16),
        (nn.LayerNorm(4), torch.float32),
        (nn.GroupNorm(2, 4), torch.float32),
        (nn.Softmax(1), torch.float32),
        (nn.TransformerEncoderLayer(4, 2, 8), torch.float32),
        (F.normalize, torch.float32),
        (lambda x: F.scaled_dot_product_attention(x, x, x.float()), torch.float16),
        (lambda x: F.cross_entropy(x, x[:, 0].long() * 0, label_smoothing=0.1), torch.float32),
    ],
)
def test_dtypes_under_autocast(profile, layer, dtype):
    kind = "cuda" if profile == "gpu" else "npu"
    with simulate(profile), torch.autocast(kind):
        x = torch.randn(2, 4, 4, dtype=torch.float16, device=kind, requires_grad=True)
        out = (layer.to(kind) if isinstance(layer, nn.Module) else layer)(x)
    out.sum().backward()
    assert (out.dtype, x.grad.dtype) == (dtype, torch.float16)


def test_cross_entropy_under_autocast_rounds_its_logarithms_to_half():
    with torch.autocast("cuda"):
        loss = F.cross_entropy(torch.zeros(1, 3).half().cuda(), torch.tensor([0]).cuda())
    assert loss.item() == float(np.float16(np.log(3)))


def test_linear_rounds_once_on_every_chip():
    with simulate("ascend910b"):
        x, weight, bias = (torch.tensor(each).half().npu() for each in ([[2048, 1]], [[1, 1]], [1]))
        assert F.linear(x, weight, bias).item() == 2050  # 2049 would round to 2048, and stay there


@pytest.mark.parametrize(
    "run",
    [
        lambda model, x: checkpoint(model, x, use_reentrant=False),
        lambda model, x: checkpoint_sequential(model, 2, x, False),
    ],
)
def test_checkpointing_recomputes_and_changes_no_gradient(run):
    model, x, calls, grads = network().cuda(), torch.randn(8, 3).cuda(), [], []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    for forward in nn.Sequential.__call__, run:
        torch.manual_seed(1)
        with torch.autocast("cuda"):
            loss = forward(model, x).float().square().sum()
        grads.append(torch.autograd.grad(loss, model[0].weight)[0])
    assert torch.equal(*grads) and len(calls) == 3


def test_a_reentrant_checkpoint_that_would_lose_gradients_warns():
    with pytest.warns(UpstreamWarning, match="use_reentrant=False"):
        checkpoint(nn.Linear(1, 1), torch.ones(1))


def test_no_warning_speaks_of_paddle():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        x = F.layer_norm(torch.randn(9), [9], eps=0.1).view(1, 1, 3, 3)
        x, _ = F.max_pool2d(F.interpolate(x, 5), 2, ceil_mode=True, return_indices=True)
    assert x.shape == (1, 1, 3, 3)


@pytest.mark.parametrize(
    ("attempt", "name"),
    [
        (lambda: nn.AdaptiveLogSoftmaxWithLoss(), "torch.nn.AdaptiveLogSoftmaxWithLoss"),
        (lambda: F.fractional_max_pool3d(), "torch.nn.functional.fractional_max_pool3d"),
        (lambda: nn.MaxPool1d(2, dilation=2)(torch.ones(1, 4)), "dilation"),
    ],
)
def test_what_is_missing_is_named(attempt, name):
    with pytest.raises((AttributeError, NotImplementedError), match=name):
        attempt()


def test_bicubic_sampling_on_the_plain_grid_is_bicubic_resizing():
    x = torch.randn(1, 2, 4, 5, dtype=torch.float64, requires_grad=True)
    grid = F.affine_grid(torch.eye(2, 3, dtype=torch.float64)[None], [1, 2, 7, 9], False)
    both = F.grid_sample(x, grid, "bicubic", "border", False), F.interpolate(x, (7, 9), mode="bicubic")
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), x)[0] for each in both))


def test_autocast_makes_a_half_grid_that_cannot_tell_neighbours_apart():
    with torch.autocast("cuda", torch.bfloat16):
        grid = F.affine_grid(torch.eye(2, 3)[None].cuda(), [1, 1, 1, 1024], True)
    assert grid.dtype is torch.bfloat16 and len(grid[0, 0, -16:, 0].unique()) == 9


def test_unpooling_and_margins_without_a_batch():
    x = torch.tensor([[1.0, 4, 3, 2, 9]])
    assert nn.MaxUnpool1d(2)(*nn.MaxPool1d(2, return_indices=True)(x), [5]).tolist() == [[0, 4, 3, 0, 0]]
    assert nn.MultiMarginLoss(2, 2.0)(x[0], torch.tensor(1)).item() == (1 + 49) / 5
    assert nn.MultiLabelMarginLoss()(x[0], torch.tensor([4, 2, -1, 0, 0])).item() == pytest.approx(2 / 5)


def test_the_flop_counter_prints_a_table_to_a_depth_and_refuses_a_backward_pass(capsys):
    model = nn.Sequential(nn.Sequential(nn.Linear(4, 5)))
    with FlopCounterMode(depth=2):
        loss = model(torch.ones(3, 4)).sum()
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert rows == [["Global", "120"], ["Sequential", "120"], ["Sequential.0", "120"]]
    with pytest.raises(NotImplementedError, match="around a backward pass"), FlopCounterMode():
        loss.backward()
