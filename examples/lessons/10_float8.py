"""Lesson 10. How can a model train on 8 bits?"""

import numpy as np

import minitensor as paddle
import minitensor.nn.functional as F
from course import batches, command_line, evaluate, figure, heading, new_model
from minitensor import nn

PLOT = command_line(__doc__)
E4M3, STEPS, BATCH = "float8_e4m3fn", 300, 512
paddle.set_device("h100")

heading("Two formats")
values = paddle.to_tensor([0.0005, 1.1, 300, 1000])
print(f"{'':<15}{'largest':>8}{'smallest':>10}" + "".join(f"{value:>10g}" for value in values.tolist()))
for dtype in E4M3, "float8_e5m2":
    limits, rounded = paddle.finfo(dtype), values.astype(dtype).astype("float32").tolist()
    smallest = limits.smallest_normal * limits.eps
    print(f"{dtype:<15}{limits.max:>8g}{smallest:>10.2g}" + "".join(f"{each:>10.4g}" for each in rounded))


def quantize(x: paddle.Tensor, scaled: bool) -> tuple[paddle.Tensor, float]:
    """`x` in float8, and the scale that gives it back. The floor is for a tensor of zeros."""
    scale = max(x.abs().max().item(), 1e-12) / 448 if scaled else 1.0
    return (x / scale).astype(E4M3), scale


def matmul(a: paddle.Tensor, b: paddle.Tensor, scaled: bool) -> paddle.Tensor:
    """`a @ b` on the float8 tensor cores, which take the second matrix transposed."""
    (a, a_scale), (b, b_scale) = quantize(a, scaled), quantize(b.T.contiguous(), scaled)
    return paddle.linalg.fp8_fp8_half_gemm_fused(
        a, b, transpose_y=True, scale=a_scale * b_scale, output_dtype="bfloat16"
    ).astype("float32")


class Product(paddle.autograd.PyLayer):
    """A linear layer has three products: one forward, and one for each gradient."""

    @staticmethod
    def forward(ctx, x, weight, scaled):
        ctx.save_for_backward(x, weight)
        ctx.scaled = scaled
        return matmul(x, weight, scaled)

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensor()
        of_x = None if x.stop_gradient else matmul(grad, weight.T, ctx.scaled)
        return of_x, matmul(x.T.contiguous(), grad, ctx.scaled)


class Float8Linear(nn.Layer):
    def __init__(self, linear: nn.Linear, scaled: bool) -> None:
        super().__init__()
        self.weight, self.bias, self.scaled = linear.weight, linear.bias, scaled

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return Product.apply(x, self.weight, self.scaled) + self.bias


heading("What the first layer's tensors lose in float8_e4m3fn")
model, (pixels, labels) = new_model(), next(batches(1, BATCH))
(hidden := model[0](pixels)).retain_grads()
F.cross_entropy(model[1:](hidden), labels).backward()
tensors, losses = {"input": pixels, "weight": model[0].weight, "gradient": hidden.grad}, {}
print(f"{'':<10}{'largest':>9}{'error':>8}{'scaled':>8}")
for name, x in tensors.items():
    restored = [small.astype("float32") * scale for small, scale in (quantize(x, False), quantize(x, True))]
    losses[name] = [(paddle.norm(each - x) / paddle.norm(x)).item() for each in restored]
    print("{:<10}{:>9.2g}{:>8.1%}{:>8.1%}".format(name, x.abs().max().item(), *losses[name]))


def train(scaled: bool | None) -> list[tuple[float, float]]:
    """The test loss and accuracy at every tenth step. With None, nothing is in float8."""
    model, scores = new_model(), []
    for i in () if scaled is None else (0, 2):  # the last layer stays float32, as it usually does
        model[i] = Float8Linear(model[i], scaled)
    optimizer = paddle.optimizer.Momentum(0.05, parameters=model.parameters())
    for step, (pixels, labels) in enumerate(batches(STEPS, BATCH), 1):
        F.cross_entropy(model(pixels), labels).backward()
        optimizer.step()
        optimizer.clear_grad()
        scores += [evaluate(model)] if step % 10 == 0 else []
    return scores


heading(f"{STEPS} steps on an h100")
runs = {"float32": train(None), "float8": train(False), "float8 with scales": train(True)}
print(f"{'':<20}{'test loss':>10}{'accuracy':>10}")
for name, scores in runs.items():
    print("{:<20}{:>10.3f}{:>10.1%}".format(name, *scores[-1]))

if PLOT:
    with figure(PLOT, panels=2) as (left, right):
        left.axvspan(-10, -6, color="0.95")
        left.axvspan(-6, np.log2(448), color="0.87")
        for x, text in (-15, "zero"), (-8, "sub-\nnormal"), (1, "normal"):
            left.text(x, 1.01, text, ha="center", va="bottom", transform=left.get_xaxis_transform())
        sizes = np.abs(hidden.grad.numpy()[hidden.grad.numpy() != 0])
        for color, name, factor in ("C1", "as it is", 1), ("C2", "scaled", 448 / sizes.max()):
            left.hist(np.log2(sizes * factor), range(-20, 11), color=color, histtype="stepfilled", label=name)
        left.set(xlabel="log2 of a gradient's size", ylabel="count", ylim=(0, 7000))
        for name, scores in runs.items():
            right.semilogy(range(10, STEPS + 1, 10), [loss for loss, _ in scores], label=name)
        right.set(xlabel="step", ylabel="test loss")
        left.legend(loc="upper left")
        right.legend()
