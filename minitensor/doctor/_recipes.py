"""The code that keeps layers in float32. A trial runs the very text that the user is given."""

import itertools
import sys
from collections.abc import Callable
from typing import Any

from ._advice import APEX, PADDLE, Dialect, apex_state

_PADDLE = """\
products = paddle.amp.white_list()["{dtype}"]["OD"]
for name, layer in model.named_sublayers(include_self=True):
    if name in {layers}:
        in_float32 = paddle.amp.auto_cast(custom_black_list=products, level="OD", dtype="{dtype}")
        layer.forward = in_float32(layer.forward)"""

_TAKING = """\
def taking(dtype, forward):
    def cast(x):
        return x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x
    return lambda *args, **kwargs: forward(*map(cast, args), **{{key: cast(x) for key, x in kwargs.items()}})

for name, layer in model.named_modules():
    if name in {layers}:
"""

_AUTOCAST = f"""{_TAKING}\
        uncast = torch.autocast("{{device}}", enabled=False)
        layer.float().forward = uncast(taking(torch.float32, layer.forward))"""

_APEX_O1 = f"""from apex import amp

{_TAKING}\
        layer.forward = amp.disable_casts()(taking(torch.float32, layer.forward))"""

# With no casts around functions, each layer must bring its inputs to the dtype of its weights.
_HALF_WEIGHTS = f"""# Run this once the model is {{dtype}}, and before the first step.
{_TAKING}\
        for inner in layer.float().modules():
            inner.forward = taking(torch.float32, inner.forward)
    elif any(weight.dtype == torch.{{dtype}} for weight in layer.parameters(recurse=False)):
        layer.forward = taking(torch.{{dtype}}, layer.forward)"""


def recipes_for(dialect: Dialect, half_weights: bool) -> list[str]:
    """The templates that may suit a program, the likeliest first."""
    if dialect is PADDLE:
        return [_PADDLE]
    patched = dialect is APEX and apex_state().opt_properties.patch_torch_functions
    return [_HALF_WEIGHTS] * half_weights + [_APEX_O1 if patched else _AUTOCAST]


def apply(code: str, model: Any, undo: Callable[..., Any]) -> None:
    """Run a recipe on a model, having given `undo` the calls that will take it back."""
    for _, layer in model.named_modules():
        undo(_put_back, layer, vars(layer).get("forward"))
        undo(layer._buffers.update, dict(layer._buffers))
        halves = [each for each in layer._parameters.values() if each is not None and each.dtype._is_half]
        for weight, name in itertools.product(halves, ("_array", "_memory", "_node")):
            undo(setattr, weight, name, getattr(weight, name))
    exec(code, {"model": model, "paddle": sys.modules["minitensor"], "torch": sys.modules.get("torch")})


def _put_back(layer: Any, forward: Any) -> None:
    vars(layer).pop("forward", None)
    if forward is not None:
        vars(layer)["forward"] = forward
