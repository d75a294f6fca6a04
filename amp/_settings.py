"""What a Paddle scaler saves: its scale, its settings and its counts, with their accessors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from minitensor._errors import warn
from minitensor._tensor import Tensor
from minitensor.device import resolve
from minitensor.ops.arguments import number

from .loss_scale import as_float32

_SAVED = (
    "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf", "incr_count", "decr_count",
    "use_dynamic_loss_scaling",
)  # fmt: skip


def _setting(key: str, value: Any) -> Any:
    try:
        value = number(value)
    except TypeError as error:
        raise TypeError(f"GradScaler: {key}: {error}") from None
    if math.isnan(value):
        raise ValueError(f"GradScaler: {key} must not be NaN")
    return value


def _checked(**settings: Any) -> dict[str, Any]:
    """Settings under Paddle's names, as numbers that are in their ranges."""
    values = {key: _setting(key, each) for key, each in settings.items()}
    if not values.get("incr_ratio", 2) > 1:
        raise AssertionError(f"The incr_ratio must be > 1.0, got {values['incr_ratio']}.")
    if not 0 < values.get("decr_ratio", 0.5) < 1:
        raise AssertionError(f"The decr_ratio must be < 1.0 and above 0, got {values['decr_ratio']}.")
    if min(values.get("incr_every_n_steps", 1), values.get("decr_every_n_nan_or_inf", 1)) < 1:
        raise ValueError("GradScaler: incr_every_n_steps and decr_every_n_nan_or_inf must be at least 1")
    return values


def of_one(value: float, dtype: type) -> Tensor:
    """A tensor of one element, as Paddle keeps the scale and the verdict."""
    return Tensor._wrap(np.array([value], dtype), resolve(None))


def _usable(scale: Any) -> Any:
    if not 0 < as_float32(_setting("the loss scale", scale)) < math.inf:
        raise ValueError(f"GradScaler: the loss scale must be a positive float32 number, got {scale}")
    return scale


class Settings:
    """The attributes have Paddle's names. They are private there too, but trainers read and write them."""

    _incr_ratio, _decr_ratio = 2.0, 0.5
    _incr_every_n_steps, _decr_every_n_nan_or_inf = 2000, 1
    _incr_count = _decr_count = 0

    def __init__(self, enable: bool, scale: float, dynamic: bool, settings: Mapping[str, float]) -> None:
        self._enable, self._use_dynamic_loss_scaling = enable, enable and dynamic
        self._scale = self._init_loss_scaling = number(_usable(scale)) if enable else 1.0
        if enable:
            self._set(**settings)

    def _set(self, **settings: Any) -> None:
        vars(self).update({f"_{key}": value for key, value in _checked(**settings).items()})

    @property
    def _scale(self) -> Any:
        """The live scale, float32 of shape [1]. A write into it takes effect."""
        return self._scale_tensor

    @_scale.setter
    def _scale(self, scale: Tensor | float) -> None:
        value = number(_usable(scale))
        self._scale_tensor = scale if isinstance(scale, Tensor) else of_one(value, np.float32)

    def _value(self) -> float:
        return float(self._scale_tensor._array.flat[0])

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the counts; nothing if the scaler is disabled."""
        if not self._enable:
            return {}
        scale = np.array([self._value()], np.float32)
        return {"scale": scale} | {key: getattr(self, f"_{key}") for key in _SAVED}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take what `state_dict` returned, unless the scaler is disabled."""
        if not self._enable:
            if state_dict:
                warn("load_state_dict: this scaler is disabled, so the saved scale and counts are not loaded")
            return
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: expected a dict, got {type(state_dict).__name__}")
        if not state_dict:
            raise RuntimeError(
                "The input state dict is empty, possibly because a disabled GradScaler saved it."
            )
        if missing := [key for key in ("scale", *_SAVED) if key not in state_dict]:
            raise KeyError(f"load_state_dict: there is no {missing[0]!r}; pass a scaler's state_dict()")
        scale = as_float32(_setting("scale", state_dict["scale"]))
        self._set(**{key: state_dict[key] for key in _SAVED})
        self._init_loss_scaling, self._scale_tensor = scale, of_one(scale, np.float32)
        self._use_dynamic_loss_scaling = bool(self._use_dynamic_loss_scaling)

    def is_enable(self) -> bool:
        """Whether it scales at all."""
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        """Whether the scale moves."""
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        """The scale that it began with. The live one is in `state_dict()["scale"]`."""
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Set the initial scale, and the live one too."""
        self._scale = number(_usable(new_init_loss_scaling))
        self._init_loss_scaling = new_init_loss_scaling

    def get_incr_ratio(self) -> float:
        """The factor by which the scale rises."""
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        """Set the factor by which the scale rises."""
        self._set(incr_ratio=new_incr_ratio)

    def get_decr_ratio(self) -> float:
        """The factor by which the scale falls."""
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        """Set the factor by which the scale falls."""
        self._set(decr_ratio=new_decr_ratio)

    def get_incr_every_n_steps(self) -> int:
        """How many good steps in a row raise the scale."""
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        """Set how many good steps in a row raise the scale."""
        self._set(incr_every_n_steps=new_incr_every_n_steps)

    def get_decr_every_n_nan_or_inf(self) -> int:
        """How many overflows in a row lower the scale."""
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        """Set how many overflows in a row lower the scale."""
        self._set(decr_every_n_nan_or_inf=new_decr_every_n_nan_or_inf)
