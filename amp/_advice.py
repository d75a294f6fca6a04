"""What the doctor tells a Paddle program."""

from minitensor._common.adapters import ADAPTERS, Adapter
from minitensor._tensor import Tensor

_RECIPE = """\
products = paddle.amp.white_list()["{dtype}"]["OD"]
for name, layer in model.named_sublayers(include_self=True):
    if name in {layers}:
        in_float32 = paddle.amp.auto_cast(custom_black_list=products, level="OD", dtype="{dtype}")
        layer.forward = in_float32(layer.forward)"""

PADDLE = Adapter(
    package="paddle",
    module="minitensor",
    tensor=Tensor,
    recipes=lambda half_weights: [_RECIPE],
    has_op_lists=True,
    scale_dynamically="use a GradScaler with dynamic loss scaling",
    scale_at="A GradScaler with a loss scale of {}",
    accumulate_wide="decorate(master_grad=True) accumulates in float32",
    unscale_wide="Use decorate(master_grad=True)",
    keep_masters=(
        "Keep float32 master weights: give the optimizer to amp.decorate, or set multi_precision=True "
        "if it has that argument"
    ),
    clip_unscaled="Call scaler.unscale_(optimizer) before clipping",
    clear_gradients="clear_grad()",
    wrapper="DataParallel",
)
ADAPTERS.append(PADDLE)
