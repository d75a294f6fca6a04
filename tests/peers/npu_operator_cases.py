"""Print each operator's results and gradients: as torch_npu gives them, or as the vendor's formula does.

usage: npu_operator_cases.py operators|formulas DTYPE

The formulas run in float64, on inputs that are exact in both half types.
"""

import json
import sys

import numpy as np
import torch

F = torch.nn.functional
SHAPES = {
    "q": (2, 4, 3, 8),
    "k": (2, 2, 5, 8),
    "v": (2, 2, 5, 4),
    "pse": (1, 4, 3, 5),
    "sink": (4,),
    "x": (2, 3, 2, 64),
    "cos": (1, 3, 1, 64),
    "sin": (1, 3, 1, 64),
    "g": (2, 64),
    "s": (1, 2, 32, 32),
    "a": (3, 4),
    "w": (5, 4),
    "b": (5,),
}


def attention(q, k, v, pse=0, hidden=None, sink=None):
    k, v = (each.repeat_interleave(2, 1) for each in (k, v))
    scores = (q @ k.mT + pse) * 0.5
    scores = scores if hidden is None else scores.masked_fill(hidden, -torch.inf)
    if sink is not None:
        return torch.cat([scores, sink[:, None, None].expand(2, 4, 3, 1)], -1).softmax(-1)[..., :-1] @ v
    largest = scores.amax(-1, keepdim=True).detach()
    sums = (scores - largest).exp().sum(-1, keepdim=True).detach()
    return scores.softmax(-1) @ v, largest.expand(-1, -1, -1, 8), sums.expand(-1, -1, -1, 8)


def rms_norm(x, g):
    inverse = (x.square().mean((2, 3), keepdim=True) + 0.5).rsqrt()
    return x * inverse * g, inverse.detach()


def by_halves(x):
    return torch.cat([-x[..., 32:], x[..., :32]], -1)


def by_pairs(x):
    return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)


LAYOUTS = {
    "BNSD": lambda x: x,
    "BSND": lambda x: x.transpose(1, 2),
    "BSH": lambda x: x.transpose(1, 2).flatten(2),
    "SBH": lambda x: x.permute(2, 0, 1, 3).flatten(2),
    "TND": lambda x: x.transpose(1, 2).flatten(0, 1),
}
ENDS = "actual_seq_qlen=[3, 6], actual_seq_kvlen=[5, 10]"
CAUSAL = "atten_mask=q.new_ones(2048, 2048).triu(1).bool(), sparse_mode=3"
HIDDEN = "hidden=torch.ones(3, 5).triu(3).bool()"
ON_910B = {
    **{
        f"npu_fusion_attention(*map(LAYOUTS[{name!r}], (q, k, v)), 4, {name!r}, scale=0.5, {CAUSAL}, "
        f"{ENDS if name == 'TND' else ''})[0]": f"LAYOUTS[{name!r}](attention(q, k, v, {HIDDEN})[0])"
        for name in LAYOUTS
    },
    "npu_fusion_attention(q, k, v, 4, 'bnsd', pse, scale=0.5)[:3]": "attention(q, k, v, pse)",
    f"npu_fusion_attention(q, k, v, 4, 'BNSD', pse, scale=0.5, sink=sink.float(), {CAUSAL})[0]": (
        f"attention(q, k, v, pse, {HIDDEN}, sink=sink)"
    ),
    "npu_swiglu(x)": "F.silu(x[..., :32]) * x[..., 32:]",
    "npu_swiglu(x, 0)": "F.silu(x[:1]) * x[1:]",
    "npu_geglu(x)[0]": "x[..., :32] * F.gelu(x[..., 32:], approximate='tanh')",
    "npu_geglu(x, 0, 0, True)": "F.gelu(x[:1]) * x[1:], F.gelu(x[:1]).detach()",
    "npu_rms_norm(x, g.float(), 0.5)": "rms_norm(x, g)",
    "npu_add_rms_norm(x, x.flip(0), g, 0.5)": "*rms_norm(x + x.flip(0), g), x + x.flip(0)",
    "npu_rotary_mul(x, cos.float(), sin.float(), 'interleave')": "x * cos + by_pairs(x) * sin",
    "npu_rotary_mul(x, cos, sin, rotate=by_halves(torch.eye(64).npu()))": "x * cos + by_halves(x) * sin",
}
CASES = {
    **ON_910B,
    "npu_rms_norm(x, g, 0.5)": "rms_norm(x, g)",
    "npu_rotary_mul(x, cos, sin)": "x * cos + by_halves(x) * sin",
    "npu_rotary_mul(x[..., :2], cos[..., :2], sin[..., :2])": (
        "x[..., :2] * cos[..., :2] + by_pairs(x[..., :2]) * sin[..., :2]"
    ),
    "npu_fast_gelu(a)": "a / (1 + (-1.702 * a).exp())",
    "npu_gelu(a, approximate='tanh')": "F.gelu(a, approximate='tanh')",
    "npu_silu(a), npu_mish(a)": "a * a.sigmoid(), a * F.softplus(a).tanh()",
    "npu_linear(a, w), npu_linear(a, w, b), npu_linear(a, w, b.float())": "a @ w.T, a @ w.T + b, a @ w.T + b",
    "npu_bmmV2(v, w.T, [])": "v @ w.T",
    "npu_scaled_masked_softmax(s, s[:, :1] > 0.5, 0.7)": (
        "(s * 0.7).masked_fill(s[:, :1] > 0.5, -1e4).softmax(-1)"
    ),
    "npu_softmax_cross_entropy_with_logits(a, npu_one_hot(a.argmin(1), -1, 4, 0.625, 0.125).to(a.dtype))": (
        "F.cross_entropy(a, a.argmin(1), reduction='none', label_smoothing=0.5)"
    ),
    "npu_confusion_transpose(a, (2, 0, 1), (3, 2, 2), False)": "a.view(3, 2, 2).permute(2, 0, 1)",
    "npu_confusion_transpose(a, (1, 0), (2, 6), True)": "a.T.reshape(2, 6)",
    "npu_transpose(a, (1, 0)), npu_reshape(a, [2, 6])": "a.T, a.view(2, 6)",
    "npu_broadcast(b, [2, 5]), npu_slice(a, [1, 0], [2, 3])": "b.expand(2, 5), a[1:, :3]",
    "npu_format_cast(a, 29), npu_dtype_cast(a, torch.float32)": "a, a",
}


def observe(expression, names, device, dtype):
    random = np.random.default_rng(0)

    def draw(shape):
        return torch.tensor(random.integers(-16, 17, shape) / 16).to(dtype).to(device)

    inputs = {name: draw(shape).requires_grad_() for name, shape in SHAPES.items()}
    outputs = eval(expression, {**globals(), **names, **inputs})
    outputs = outputs if isinstance(outputs, tuple) else [outputs]
    sum((out * draw(out.shape)).float().sum() for out in outputs).backward()
    return [x.tolist() for x in (*outputs, *(x.grad for x in inputs.values() if x.grad is not None))]


if __name__ == "__main__":
    if sys.argv[1] == "formulas":
        report = {call: observe(f"({formula})", {}, "cpu", torch.float64) for call, formula in CASES.items()}
    else:
        import torch_npu

        calls = [call for call in CASES if torch.npu.is_bf16_supported() or call not in ON_910B]
        report = {call: observe(call, vars(torch_npu), "npu", getattr(torch, sys.argv[2])) for call in calls}
    print(json.dumps(report))
