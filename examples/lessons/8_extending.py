"""Lesson 8. How do you add an op, a fused optimizer and a chip of your own?"""

import minitensor as paddle
import minitensor.nn.functional as F
from course import batches, command_line, evaluate, heading, new_model
from minitensor.optimizer import NpuFusedOptimizerBase, npu_combine_tensors

command_line(__doc__, plots=False)


class RMSNorm(paddle.autograd.PyLayer):
    """`x / sqrt(mean(x * x))` along the last axis, as a half kernel does it: widen, compute, round once."""

    @staticmethod
    @paddle.amp.auto_cast(enable=False)
    def forward(ctx, x):
        wide = x.astype("float32")
        factor = paddle.rsqrt((wide * wide).mean(-1, keepdim=True))
        ctx.save_for_backward(x, factor)  # the half, not its float32 copy
        return (wide * factor).astype(x.dtype)

    @staticmethod
    @paddle.amp.auto_cast(enable=False)
    def backward(ctx, grad):
        x, factor = ctx.saved_tensor()
        out, grad = x.astype("float32") * factor, grad.astype("float32")
        return (factor * (grad - out * (grad * out).mean(-1, keepdim=True))).astype(x.dtype)


def composed(x):
    """The same formula from ordinary ops. Each rounds to the dtype of `x`, and autograd does the rest."""
    return x * paddle.rsqrt((x * x).mean(-1, keepdim=True))


heading("An op")
ways = {"composed, float64": (composed, "float64"), "composed, float16": (composed, "float16")}
ways["RMSNorm, float16"] = RMSNorm.apply, "float16"
norms = {}
print(f"{'x = [300, -400, 200]':<22}{'output':>24}{'gradient of its sum':>33}")
for name, (function, dtype) in ways.items():
    x = paddle.to_tensor([300, -400, 200], dtype, stop_gradient=False)  # large, so that x * x passes 65504
    out = function(x)
    out.sum().backward()
    norms[name] = out.tolist() + x.grad.tolist()
    print("{:<22}{:8.3f}{:8.3f}{:8.3f}{:11.6f}{:11.6f}{:11.6f}".format(name, *norms[name]))


class FusedLion(NpuFusedOptimizerBase):
    """Lion: every weight moves by `lr`, against the sign of a blend of its momentum and its gradient."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def _maybe_init_combined_states(self):
        """Gather the momenta into flat buffers, as the base class has the weights and the gradients."""
        self.combined_param_states_indexed_by_group = [
            [npu_combine_tensors([self._momentum(p) for p in params]) for params in by_dtype]
            for by_dtype in self.params_lists_indexed_by_group
        ]
        self.is_states_combined = True

    def _momentum(self, param):
        return self.state[param].setdefault("momentum", paddle.zeros_like(param))  # `state_dict` saves it

    def _group_step(self, group_index):
        lr = self.param_groups[group_index]["lr"]
        for weights, grads, momenta in zip(
            self.combined_params_indexed_by_group[group_index],
            self.combined_grads_indexed_by_group[group_index],
            self.combined_param_states_indexed_by_group[group_index],
            strict=True,
        ):
            if weights is not None:  # there is a buffer for float32 and one for float16
                weights.subtract_(lr * paddle.sign(0.9 * momenta + 0.1 * grads))
                momenta.add_(0.01 * (grads - momenta))


heading("A fused optimizer")
op_counts = {}
for count in 2, 200:
    params = [paddle.nn.Parameter(paddle.ones([3])) for _ in range(count)]
    optimizer = FusedLion(params, lr=0.25)
    sum((param * paddle.to_tensor([5.0, 0.0, -0.01])).sum() for param in params).backward()
    optimizer.step()  # the first one builds the buffers
    with paddle.amp.debugging.trace_dtypes() as ops:
        optimizer.step()
    op_counts[count] = len(ops)
    print(f"{count:>3} parameters: {len(ops)} ops a step; two steps take [1, 1, 1] to {params[-1].tolist()}")

heading("A chip")
TOY = paddle.device.Profile("toy", saturates=True, matmul_dtype="bfloat16")
chips = {}
print(f"{'':<5}{'float32 [257] @ [1]':>20}{'float16 60000 * 2':>20}{'accuracy with both':>21}")
for name, chip in ("gpu", "gpu"), ("toy", TOY):
    with paddle.device.simulate(chip):
        product = (paddle.to_tensor([257.0]) @ paddle.to_tensor([1.0])).item()
        doubled = (paddle.to_tensor(60000, "float16") * 2).item()
        model = new_model()
        optimizer = FusedLion(model.parameters(), lr=1e-3)
        scaler = paddle.amp.GradScaler(init_loss_scaling=1024)
        for pixels, labels in batches(300):
            with paddle.amp.auto_cast():
                loss = F.cross_entropy(model(RMSNorm.apply(pixels)), labels)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.clear_grad()
        chips[name] = product, doubled, evaluate(model)[1]
    print("{:<5}{:>20g}{:>20g}{:>21.0%}".format(name, *chips[name]))
