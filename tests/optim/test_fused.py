"""The fused optimizers' buffers, checkpoints and errors, and their place in a Paddle training loop."""

import copy
import math
import pickle

import numpy as np
import pytest

import minitensor as paddle
from minitensor import nn
from minitensor import optimizer as optim
from minitensor.core.observers import Observer


def parameter(values, dtype="float32", grad=None):
    param = nn.Parameter(paddle.to_tensor(np.asarray(values, "float32")).astype(dtype))
    param.grad = None if grad is None else paddle.full(param.shape, grad)
    return param


def train(optimizer, steps):
    for _ in range(steps):
        optimizer.clear_grad()
        sum((p * p).sum() for group in optimizer.param_groups for p in group["params"]).backward()
        optimizer.step()
    return [p.tolist() for group in optimizer.param_groups for p in group["params"]]


# ---- The buffers


def test_parameters_gradients_and_state_are_views():
    a, b, c = parameter([[1, 2]], grad=1), parameter([3], "float16", 2), parameter([4, 5], grad=3)
    optimizer = optim.NpuFusedSGD([{"params": [a, b]}, {"params": [c]}], lr=0.0, momentum=0.5)
    assert optimizer.get_combined_params() == optimizer.get_combined_grads() == [None, None]
    optimizer.step()
    assert [flat.tolist() for flat in optimizer.get_combined_params()] == [[1, 2, 4, 5], [3]]
    assert [flat.tolist() for flat in optimizer.get_combined_grads()] == [[1, 1, 3, 3], [2]]
    assert optimizer.combined_params_indexed_by_group[1][1] is None
    assert optimizer.params_lists_indexed_by_group[0][1][0] is b

    optimizer.combined_params_indexed_by_group[1][0][0] = 7
    optimizer.combined_grads_indexed_by_group[1][0][1] = 8
    optimizer.combined_param_states_indexed_by_group[1][0]["momentum_buffer"][0] = 9
    assert (c.tolist(), c.grad.tolist(), optimizer.state[c]["momentum_buffer"].tolist()) == (
        [7, 5],
        [3, 8],
        [9, 3],
    )
    optimizer.zero_grad()
    (a * 5).sum().backward()
    assert optimizer.grads_all_group_combined[0].tolist() == [5, 5, 0, 0]


def test_backward_refuses_weights_that_a_step_has_changed():
    optimizer = optim.NpuFusedSGD([param := parameter([1, 2], grad=1)], lr=0.1)
    loss = (param * param).sum()
    optimizer.zero_grad()  # combining between the two passes is harmless
    loss.backward()
    assert param.grad.tolist() == [2, 4]
    loss = (param * param).sum()
    optimizer.step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def swap(a, b):
    a._grad, b._grad = b._grad, a._grad


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda a, b: setattr(a, "grad", None), [-1, -4]),
        (lambda a, b: setattr(a, "grad", paddle.to_tensor([5.0])), [-6, -4]),
        (lambda a, b: setattr(a.grad, "data", paddle.to_tensor([5.0])), [-6, -4]),
        (lambda a, b: setattr(a, "data", paddle.to_tensor([10.0])), [9, -4]),
        (swap, [-3, -3]),
    ],
)
def test_whatever_was_rebound_is_brought_back(change, expected):
    a, b = parameter([0], grad=1), parameter([0], grad=2)
    optimizer = optim.NpuFusedSGD([a, b], lr=1.0)
    optimizer.step()
    change(a, b)
    optimizer.step()
    assert [a.item(), b.item()] == expected
    assert optim.is_combined_tensor_valid(optimizer.params_all_group_combined[0], [a, b])
    assert optim.is_combined_tensor_valid(optimizer.grads_all_group_combined[0], [a.grad, b.grad])


def test_late_gradients_and_groups_join_and_momentum_carries_on():
    a, b, c = parameter([0]), parameter([0]), parameter([0], grad=4)
    optimizer = optim.NpuFusedSGD([a, b], lr=1.0, momentum=0.5)
    optimizer.step()
    a.grad = paddle.ones([1])
    optimizer.step()
    assert b.grad is None
    a.grad, b.grad = None, paddle.ones([1])
    optimizer.add_param_group({"params": c, "lr": 2.0})
    optimizer.step()
    assert [a.item(), b.item(), c.item()] == [-1.5, -1, -8]


