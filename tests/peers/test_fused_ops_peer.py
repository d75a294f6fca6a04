"""The fused ops for which real Paddle has a CPU kernel, or composes one: values and gradients."""

import numpy as np
import pytest

import minitensor

real = pytest.importorskip("paddle")

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*deprecated", "ignore:Currently, fused_dropout_add")

random = np.random.default_rng(0)
SHAPES = {
    "x": (2, 3, 2, 16),
    "y": (2, 3, 2, 16),
    "k": (2, 5, 2, 16),
    "w": (16,),
    "b": (16,),
    "s": (1, 2, 32, 32),
}
ARRAYS = {name: random.standard_normal(shape).astype("float32") for name, shape in SHAPES.items()}

WITH_GRADIENTS = [
    "F.swiglu(x)",
    "I.swiglu(x, y)",
    "I.fused_dropout_add(x, y, 0.25, False, 'downscale_in_infer')",
    "I.fused_linear(x, y[0, 0], None, True)",
    "paddle.incubate.softmax_mask_fuse(s, s[:, :1].detach() * 2)",
    "F.flash_attention.flash_attention(x, k, k * 2, causal=True)[0]",
    "F.flash_attention.flash_attention(x, k, k, return_softmax=True)[1]",
    "F.flash_attn_qkvpacked(paddle.stack([x, y, x * y], 2), causal=True)[0]",
]
FORWARD_ONLY = [
    "I.fused_rms_norm(x, w, None, 0.1, -1)[0]",
    "I.fused_rms_norm(x, y[0, 0].flatten(), None, 0.1, 2)[0]",
    "paddle.stack(I.fused_rms_norm(x, w, b, 0.1, 3, b, y))",
    "I.fused_layer_norm(x, w, b, 0.1, begin_norm_axis=3)[0]",
    "I.fused_layer_norm(x, w, b, 0.1, begin_norm_axis=3)[2]",
    "paddle.stack(I.fused_layer_norm(x, w, b, 0.1, 2.0, 3, w, y)[:2])",
    "I.fused_layer_norm(x, None, None, 0.1, 2.0, 3, w, y)[0]",
]


def observe(paddle, expr):
    tensors = {name: paddle.to_tensor(x, stop_gradient=expr in FORWARD_ONLY) for name, x in ARRAYS.items()}
    out = eval(
        expr, {"paddle": paddle, "F": paddle.nn.functional, "I": paddle.incubate.nn.functional}, tensors
    )
    if not out.stop_gradient:
        (out * paddle.to_tensor(np.cos(np.arange(out.shape[-1], dtype="float32")))).sum().backward()
    return [out.numpy(), *(x.grad.numpy() for x in tensors.values() if x.grad is not None)]


@pytest.mark.parametrize("expr", WITH_GRADIENTS + FORWARD_ONLY)
def test_agrees_with_paddle(expr):
    with minitensor.device.simulate("cpu"):
        found = observe(minitensor, expr)
    for ours, theirs in zip(found, observe(real, expr), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5, strict=True)


@pytest.mark.parametrize("expr", ["FusedLinear(2, 3, None, None, True)", "FusedDropoutAdd(0.1, name='a')"])
def test_layers(expr):
    found = []
    for paddle in minitensor, real:
        with paddle.utils.unique_name.guard():
            layer = eval(f"nn.{expr}", {"nn": paddle.incubate.nn})
        found.append([repr(layer), {key: (x.name, list(x.shape)) for key, x in layer.state_dict().items()}])
    assert found[0] == found[1]
