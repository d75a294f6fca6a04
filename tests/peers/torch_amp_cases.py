"""Prints, as JSON, what autocast and GradScaler do. It runs under real torch and under the runner."""

import itertools
import json
import pickle
import warnings

import torch


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return type(error).__name__


def weight_cache(cache_enabled):
    weight, x, seen = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2), []
    with torch.autocast("cpu", cache_enabled=cache_enabled):
        with torch.no_grad():
            seen.append((x @ weight).tolist())
        (x @ weight).sum().backward()
        (x @ weight + 0.001 * x @ weight).sum().backward()
        with torch.no_grad():
            weight.mul_(2)
        seen.append((x @ weight).tolist())
    with torch.autocast("cpu"):
        return [*seen, (x @ weight).tolist(), weight.grad.tolist()]


def nesting():
    def state():
        return [torch.is_autocast_enabled("cpu"), str(torch.get_autocast_dtype("cpu"))]

    seen = [state()]
    with torch.autocast("cpu", torch.float16):
        for options in {}, {"enabled": False}, {"dtype": torch.bfloat16}, {"dtype": torch.float32}:
            seen += [torch.autocast("cpu", **options)(state)(), state(), torch.is_autocast_enabled()]
    return [*seen, state()]


def scaling():
    weights = [torch.ones(2, requires_grad=True) for _ in range(2)]
    optimizers = [torch.optim.SGD([weight], 0.125) for weight in weights]
    scaler, trace = torch.amp.GradScaler("cpu", 1000.1, 1.7, 0.3, 2), []
    inf = float("inf")
    for factors in (1, 1), (1, 1), (inf, 1), (1, 1), (1, inf), (inf, inf), (1, 1), (1, 1), (1, 1):
        losses = [weight.sum() * factor for weight, factor in zip(weights, factors, strict=True)]
        torch.autograd.backward(scaler.scale(losses))
        for optimizer in optimizers:
            scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update()
        scaler = pickle.loads(pickle.dumps(scaler))
        trace.append([scaler.state_dict(), [weight.tolist() for weight in weights]])
    return trace


def misuse(calls):
    weight = torch.ones(2, requires_grad=True)
    half = torch.ones(2, dtype=torch.float16, requires_grad=True)
    scaler = torch.amp.GradScaler("cpu")
    names = {"torch": torch, "s": scaler, "o": torch.optim.SGD([weight], 1), "h": torch.optim.SGD([half], 1)}
    names["go"] = lambda: scaler.scale(weight.sum() + half.sum()).backward()
    return outcome(exec, calls, names), scaler.get_scale()


MISUSES = """
s.step(o)
s.update()
s.unscale_(o)
go(); s.update()
go(); s.step(h)
go(); s.unscale_(o); s.unscale_(o)
go(); s.step(o); s.unscale_(o)
go(); s.step(o); s.step(o)
go(); s.step(o, closure=print)
go(); o.zero_grad(); s.step(o)
go(); s.update(8.0)
go(); s.update(torch.tensor(4.0))
go(); s.update(torch.ones(2))
s.scale(3.0)
s.load_state_dict({})
torch.amp.GradScaler("cpu", growth_factor=1.0)
torch.amp.GradScaler("cpu", backoff_factor=1.0)
torch.autocast(torch.device("cpu"))
torch.autocast("abacus")
"""


def meddle(calls):
    """What trainers do with private names, between a backward pass and two whole iterations."""
    weight, scaler = torch.ones(2, requires_grad=True), torch.amp.GradScaler("cpu", 8.0, growth_interval=4)
    optimizer, trace = torch.optim.SGD([weight], 0.125), []
    names = {"torch": torch, "s": scaler, "o": optimizer, "w": weight, "log": trace.append}
    before, _, between = calls.rpartition(" | ")
    exec(before, names)
    for code in between, "", "":
        scaler.scale(weight.sum()).backward()
        exec(code, names)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        trace.append([scaler.state_dict(), weight.tolist()])
    return trace