def test_resetting_the_state_or_turning_on_momentum_takes_effect():
    optimizer = optim.NpuFusedSGD([param := parameter([0], grad=1)], lr=1.0)
    optimizer.step()
    assert optimizer.state_dict()["state"] == {}
    optimizer.param_groups[0]["momentum"] = 0.5
    optimizer.step()
    optimizer.step()
    optimizer.state.clear()
    optimizer.step()
    assert param.item() == -(1 + 1 + 1.5 + 1)


def test_a_parameter_listed_twice_or_empty_is_no_trouble():
    param, empty = parameter([0], grad=1), parameter([], "float16", 1)
    with pytest.warns(UserWarning, match="duplicate"):
        optimizer = optim.NpuFusedSGD([param, empty, param], lr=1.0, momentum=0.5)
    optimizer.step()
    assert param.item() == -1


@pytest.mark.parametrize(("norm_type", "norm"), [(2, 500), (1, 700), (math.inf, 400)])
def test_clipping_spans_both_slots_in_float32(norm_type, norm):
    a, b = parameter([0], grad=300), parameter([0], "float16", -400)
    optimizer = optim.NpuFusedSGD([a, b], lr=1.0)
    assert optimizer.clip_grad_norm_fused_(1000, norm_type).item() == norm
    assert optimizer.clip_grad_norm_fused_(norm / 4, norm_type).item() == norm
    assert [a.grad.item(), b.grad.item()] == pytest.approx([75, -100])


def test_combining_by_hand():
    a, b = paddle.to_tensor([[1.0, 2.0]]), paddle.to_tensor(3.0)
    flat = optim.npu_combine_tensors([a, b])
    optim.get_part_combined_tensor(flat, 1, 2).scale_(10)
    assert (flat.tolist(), a.tolist(), b.item()) == ([1, 20, 30], [[1, 20]], 30)
    assert optim.is_combined_tensor_valid(flat, [a, b])
    for stale in (flat, [a, b.clone()]), (flat, [None]), (None, [a]), (flat[:2], [b]):
        assert not optim.is_combined_tensor_valid(*stale)
    assert optim.npu_combine_tensors([]) is optim.get_part_combined_tensor(flat, 1, 0) is None
    assert optim.npu_combine_tensors([a], require_copy_value=False).tolist() == [0, 0]


# ---- Subclasses


class SignDescent(optim.NpuFusedOptimizerBase):
    combinings = 0

    def _maybe_init_combined_states(self):
        self.combinings += 1
        self.is_states_combined = True

    def _group_step(self, index):
        weights, grads = (
            self.combined_params_indexed_by_group[index],
            self.combined_grads_indexed_by_group[index],
        )
        weights[0].subtract_(self.param_groups[index]["lr"] * grads[0].sign())


def test_a_subclass_steps_through_its_hooks_and_is_observed():
    class Updates(Observer, list):
        def on_update(self, optimizer, parameter):
            self.append(parameter.name)

    a, b = parameter([1, -1]), parameter([2])
    optimizer = SignDescent([a, b], {"lr": 0.25})

    def closure():
        optimizer.zero_grad()
        (loss := (a * a).sum() + b.sum()).backward()
        return loss

    with Updates() as seen, paddle.no_grad():
        assert [optimizer.step(closure).item() for _ in range(2)] == [4, 2.875]
    assert (a.tolist(), b.tolist(), optimizer.combinings) == ([0.5, -0.5], [1.5], 1)
    assert seen == [a.name, b.name] * 2


def test_the_base_does_all_but_step():
    optimizer = optim.NpuFusedOptimizerBase([param := parameter([1], grad=1)], default={})
    optimizer.zero_grad()
    assert param.grad.item() == 0
    with pytest.raises(NotImplementedError, match="_maybe_init_combined_states"):
        optimizer.step()


