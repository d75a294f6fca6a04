"""Copying a state dict into a model's tensors. All of it is checked before any of it is written."""

from collections.abc import Mapping
from typing import Any

from minitensor._common.conversion import from_bits, to_array
from minitensor._common.module import IncompatibleKeys
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import FORMAT_OF
from minitensor.core.mutation import overwrite
from minitensor.core.rounding import Array, round_to
from minitensor.ops.typing import Tensor


def _array_for(key: str, value: Any, tensor: Tensor) -> Array:
    try:
        return from_bits(to_array(value, None if hasattr(value, "dtype") else tensor._format), tensor._format)
    except (TypeError, ValueError) as error:
        raise TypeError(f"cannot load {key}: {error}") from None


def load_state(tensors: Mapping[str, Tensor], state: Mapping[str, Any], strict: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"expected a state dict, got {type(state).__name__}; read a file with paddle.load")
    arrays, skipped, recast = {}, {}, []
    for key, tensor in tensors.items():
        if state.get(key) is None:
            skipped[key] = f"{key} is not found in the provided dict."
            continue
        array = _array_for(key, state[key], tensor)
        dtype = FORMAT_OF[array.dtype]
        change = f"{key} is {tensor._format.name}, but the state dict has {dtype.name}"
        if array.shape != tensor._array.shape:
            skipped[key] = (
                f"{key} receives a shape {list(array.shape)}, but the expected shape is {list(tensor.shape)}."
            )
        elif dtype.is_float != tensor._format.is_float:
            raise TypeError(f"{change}; convert it first. Nothing was loaded.")
        else:
            arrays[key] = round_to(array, tensor._format)
            recast += [change] if dtype is not tensor._format else []

    keys = IncompatibleKeys(list(skipped), [key for key in state if key not in arrays])
    if strict and any(keys):
        lines = [f"Missing key(s) in state_dict: {' '.join(skipped.values())}"] if skipped else []
        if extra := [f'"{key}"' for key in keys.unexpected_keys if key not in skipped]:
            lines.append(f"Unexpected key(s) in state_dict: {', '.join(extra)}.")
        raise RuntimeError(
            "\n\t".join(["Error(s) in loading state_dict; strict=False loads the rest:", *lines])
        )
    for key, reason in skipped.items():
        warn(f"Skip loading for {key}. {reason}")
    if recast:
        warn(
            f"{recast[0]}. Such values are cast here ({len(recast)} in all), but Paddle refuses them: "
            "load before amp.decorate, or convert them with astype().",
            UpstreamWarning,
        )
    for key, array in arrays.items():
        overwrite(tensors[key], array)
    return keys
