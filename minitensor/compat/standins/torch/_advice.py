"""What the doctor tells a torch program."""

from minitensor._common.adapters import ADAPTERS, Adapter

from . import _environment
from ._tensor import Tensor

TAKING = """\
def taking(dtype, forward):
    def cast(x):
        return x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x
    return lambda *args, **kwargs: forward(*map(cast, args), **{{key: cast(x) for key, x in kwargs.items()}})

for name, layer in model.named_modules():
    if name in {layers}:
"""

_AUTOCAST = f"""{TAKING}\
        uncast = torch.autocast("{{device}}", enabled=False)
        layer.float().forward = uncast(taking(torch.float32, layer.forward))"""

# With no casts around functions, each layer must bring its inputs to the dtype of its weights.
HALF_WEIGHTS = f"""# Run this once the model is {{dtype}}, and before the first step.
{TAKING}\
        for inner in layer.float().modules():
            inner.forward = taking(torch.float32, inner.forward)
    elif any(weight.dtype == torch.{{dtype}} for weight in layer.parameters(recurse=False)):
        layer.forward = taking(torch.{{dtype}}, layer.forward)"""

TORCH = Adapter(
    package="torch",
    module="torch",
    tensor=Tensor,
    recipes=lambda half_weights: [HALF_WEIGHTS] * half_weights + [_AUTOCAST],
    scale_dynamically="use a GradScaler with dynamic loss scaling",
    scale_at="A GradScaler with a loss scale of {}",
    clip_unscaled="Call scaler.unscale_(optimizer) before clipping",
    accumulate_wide="Float32 parameters under autocast accumulate in float32",
    unscale_wide="Keep the parameters float32, and use autocast",
    keep_masters="Keep the parameters float32, and use autocast",
    clear_gradients="zero_grad()",
    wrapper="DistributedDataParallel",
    device_type=lambda kind: kind.replace("gpu", "cuda"),
    set_aside=_environment.set_aside,
    reset=_environment.at_first_use.clear,
)
ADAPTERS.append(TORCH)
