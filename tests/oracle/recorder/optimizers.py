"""Six float32 steps of each optimizer under several settings."""

import numpy as np

from oracle.scenarios import optimizer_steps, values

GLOBAL_CLIP = "grad_clip=paddle.nn.ClipGradByGlobalNorm(0.5)"
ARGUMENTS = {
    "SGD": [
        "",
        "0.1",
        "0.1, weight_decay=0.1",
        "0.1, weight_decay=paddle.regularizer.L1Decay(0.1)",
        f"0.1, weight_decay=0.1, {GLOBAL_CLIP}",
        "0.1, weight_decay=0.1, grad_clip=paddle.nn.ClipGradByNorm(0.5)",
        "0.1, weight_decay=0.1, grad_clip=paddle.nn.ClipGradByValue(0.25)",
    ],
    "Momentum": [
        "",
        "0.1, 0.8",
        "0.1, use_nesterov=True",
        "0.1, weight_decay=0.1",
        f"0.1, use_nesterov=True, weight_decay=0.1, {GLOBAL_CLIP}",
    ],
    "Adam": [
        "",
        "0.1, 0.8, 0.9, 0.1",
        "0.1, weight_decay=0.1",
        "0.1, beta2=0.5, amsgrad=True",
        f"0.1, weight_decay=0.1, {GLOBAL_CLIP}",
    ],
    "AdamW": [
        "",
        "0.1, 0.8, 0.9, 0.1, weight_decay=0.2",
        "0.1, beta2=0.5, amsgrad=True",
        "0.1, weight_decay=0.2, apply_decay_param_fun=lambda n: n == params[1].name",
        f"0.1, weight_decay=0.2, {GLOBAL_CLIP}",
    ],
    "Lamb": [
        "",
        "0.1, 0.2, 0.8, 0.9, 0.1",
        "0.1, 0.0",
        "0.1, 0.0, always_adapt=True",
        "0.1, exclude_from_weight_decay_fn=lambda p: p is params[0]",
        f"0.1, {GLOBAL_CLIP}",
    ],
}


def rows(paddle):
    generator = np.random.default_rng(0)

    def draw(count):  # multiples of 1/64 below 2 are exact in float16 and bfloat16
        return (generator.integers(-127, 128, count) / 64).tolist()

    init = [draw(4), [0.0, 0.0]]
    grads = [[draw(len(param)) for param in init] for _ in range(6)]
    for class_name, settings in ARGUMENTS.items():
        for setting in settings:
            arguments = f"{setting}, parameters=params".removeprefix(", ")
            row = {"expr": f"paddle.optimizer.{class_name}({arguments})", "init": init, "grads": grads}
            after = [[values(param) for param in params] for _, params in optimizer_steps(paddle, row)]
            yield {**row, "after": after, "source": "observed"}
