"""Print, as JSON, what torch's optimizers and schedules do. It runs under PyTorch and under the runner."""

import copy
import inspect
import json
import sys
import warnings

import numpy as np
import torch
from torch.optim import lr_scheduler as schedules
from torch.optim import swa_utils

OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.6), "amsgrad": True}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.3, "eps": 0.1}),
    ("RMSprop", {"weight_decay": 0.1}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.5, "centered": True, "eps": 0.1}),
    ("Adadelta", {"lr": 2.0, "rho": 0.8, "weight_decay": 0.1}),
]
UNFUSED_ONLY = [
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.2, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.3, "decoupled_weight_decay": True}),
    *(
        (name, {"maximize": True, "weight_decay": 0.1})
        for name in (
            "SGD",
            "Adam",
            "AdamW",
            "RMSprop",
            "Adadelta",
            "Adagrad",
            "Adamax",
            "NAdam",
            "RAdam",
            "ASGD",
        )
    ),
    ("Adamax", {"lr": 0.1, "betas": (0.5, 0.6), "eps": 0.1}),
    ("NAdam", {"lr": 0.1, "momentum_decay": 0.5, "weight_decay": 0.3, "decoupled_weight_decay": True}),
    (
        "RAdam",
        {"lr": 0.1, "betas": (0.5, 0.95), "eps": 0.1, "weight_decay": 0.3, "decoupled_weight_decay": True},
    ),
    ("ASGD", {"lr": 0.1, "lambd": 0.2, "t0": 2}),
    ("Rprop", {"lr": 0.1, "step_sizes": (0.03, 0.13), "maximize": True}),
]


def trajectory(kind, options, device="cpu"):
    """Two groups, a late gradient, a change of rate, and a checkpoint into a new optimizer."""
    rng = np.random.default_rng(0)

    def draw(shape):
        return torch.tensor(rng.normal(size=shape), dtype=torch.float32, device=device)

    params = [draw(shape).requires_grad_() for shape in [(2, 3), (4,), (), (3,)]]

    def make():
        return kind([{"params": params[:3]}, {"params": params[3], "lr": 0.02}], **options)

    optimizer, values = make(), []
    for t in range(8):
        optimizer.zero_grad()
        sum((p * draw(tuple(p.shape))).sum() for p in params if t > 1 or p is not params[1]).backward()
        optimizer.step()
        if t == 3:
            optimizer.param_groups[0]["lr"] /= 2
            saved, optimizer = copy.deepcopy(optimizer.state_dict()), make()
            optimizer.load_state_dict(saved)
        values += [x for p in params for x in p.reshape(-1).tolist()]
    saved = optimizer.state_dict()
    for _, state in sorted(saved["state"].items()):
        values += [x for name in state for x in torch.as_tensor(state[name]).reshape(-1).tolist()]
    layout = {key: list(state) for key, state in saved["state"].items()}
    return {"values": values, "layout": [layout, repr(saved["param_groups"]), repr(optimizer)]}


def through_a_step(kind, options):
    """The gradient of the weights after a second step by those before it, and by its gradient."""
    start, pull = (torch.tensor(x, requires_grad=True) for x in ([0.5, -1, 2], [1.5, 0.75, -0.25]))
    weight = torch.ones(3)
    optimizer = kind([weight], **options, differentiable=True)
    weight.grad = torch.full([3], 0.5)
    optimizer.step()
    weight.add_(start).grad = pull.clone()
    optimizer.step()
    found = [weight, *torch.autograd.grad(weight.square().sum(), [start, pull])]
    optimizer.param_groups.extend(optimizer.param_groups)  # a repeated parameter keeps its first position
    layout = [group["params"] for group in optimizer.state_dict()["param_groups"]]
    return {"values": torch.cat(found).tolist(), "layout": layout}


class Halving(schedules._LRScheduler):
    def get_lr(self):
        return [base / 2**self.last_epoch for base in self.base_lrs]


def warm_up_then(optimizer, *rest):
    first = schedules.LinearLR(optimizer, 0.1, total_iters=3)
    later = [SCHEDULES[name](optimizer) for name in rest]
    return schedules.SequentialLR(optimizer, [first, *later], [3, 8][: len(rest)])


