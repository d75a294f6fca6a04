"""What torch makes of float8, as JSON. Run it with real torch, and under `minitensor run`.

usage: float8_cases.py FILE_TO_WRITE [FILE_TO_READ]
"""

import hashlib
import itertools
import json
import sys

import numpy as np
import torch

FORMATS = torch.float8_e4m3fn, torch.float8_e5m2
IS_REAL = "minitensor" not in sys.modules
EXPRESSIONS = """
x.clone(); x.T.contiguous(); x.reshape(-1); x.view(torch.uint8); x[0]; x[:, ::2]; x[i]; x[mask]; x.flip(0)
torch.cat([x, x]); torch.cat([x, f]); torch.stack([x, x]); x.split(1)[1]; x.expand(2, 4, 4); x.repeat(2, 1)
x.roll(1); x.tril(); x.diagonal(); x.diag_embed(); torch.where(mask, x, x); torch.where(mask, x, f)
x.masked_fill(mask, 0); x.masked_select(mask); x.index_select(0, i); x.gather(0, i[None]); F.pad(x, (1, 1))
x.scatter(0, i[None], x); F.pad(x[None], (1, 1), "reflect"); F.embedding(i, x); x.repeat_interleave(2)
x.clone().fill_(3); x.clone().fill_(1e6); x.clone().zero_(); x.clone().copy_(f * 1e6); x.clone().normal_()
x == x; x != 1; x == f; x < x; x.isnan(); x + x; x + 1; x * 2; x * f; x / x; -x; x.exp(); x.sum(); x.mean()
x.sum(dtype=torch.float32); x.max(); x.argmax(); x.nonzero(); x.clamp(0, 1); x.relu(); x.sort(); x.softmax(0)
x.nan_to_num(); x.count_nonzero(); x.hypot(x); F.layer_norm(x, [4]); F.gelu(x); x.int(); x.bool(); x.numpy()
x.tolist(); repr(x[0]); x.type(); x.is_floating_point(); repr(torch.finfo(d)); torch.ones_like(x)
torch.tensor([1e6, -float("inf")], dtype=d); torch.randn(2, dtype=d); torch.arange(3, dtype=d)
torch.eye(2, dtype=d); torch.promote_types(d, torch.float32); torch.set_default_dtype(d); gradient(f, d)
torch._scaled_mm(x, x, f[0, 2], f[0, 3], f[1], out_dtype=torch.float32).round(); torch._scaled_mm(x, f, f, f)
"""


def shown(value):
    return f"{value.dtype} {value.float().tolist()}" if isinstance(value, torch.Tensor) else repr(value)


def digest(x):
    values = x.float().cpu().numpy()
    return hashlib.sha1(np.where(np.isnan(values), np.nan, values).tobytes()).hexdigest()


def gradient(f, dtype):
    (f.requires_grad_().to(dtype).float() * 300.3).sum().backward()
    return f.grad


def outcome(expression, d):
    f = torch.arange(16.0).reshape(4, 4) / 3
    names = {"F": torch.nn.functional, "d": d, "f": f, "x": f.to(d), "i": torch.tensor([1, 0]), "mask": f > 2}
    try:
        return shown(eval(expression, globals() | names))
    except (RuntimeError, TypeError, ValueError):
        return "refused"


def casts():
    """Every float16, each with its neighbours in float32, so both sides of every tie."""
    bits = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32).view(np.int32)
    values = torch.from_numpy(np.stack([bits - 1, bits, bits + 1]).view(np.float32))
    return [digest(values.to(source).to(d)) for d in FORMATS for source in (torch.float32, torch.bfloat16)]


def on_chip(chip, *tensors, **options):
    """mmaemu stands in for the real GPU."""
    if IS_REAL:
        import mmaemu

        return mmaemu.scaled_mm(
            *tensors, **options, profile={"h100": "hopper", "l40s": "ada"}[chip], splitk=1
        )
    import minitensor

    with minitensor.device.simulate(chip):
        moved = [
            each.t().cuda().t() if i == 1 else each if each is None else each.cuda()
            for i, each in enumerate(tensors)
        ]
        return torch._scaled_mm(*moved, **options)


def products():
    rng, found = np.random.default_rng(0), {}
    outputs = torch.float32, torch.float16, torch.bfloat16, *FORMATS
    for chip, first, second, fast in itertools.product(("h100", "l40s"), FORMATS, FORMATS, (False, True)):
        values = rng.normal(size=(2, 16, 400)) * 2.0 ** rng.integers(-16, 7, (2, 16, 400))
        values[0, 3, 7], values[0, 5, 300], values[1, 2, 9], values[0, 8] = np.inf, np.nan, -np.inf, 0
        a, b = (torch.from_numpy(np.float32(x)).to(d) for x, d in zip(values, (first, second), strict=True))
        scales = [torch.tensor(each) for each in (0.37, 1.9, 3.3)]
        for dtype in outputs:
            try:
                result = digest(
                    on_chip(
                        chip, a, b.t(), *scales[:2], None, scales[2], out_dtype=dtype, use_fast_accum=fast
                    )
                )
            except RuntimeError:
                result = "refused"
            found[f"{chip} {first} {second} {dtype} {fast=}"] = result
    return found


def files(written, read=None):
    x, y = (torch.arange(12.0).reshape(3, 4).to(d) for d in FORMATS)
    data = [x, x[1:].t(), y, torch.nn.Parameter(y, requires_grad=False), y.dtype]
    torch.save(data, written)
    loaded = torch.load(read or written)
    loaded[0][2, 0] = 1  # its view must see this
    return [f"{type(each).__name__ == 'Parameter'} {shown(each)}" for each in loaded]


if __name__ == "__main__":
    cases = [each.strip() for line in EXPRESSIONS.strip().splitlines() for each in line.split(";")]
    if sys.argv[2:]:
        print(json.dumps(files(*sys.argv[1:])))
    else:
        ops = {f"{each} in {d}": outcome(each, d) for each in cases for d in FORMATS}
        print(json.dumps({"ops": ops, "casts": casts(), "products": products(), "files": files(sys.argv[1])}))
