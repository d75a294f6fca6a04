"""Lesson 2. Why are sums of halves kept in float32?"""

import numpy as np

import minitensor as paddle
from course import command_line, digits, figure, heading

PLOT = command_line(__doc__)
HALVES = "float16", "bfloat16"


def add_one_by_one(terms: paddle.Tensor) -> np.ndarray:
    """The running totals along the first axis. Each `+` is an op, so each total is rounded to a half."""
    total, totals = paddle.zeros_like(terms[0]), []
    for term in terms:
        total = total + term
        totals.append(total)
    return np.asarray(paddle.stack(totals)).astype("float64")


heading("Adding 10,000 pixels")
pixels = digits()[0].ravel()[:10_000]  # sixteenths, which both halves hold exactly
exact = pixels.astype("float64").cumsum()
running, summed = {}, {}
print(f"{'':<10}{'exact':>10}{'one by one':>12}{'paddle.sum':>12}")
for dtype in HALVES:
    terms = paddle.to_tensor(pixels, dtype)
    running[dtype], summed[dtype] = add_one_by_one(terms), paddle.sum(terms).item()
    print(f"{dtype:<10}{exact[-1]:>10.1f}{running[dtype][-1]:>12.1f}{summed[dtype]:>12.1f}")

heading("Relative error of float16 dot products")
paddle.seed(0)
errors = {}
print(f"{'terms':>6}{'one by one':>12}{'matmul':>10}")
for length in 4, 16, 64, 256, 1024, 4096:
    x, weight = paddle.randn([length]).astype("float16"), paddle.randn([length, 200]).astype("float16")
    truth = x.numpy().astype("float64") @ weight.numpy().astype("float64")
    results = add_one_by_one(x[:, None] * weight)[-1], (x @ weight).numpy()
    errors[length] = [np.linalg.norm(result - truth) / np.linalg.norm(truth) for result in results]
    print("{:>6}{:>12.3%}{:>10.3%}".format(length, *errors[length]))

heading("The result must still fit")
ink = paddle.to_tensor(digits()[0] * 16, "float16")  # every pixel, from 0 to 16
in_half = ink.sum()
with paddle.amp.auto_cast():
    under_amp = ink.sum()
for name, result in ("sum", in_half), ("mean", ink.mean()), ("sum under auto_cast", under_amp):
    print(f"{name:<21}{result.item():<10g}{result.dtype}")

if PLOT:
    with figure(PLOT, panels=2) as (left, right):
        counts = np.arange(0, len(pixels), 50)
        left.plot(counts, exact[counts], "k--", label="exact")
        for dtype in HALVES:
            left.plot(counts, running[dtype][counts], label=f"one by one in {dtype}")
        left.set(xlabel="pixels added", ylabel="running total")
        one_by_one, by_matmul = zip(*errors.values(), strict=True)
        right.loglog(list(errors), one_by_one, "C0o-", label="one by one in float16")
        right.loglog(list(errors), by_matmul, "C2o-", label="matmul: summed in float32")
        right.set(xlabel="terms in a dot product", ylabel="relative error")
        left.legend()
        right.legend()
