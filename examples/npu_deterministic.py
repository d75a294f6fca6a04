"""Make one part of a model give the same bits on every run, in the forward pass and in the backward pass.

usage: python -m minitensor run --device ascend910b examples/npu_deterministic.py

An NPU adds in an order that varies, so a long float32 sum varies in its last bits. Two marks fix the order
between them. The backward pass meets them the other way round, so the region holds there too.
"""

import torch
from torch_npu.npu import disable_deterministic_with_backward, enable_deterministic_with_backward

RUNS = 10


def run(x, weight, marked):
    """Return the output, the gradient of `x`, and where the switch was on."""
    switch = {}

    def note(moment):
        switch[moment] = torch.are_deterministic_algorithms_enabled()

    # The first mark must be on a tensor that takes a gradient, or backward would never turn the switch off.
    x = x.detach().requires_grad_()
    inside = (enable_deterministic_with_backward(x) if marked else x) @ weight
    note("inside, forward")
    inside.register_hook(lambda grad: note("inside, backward"))
    output = disable_deterministic_with_backward(inside) if marked else inside
    note("after forward")
    output.backward(torch.ones_like(output))
    note("after backward")
    return output, x.grad, switch


if __name__ == "__main__":
    torch.manual_seed(0)
    x, weight = torch.randn(16, 512).npu(), torch.randn(512, 512).npu()
    for marked in False, True:
        outputs, grads, switches = zip(*(run(x, weight, marked) for _ in range(RUNS)), strict=True)
        same = [all(torch.equal(each, results[0]) for each in results) for results in (outputs, grads)]
        print(f"{'with' if marked else 'without'} the marks, over {RUNS} runs")
        print(f"  same outputs: {same[0]}, same gradients: {same[1]}")
        print("  switch on:", "; ".join(moment for moment, on in switches[0].items() if on) or "never")