MEDDLING = """
s._scale.fill_(64)
s._scale *= 2; log(s._get_scale_async().item())
s._scale = torch.tensor(4).to(s._scale)
s._scale.data = torch.tensor(2.0)
kept = s._scale; s.update(32.0); log(kept.item())
s._growth_tracker.fill_(3)
s._growth_tracker = torch.tensor(9, dtype=torch.int32)
s._growth_interval, s._growth_factor = 1, 3.0
s._backoff_factor = 0.25; w.grad[0] = torch.inf
s._enabled = False
s._init_scale, s._init_growth_tracker = 2.0, 3 | log([s._device, s._init_scale])
s._lazy_init_scale_growth_tracker(torch.device("cpu")); s._scale.fill_(2) | pass
s.unscale_(o); s._per_optimizer_states.clear()
s.unscale_(o); s._per_optimizer_states[id(o)]["stage"] = torch.amp.grad_scaler.OptState.READY
s.unscale_(o); s._per_optimizer_states[id(o)]["found_inf_per_device"][w.device].fill_(1)
w.grad[0] = torch.nan; log([[str(k), v.item()] for k, v in s._check_inf_per_device(o).items()])
f = s._unscale_grads_; s._unscale_grads_ = lambda o, inverse, found, half: f(o, inverse * 2, found, True)
s._maybe_opt_step = lambda o, state: log(state["stage"].name)
"""


def fused(kind, dtype, unscales):
    """A good step, an overflow and another good step. Such an optimizer is called even for the second."""
    weight, scaler = torch.ones(2, dtype=dtype, requires_grad=True), torch.amp.GradScaler("cpu", 8.0)
    optimizer, trace = getattr(torch.optim, kind)([weight], 0.25, fused=True), []
    optimizer.register_step_post_hook(lambda *_: trace.append("stepped"))
    for factor in 1, torch.inf, 1:
        optimizer.zero_grad()
        scaler.scale(weight.float().sum() * factor).backward()
        trace.append(unscales and outcome(scaler.unscale_, optimizer))
        scaler.step(optimizer)
        scaler.update()
        steps = float(optimizer.state[weight].get("step", -1))
        trace.append([round(weight[0].item(), 2), weight.grad.tolist(), steps, scaler.get_scale()])
    return trace


def recurrent(kind, dtype):
    """The dtype of the output. The batch is ragged, or else an LSTM's path would depend on the CPU."""
    layer, x = getattr(torch.nn, kind)(3, 4), torch.ones(2, 3, dtype=dtype)
    with torch.autocast("cpu"):
        return str(layer(x if "Cell" in kind else torch.nn.utils.rnn.pack_sequence([x, x[:1]]))[0][0].dtype)


def setters():
    """They last until their block ends, or outside one for good."""
    x, trace = torch.ones(2, 2), []

    def look():
        settings = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
        trace.append(str([(x @ x).dtype, *settings, torch.is_autocast_cache_enabled()]))

    with torch.autocast("cpu"):
        torch.set_autocast_dtype("cpu", torch.float16)
        torch.set_autocast_cache_enabled(False)
        look()
        with torch.no_grad():
            torch.set_autocast_enabled("cpu", False)
        look()
    look()
    torch.set_autocast_enabled("cpu", True)
    with torch.autocast("cpu", enabled=False):
        look()
    look()
    torch.set_autocast_enabled("cpu", False)
    look()
    return trace


def own_scaler():
    """The two ops from which trainers build a scaler."""
    scale, good_steps, trace = torch.tensor([8.0]), torch.zeros(1, dtype=torch.int32), []
    for value in 1, 2, 3, torch.inf, 4, torch.nan:
        grads, found = [torch.tensor([1.0, value]), torch.ones(1).half()], torch.zeros(1)
        torch._amp_foreach_non_finite_check_and_unscale_(grads, found, 1 / scale)
        torch._amp_update_scale_(scale, good_steps, found, 3.0, 0.25, 2)
        trace.append(str([each.tolist() for each in (*grads, found, scale, good_steps)]))
    return trace


RECURRENT = itertools.product(
    ["RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"], [torch.float32, torch.bfloat16]
)
FUSED = itertools.product(["SGD", "Adam", "AdamW", "Adagrad"], [torch.float32, torch.float16], [False, True])

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report = {
        "state": {"cache": weight_cache(True), "no cache": weight_cache(False), "nesting": nesting()}
        | {"setters": setters(), "own scaler": own_scaler()},
        "scaling": dict(enumerate(scaling())),
        "meddling": {calls: meddle(calls) for calls in MEDDLING.strip().splitlines()},
        "fused": {str(case): fused(*case) for case in FUSED},
        "recurrent": {str(case): recurrent(*case) for case in RECURRENT},
        "misuse": {calls: misuse(calls) for calls in MISUSES.strip().splitlines()},
    }
    print(json.dumps(report))
