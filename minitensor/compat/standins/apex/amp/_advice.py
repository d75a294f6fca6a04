"""What the doctor tells an APEX program, and what the test kit must know of its state."""

from collections.abc import Sequence
from typing import Any

from torch._advice import HALF_WEIGHTS, TAKING, TORCH

from minitensor._common.adapters import ADAPTERS

from . import _amp_state

_O1 = f"""from apex import amp

{TAKING}\
        layer.forward = amp.disable_casts()(taking(torch.float32, layer.forward))"""


def _recipes(half_weights: bool) -> list[str]:
    patched = _amp_state.initialized("prescribe").patch_torch_functions
    return [HALF_WEIGHTS] * half_weights + [_O1] if patched else TORCH.recipes(half_weights)


def _unsaved_state(parts: Sequence[Any]) -> dict[str, Any]:
    if not (stashes := [part._amp_stash for part in parts if hasattr(part, "_amp_stash")]):
        return {}
    state: dict[str, Any] = {
        "APEX's master weights": [master for stash in stashes for master in stash.halves]
    }
    listed = any(getattr(part, "state_dict", None) is _amp_state.state_dict for part in parts)
    return state if listed else state | {"amp.state_dict()": _amp_state}


APEX = TORCH._replace(
    scale_dynamically='give amp.initialize loss_scale="dynamic"',
    scale_at="amp.initialize with a loss scale of {}",
    accumulate_wide="O1 accumulates in float32, and so does O2 without delay_unscale",
    unscale_wide='Use opt_level="O2" with its master weights, or "O1"',
    keep_masters='Use opt_level="O2" with its float32 master weights, or "O1"',
    clip_unscaled="Clip amp.master_params(optimizer), after the last scale_loss block has ended",
    recipes=_recipes,
    has_bfloat16=False,
    checks_each_backward=True,
    is_active=lambda: bool(_amp_state.opt_properties and _amp_state.opt_properties.enabled),
    set_aside=_amp_state._set_aside,
    reset=_amp_state._reset,
    unsaved_state=_unsaved_state,
)
ADAPTERS.append(APEX)