SCHEDULES = {
    "step": lambda it, **more: schedules.StepLR(it, 3, 0.5, **more),
    "multi_step": lambda it, **more: schedules.MultiStepLR(it, [0, 2, 5, 5, 9], 0.5, **more),
    "exponential": lambda it, **more: schedules.ExponentialLR(it, 0.9, **more),
    "constant": lambda it, **more: schedules.ConstantLR(it, 0.25, 8, **more),
    "linear": lambda it, **more: schedules.LinearLR(it, 0.2, 0.7, 9, **more),
    "polynomial": lambda it, **more: schedules.PolynomialLR(it, 9, 2.0, **more),
    "lambda": lambda it, **more: schedules.LambdaLR(it, [lambda t: 1 / (1 + t), lambda t: t], **more),
    "multiplicative": lambda it, **more: schedules.MultiplicativeLR(it, lambda t: 0.9, **more),
    "cosine": lambda it, **more: schedules.CosineAnnealingLR(it, 5, 0.01, **more),
    "restarts": lambda it, **more: schedules.CosineAnnealingWarmRestarts(it, 3, eta_min=0.01, **more),
    "one_cycle": lambda it, **more: schedules.OneCycleLR(it, [1.0, 2.0], epochs=3, steps_per_epoch=5, **more),
    "three_phase": lambda it, **more: schedules.OneCycleLR(
        it, 1.0, 15, anneal_strategy="linear", three_phase=True, **more
    ),
    "cyclic": lambda it, **more: schedules.CyclicLR(it, [0.1, 0.2], 1.0, 2, 3, "triangular2", **more),
    "cyclic_decay": lambda it, **more: schedules.CyclicLR(
        it, 0.1, 1.0, 2, mode="exp_range", gamma=0.9, **more
    ),
    "cyclic_own": lambda it, **more: schedules.CyclicLR(it, 0.1, 1.0, 2, scale_fn=lambda x: 1 / x, **more),
    "swa": lambda it, **more: swa_utils.SWALR(it, [0.01, 0.5], 9, **more),
    "swa_at_once": lambda it, **more: swa_utils.SWALR(it, 0.01, 0, "linear", **more),
    "subclass": Halving,
}
WITHOUT_LAST_EPOCH = {
    "growing_restarts": lambda it: schedules.CosineAnnealingWarmRestarts(it, 2, 2),
    "sequential": lambda it: warm_up_then(it, "cosine", "restarts"),
    "sequential_lambda": lambda it: warm_up_then(it, "lambda", "exponential"),
    "chained": lambda it: schedules.ChainedScheduler([SCHEDULES["constant"](it), SCHEDULES["step"](it)]),
    "plateau": lambda it: schedules.ReduceLROnPlateau(
        it, factor=0.5, patience=1, cooldown=2, min_lr=[0.02, 0]
    ),
    "plateau_max": lambda it: schedules.ReduceLROnPlateau(it, "max", 0.5, 0, 0.5, "abs"),
}
METRICS = [5, 4, 4, 4, 3, 3.5, 3, 6, 6.2, 7, 7, 7, 7, 7]


def rates(make, how, kind=torch.optim.Adam):
    """Fourteen epochs, with an interruption in the middle: `how` says what kind."""

    def new_optimizer():
        return kind([{"params": torch.ones(1), "lr": lr} for lr in (0.1, 0.3)])

    schedule, values = make(optimizer := new_optimizer()), []
    for t, metric in enumerate(METRICS):
        optimizer.step()
        if isinstance(schedule, schedules.ReduceLROnPlateau):
            schedule.step(torch.tensor(float(metric)))
        elif how == "jump":
            schedule.step(
                t * 0.75 if isinstance(schedule, schedules.CosineAnnealingWarmRestarts) else t // 2 * 2
            )
        else:
            schedule.step()
        if t == 5 and how == "state_dict":
            saved = copy.deepcopy((optimizer.state_dict(), schedule.state_dict()))
            schedule = make(optimizer := new_optimizer())
            optimizer.load_state_dict(saved[0])
            schedule.load_state_dict(saved[1])
        if t == 5 and how == "last_epoch":
            schedule = make(optimizer, last_epoch=t)
        if t == 5 and how == "by_hand":
            optimizer.param_groups[0]["lr"] *= 2
        values += schedule.get_last_lr()
        values += [
            x
            for group in optimizer.param_groups
            for x in (group["lr"], *group.get("betas", [group.get("momentum")]))
        ]
    return {"values": values, "layout": [sorted(schedule.state_dict()), sorted(optimizer.param_groups[0])]}


