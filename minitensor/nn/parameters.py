"""Making parameters."""

import contextlib
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor import Parameter
from minitensor._tensor.creation import leaf, lengths
from minitensor._tensor.names import generate
from minitensor.core.formats import DTypeLike, format_or_default
from minitensor.device import DeviceLike
from minitensor.ops.arguments import Ints, api
from minitensor.regularizer import WeightDecayRegularizer

from .initializer import Constant, Initializer, XavierUniform, _check_initializer, _global_initializers

__all__ = ["LazyGuard", "ParamAttr", "create_parameter"]


class LazyGuard(contextlib.nullcontext[None]):
    """A `with` block that has no effect. In Paddle, parameters made inside have no values until loaded."""

    def __init__(self) -> None:
        super().__init__()


@dataclass(eq=False)
class ParamAttr:
    """How to make a parameter: what a layer takes as `weight_attr` or `bias_attr`.

    Attributes:
        name: In place of a generated one, such as linear_0.w_0.
        initializer: Wins over the layer's default and over `set_global_initializer`.
        learning_rate: Multiplies the optimizer's.
        regularizer: Wins over the optimizer's weight decay.
        trainable: Whether it takes gradients.
        do_model_average: Has no effect.
        need_clip: Whether an optimizer's `grad_clip` applies to it.
    """

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: WeightDecayRegularizer | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    def __post_init__(self) -> None:
        for field in fields(ParamAttr):
            kind: Any = int | float if field.type is float else field.type
            if not isinstance(value := getattr(self, field.name), kind):
                shown = getattr(kind, "__name__", kind)
                raise TypeError(f"ParamAttr: {field.name} must be {shown}, got {value!r}")
        if self.name == "":
            raise ValueError("ParamAttr: name must not be empty; leave it out to have one generated")

    @staticmethod
    def _to_attr(attr: "AttrLike") -> Any:
        """A ParamAttr from any of its short forms. False, which means no parameter, stays False."""
        if attr is False or isinstance(attr, ParamAttr):
            return attr
        if attr is None or attr is True or isinstance(attr, str):
            return ParamAttr(name=attr if isinstance(attr, str) and attr else None)
        if isinstance(attr, Initializer):
            return ParamAttr(initializer=attr)
        if isinstance(attr, WeightDecayRegularizer):
            return ParamAttr(regularizer=attr)
        raise TypeError(
            f"expected a ParamAttr, a name, an initializer, a regularizer or a bool as attr, got {attr!r}"
        )


AttrLike = ParamAttr | Initializer | WeightDecayRegularizer | str | bool | None


def new_parameter(
    owner: str,
    shape: Ints,
    attr: AttrLike,
    dtype: DTypeLike | None,
    is_bias: bool,
    default_initializer: Initializer | None,
    device: DeviceLike = None,
) -> Parameter | None:
    """A parameter of the layer called `owner`."""
    options = ParamAttr._to_attr(attr)
    if not options:
        return None
    _check_initializer("default_initializer", default_initializer)
    zeros = np.zeros(lengths(shape), format_or_default(dtype).storage)
    parameter = Parameter(leaf(zeros, device), options.trainable)
    parameter.name = options.name or generate(f"{owner}.{'b' if is_bias else 'w'}")
    parameter.optimize_attr["learning_rate"] = options.learning_rate
    parameter.regularizer, parameter.need_clip = options.regularizer, options.need_clip
    if options.name and not generate(f"uses of {options.name}").endswith("_0"):
        warn(
            f"the parameter name {options.name!r} has been used before, which Paddle refuses. "
            "Choose another, or build each model under paddle.utils.unique_name.guard().",
            UpstreamWarning,
        )
    initializer = options.initializer or _global_initializers[bool(is_bias)] or default_initializer
    (initializer or (Constant() if is_bias else XavierUniform()))(parameter, None)
    return parameter


@api()
def create_parameter(
    shape: Ints,
    dtype: DTypeLike,
    name: str | None = None,
    attr: ParamAttr | None = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Any:
    """A parameter that belongs to no layer yet. `name` names it, unless there is an `attr`."""
    owner = generate("create_parameter") if name is None else name
    return new_parameter(owner, shape, name if attr is None else attr, dtype, is_bias, default_initializer)
