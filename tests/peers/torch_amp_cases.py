"""Prints, as JSON, what autocast and GradScaler do. It runs under real torch and under the runner."""

import contextlib
import json
import pickle
import warnings

import torch
import torch.nn.functional as F

REAL = hasattr(torch, "_subclasses")

# f is a float32 matrix, and h one in autocast's dtype. With a digit, they have that many axes.
EXPRESSIONS = """
f @ f; f @ h; torch.mm(f, f); torch.bmm(f3, h3); torch.addmm(f, f, f); torch.mv(f, f1)
torch.baddbmm(f3, f3, f3); torch.einsum("ij,jk", f, f); F.linear(f, f, f1); F.linear(h, f)
F.conv1d(f3, f3.view(4, 4, 1), f1); F.conv2d(f4, f4); F.prelu(f, f1)
F.conv_transpose2d(f4, f4); f.double() @ f.double(); f.long().sum()
h + f; h + 1; h * f0; h / 2; 2 / h; h ** 2; 2 ** h; h.square(); h.sqrt(); h.rsqrt(); h.reciprocal()
h.exp(); h.expm1(); h.log(); h.log1p(); h.log2(); h.acos(); h.arcsin(); h.tan(); h.sinh(); h.sin(); h.tanh()
h.sum(); h.sum(0); h.sum(dtype=h.dtype); h.mean(); h.prod(); h.cumsum(0); h.cumprod(0); h.std(); h.var()
h.norm(); torch.linalg.norm(h); torch.linalg.vector_norm(h); h.logsumexp(0); h.trace(); h.clone().exp_()
h.softmax(0); F.softmax(h, 0); F.log_softmax(h, 0); F.softmin(h, 0); F.softmax(f, 0, dtype=h.dtype)
F.relu(h); F.gelu(h); F.silu(h); F.softplus(h); F.logsigmoid(h); torch.sigmoid(h); F.dropout(h)
F.layer_norm(h, [4]); F.group_norm(h, 2); F.rms_norm(h, [4]); F.normalize(h); F.cosine_similarity(h, h)
F.pairwise_distance(h, h); F.avg_pool2d(h3, 2); F.max_pool2d(h3, 2); F.pad(h, (1, 1))
F.interpolate(h4, scale_factor=2); F.embedding(i, f)
F.cross_entropy(h, i); F.cross_entropy(h, i, label_smoothing=0.1); F.cross_entropy(h, f); F.nll_loss(h, i)
F.mse_loss(h, h); F.l1_loss(h, f); F.smooth_l1_loss(h, h); F.huber_loss(h, h); F.binary_cross_entropy(h, h)
F.binary_cross_entropy_with_logits(h, f); F.kl_div(h, h, reduction="sum"); F.margin_ranking_loss(h, h, h)
torch.cat([h, f]); torch.stack([h, h]); torch.addcmul(h, f, h); torch.addcdiv(h, h, h); torch.atan2(h, f)
torch.dot(h1, f1); torch.dot(h1, h1); torch.outer(f1, f1); torch.where(f > 0, h, f)
F.bilinear(f, f, f.expand(4, 4, 4)); h.scatter_add(0, i.view(1, 4), f); torch.tensordot(f, f, 1)
F.scaled_dot_product_attention(f3, f3, h3)
"""


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return type(error).__name__


@contextlib.contextmanager
def autocast_on(device, dtype):
    if device == "cuda" and REAL:  # fake tensors have a device and a dtype but no values, so need no GPU
        torch.set_autocast_enabled(device, True)
        torch.set_autocast_dtype(device, dtype)
        with torch._subclasses.FakeTensorMode():
            yield
        torch.set_autocast_enabled(device, False)
    else:
        with torch.autocast(device, dtype):
            yield


def dtypes(device, dtype):
    with autocast_on(device, dtype):
        names = {"torch": torch, "F": F, "i": torch.zeros(4, dtype=torch.long, device=device)}
        for axes, shape in {"": (4, 4), 0: (), 1: (4,), 3: (1, 4, 4), 4: (1, 1, 4, 4)}.items():
            names[f"f{axes}"] = torch.ones(shape, device=device)
            names[f"h{axes}"] = torch.ones(shape, dtype=dtype, device=device)
        texts = [text.strip() for line in EXPRESSIONS.strip().splitlines() for text in line.split(";")]
        return {text: outcome(lambda text: str(eval(text, names).dtype), text) for text in texts}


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

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report = {
        "cpu": dtypes("cpu", torch.bfloat16),
        "cuda": dtypes("cuda", torch.float16),
        "state": {"cache": weight_cache(True), "no cache": weight_cache(False), "nesting": nesting()},
        "scaling": dict(enumerate(scaling())),
        "misuse": {calls: misuse(calls) for calls in MISUSES.strip().splitlines()},
    }
    print(json.dumps(report))