# ---- Checkpoints


def build(kind=optim.NpuFusedAdamW, **options):
    return kind(
        [{"params": [parameter([1, 2])]}, {"params": [parameter([[3]])], "lr": 0.2}], **{"lr": 0.1} | options
    )


@pytest.mark.parametrize("return_numpy", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: build(lr=optim.lr.ExponentialDecay(0.1, 0.5)),
        lambda: build(optim.NpuFusedBertAdam, warmup=0.5, t_total=8),
        lambda: build(optim.NpuFusedSGD, momentum=0.9, dampening=0.5),
    ],
)
def test_a_saved_state_resumes_even_after_steps(make, return_numpy, tmp_path):
    first, second = make(), make()
    train(first, 2)
    if first._lr_schedule:
        first._lr_schedule.step()
    paddle.save(first.state_dict(), tmp_path / "state.pdopt")
    train(second, 1)
    second.set_state_dict(paddle.load(tmp_path / "state.pdopt", return_numpy=return_numpy))
    for ours, theirs in zip(second._all_params(), first._all_params(), strict=True):
        ours.set_value(theirs)
    assert train(second, 2) == train(first, 2)


def test_the_state_dict_has_torchs_layout_and_loading_copies_it():
    train(first := build(), 3)
    saved = first.state_dict()
    assert [group["params"] for group in saved["param_groups"]] == [[0], [1]]
    assert list(saved["state"][1]) == ["step", "exp_avg", "exp_avg_sq"]
    assert repr(saved["state"][1]["step"]) == "3"
    before = saved["state"][0]["exp_avg"].tolist()
    (second := build()).load_state_dict(saved)
    train(second, 1)
    assert (saved["state"][0]["exp_avg"].tolist(), saved["state"][0]["step"]) == (before, 3)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_goes_on_alone(duplicate):
    train(first := build(), 2)
    second = duplicate(first)
    assert train(second, 2) == train(first, 2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved["param_groups"].pop(), "number of parameter groups"),
        (lambda saved: saved["param_groups"][1]["params"].append(2), "doesn't match the size"),
        (lambda saved: saved["state"][1].update(exp_avg=paddle.ones([5])), r"exp_avg is float32\[5\]"),
        (lambda saved: saved["state"].update({1: {"momentum_buffer": None}}), "another kind of optimizer"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(damage, message):
    train(source := build(lr=5.0), 1)
    damage(saved := source.state_dict())
    optimizer = build()
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert train(optimizer, 2) == train(build(), 2)


# ---- In a Paddle training loop


def test_the_learning_rate_can_be_set_or_scheduled():
    optimizer = optim.NpuFusedSGD([param := parameter([0], grad=1)], lr=1.0)
    optimizer.set_lr(2.0)
    assert optimizer.minimize(param.sum())[1][0][0] is param
    optimizer.set_lr_scheduler(schedule := optim.lr.ExponentialDecay(8.0, 0.5))
    schedule.step()
    optimizer.step()
    assert (optimizer.get_lr(), param.item()) == (4, -6)
    optimizer.clear_grad(set_to_zero=False)
    assert param.grad is None
    with pytest.raises(RuntimeError, match="set_lr_scheduler"):
        optimizer.set_lr(1.0)
    with pytest.warns(UserWarning, match="'learning_rate' has no effect"):
        optimizer.add_param_group({"params": [parameter([0])], "learning_rate": 0.1})


@pytest.mark.parametrize("profile", ["gpu", "ascend910a"])
def test_a_scaler_skips_an_overflow_and_unscales_the_rest(profile):
    with paddle.device.simulate(profile):
        optimizer = optim.NpuFusedSGD([param := parameter([1])], lr=0.25)
        scaler, seen = paddle.amp.GradScaler(init_loss_scaling=2.0**16), []
        for _ in range(3):
            scaler.scale(param.astype("float16").astype("float32").sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
            seen.append(param.item())
    assert seen == [1, 0.75, 0.5]


def test_decorate_says_that_there_are_no_masters():
    model = nn.Linear(2, 2)
    optimizer = optim.NpuFusedSGD(model.parameters(), lr=0.5)
    with pytest.raises(ValueError, match="keeps no master weights"):
        paddle.amp.decorate(model, optimizer, level="O2", master_weight=True)
    assert model.weight.dtype == paddle.float32
    with pytest.warns(UserWarning, match="NpuFusedSGD keeps no master weights"):
        paddle.amp.decorate(model, optimizer, level="O2", master_grad=True)
    model.bias.sum().backward()
    optimizer.step()
    assert (model.bias.tolist(), model.bias.dtype) == ([-0.5, -0.5], paddle.float16)
    assert model.bias.grad.dtype == paddle.float32


# ---- Errors


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("SGD", {}, "required optimization parameter lr"),
        ("BertAdam", {}, "required optimization parameter lr"),
        ("SGD", {"lr": -1}, "Invalid learning rate: -1"),
        ("SGD", {"lr": 1, "nesterov": True}, "Nesterov"),
        ("SGD", {"lr": 1, "nesterov": True, "momentum": 0.9, "dampening": 0.1}, "Nesterov"),
        ("Adam", {"betas": (0.9, 1.0)}, "beta parameter at index 1"),
        ("AdamW", {"weight_decay": -1}, "weight_decay"),
        ("Lamb", {"eps": -1}, "epsilon"),
        ("RMSprop", {"alpha": -1}, "alpha"),
        ("RMSpropTF", {"momentum": -1}, "momentum"),
        ("Adadelta", {"rho": 1.5}, "rho"),
        ("BertAdam", {"lr": 1, "schedule": "cosine"}, "warmup_cosine"),
        ("BertAdam", {"lr": 1, "warmup": 1}, "warmup"),
        ("BertAdam", {"lr": 1, "b2": 1}, "b2"),
    ],
)
def test_options_out_of_range(name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(optim, f"NpuFused{name}")([parameter([1])], **options)


def sgd(*params):
    return optim.NpuFusedSGD(params, lr=1.0)


def resized():
    optimizer = optim.NpuFusedAdam([param := parameter([1], grad=1)])
    optimizer.step()
    param.data = paddle.ones([9])
    optimizer.step()


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: sgd(parameter([1], "bfloat16", 1)).step(), TypeError, "either float32 or float16"),
        (lambda: sgd(parameter([1])).zero_grad(set_to_none=True), ValueError, "set_to_none"),
        (lambda: sgd(parameter([1])).clip_grad_norm_fused_(1), ValueError, "no parameter has a gradient"),
        (
            lambda: sgd(parameter([1], grad=1)).minimize(paddle.ones([]), None, [parameter([1])]),
            ValueError,
            "all its",
        ),
        (lambda: sgd(), ValueError, "empty parameter list"),
        (lambda: sgd(parameter([1]) * 2), ValueError, "non-leaf"),
        (lambda: sgd(1.0), TypeError, "can only optimize Tensors"),
        (lambda: optim.NpuFusedAdam(parameter([1])), TypeError, "iterable of Tensors"),
        (lambda: sgd(p := parameter([1])).add_param_group({"params": [p]}), ValueError, "more than one"),
        (resized, RuntimeError, "make a new optimizer"),
        (lambda: optim.npu_combine_tensors([None]), RuntimeError, "None"),
        (
            lambda: optim.npu_combine_tensors([paddle.ones([1]), paddle.ones([1], "float16")]),
            RuntimeError,
            "dtype",
        ),
        (
            lambda: optim.npu_combine_tensors([paddle.ones([1]), paddle.ones([1]).cpu()]),
            RuntimeError,
            "device",
        ),
        (lambda: optim.npu_combine_tensors([paddle.ones([2, 2]).T]), RuntimeError, "contiguous"),
        (lambda: optim.get_part_combined_tensor(paddle.ones([3]), 2, 2), RuntimeError, r"no part \[2:4\]"),
    ],
)
def test_misuse(action, error, message):
    with pytest.raises(error, match=message):
        action()