def searched(**options):
    """L-BFGS on Rosenbrock's valley, with a checkpoint into a new optimizer."""
    x, y = (torch.tensor(start, dtype=torch.float64, requires_grad=True) for start in ([-1.2, 0.3], 1.0))
    optimizer, values = torch.optim.LBFGS([x, y], **options), []

    def closure():
        optimizer.zero_grad()
        loss = ((1 - x) ** 2 + 100 * (y - x**2) ** 2).sum()
        loss.backward()
        values.append(loss.item())
        return loss

    for _ in range(4):
        values += [optimizer.step(closure).item(), *x.tolist(), y.item()]
        saved, optimizer = copy.deepcopy(optimizer.state_dict()), torch.optim.LBFGS([x, y], **options)
        optimizer.load_state_dict(saved)
    state = saved["state"][0]
    return {"values": values, "layout": [sorted(state.keys() - {"al"}), state["func_evals"], state["n_iter"]]}


def averaged(**options):
    """A model's average, with the statistics of its batch norm found afresh."""
    rng = np.random.default_rng(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    mean, values = swa_utils.AveragedModel(model, **options), []
    batches = [(torch.tensor(rng.normal(size=(4, 2)), dtype=torch.float32), None) for _ in range(4)]
    for x, _ in batches:
        for p in model.parameters():
            p.data.copy_(torch.tensor(rng.normal(size=p.shape)))
        model(x)
        mean.update_parameters(model)
        values += [x for each in mean.state_dict().values() for x in each.reshape(-1).tolist()]
    swa_utils.update_bn(batches, mean.eval())
    values += mean(batches[0][0]).reshape(-1).tolist()
    return {"values": values, "layout": [list(mean.state_dict()), mean.training, mean.module[1].momentum]}


def hooked():
    """The order in which hooks run, and what they may change."""
    optimizer, calls = torch.optim.SGD([torch.ones(1)], lr=0.5), []
    handles = [
        register(lambda *given, name=register.__name__: calls.append([name, len(given)]))
        for owner in (optimizer, sys.modules["torch.optim.optimizer"])
        for register in (getattr(owner, name) for name in dir(owner) if name.startswith("register_"))
    ]
    optimizer.register_state_dict_post_hook(lambda _, state: calls.append("first") or state | {"n": 1}, True)
    optimizer.register_load_state_dict_pre_hook(
        lambda _, state: state["param_groups"][0].update(lr=state["n"])
    )
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    copy.deepcopy(optimizer).step()
    for handle in handles:
        handle.remove()
    optimizer.step()
    return {"values": [optimizer.param_groups[0]["lr"]], "layout": calls}


def signature(kind):
    return [(p.name, str(p.kind), repr(p.default)) for p in inspect.signature(kind).parameters.values()]


def main():
    warnings.simplefilter("ignore")
    found = {
        f"{name} {options}": trajectory(getattr(torch.optim, name), options)
        for name, options in OPTIMIZERS + UNFUSED_ONLY
    }
    for name, options in OPTIMIZERS + UNFUSED_ONLY:
        found[f"differentiable {name} {options}"] = through_a_step(getattr(torch.optim, name), options)
    for name, make in (SCHEDULES | WITHOUT_LAST_EPOCH).items():
        for how in ["state_dict", "by_hand"] + ["last_epoch", "jump"] * (name in SCHEDULES):
            found[f"{name} {how}"] = rates(make, how)
    found["one_cycle momentum"] = rates(SCHEDULES["one_cycle"], "state_dict", torch.optim.SGD)
    found["LBFGS"] = searched(lr=0.1, max_iter=6, history_size=3)
    found["LBFGS wolfe"] = searched(line_search_fn="strong_wolfe", max_iter=8)
    found["LBFGS short steps"] = searched(line_search_fn="strong_wolfe", lr=1e-3, max_eval=6)
    found["swa"] = averaged()
    found["ema"] = averaged(avg_fn=swa_utils.get_ema_avg_fn(0.7), use_buffers=True)
    found["ema in place"] = averaged(multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.7), use_buffers=True)
    found["hooks"] = hooked()
    kinds = [getattr(torch.optim, name) for name, _ in [*UNFUSED_ONLY, ("LBFGS", {})]]
    kinds += [
        type(make(torch.optim.SGD([{"params": torch.ones(1)} for _ in "ab"])))
        for make in (SCHEDULES | WITHOUT_LAST_EPOCH).values()
    ]
    found["signatures"] = {"values": [], "layout": {kind.__name__: signature(kind) for kind in kinds}}
    if "--fused" in sys.argv:
        import torch_npu.optim

        for name, options in OPTIMIZERS:
            kind = getattr(torch_npu.optim, f"NpuFused{name}")
            found[f"fused {name} {options}"] = trajectory(kind, options, "npu")
    print(json.dumps(found))


if __name__ == "__main__":
    main()
