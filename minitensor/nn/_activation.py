"""The activation functions as layers."""

from collections.abc import Callable
from typing import ClassVar

from minitensor.ops.arguments import api
from minitensor.ops.nn import activations
from minitensor.ops.typing import Tensor

from ._layer import Layer
from .initializer import Constant
from .parameters import AttrLike

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "SELU", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU", "LogSigmoid",
    "LogSoftmax", "Mish", "PReLU", "ReLU", "ReLU6", "SiLU", "Sigmoid", "Silu", "Softmax", "Softplus",
    "Softsign", "Swish", "Tanh", "Tanhshrink",
]  # fmt: skip


class _Activation(Layer):
    """Calls `_function`. As in Paddle, an option such as `alpha` is kept in the attribute `_alpha`."""

    _function: ClassVar[Callable[..., Tensor]]
    _options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def forward(self, x: Tensor) -> Tensor:
        """Apply the function."""
        return type(self)._function(x, *[getattr(self, f"_{option}") for option in self._options])

    def extra_repr(self) -> str:
        """The options, and the name if there is one."""
        return ", ".join(self._shown() + [f"name={self._name}"] * bool(self._name))

    def _shown(self) -> list[str]:
        return [f"{option}={getattr(self, f'_{option}')}" for option in self._options]


class ReLU(_Activation):
    """`max(x, 0)`."""

    _function = activations.relu


class ReLU6(_Activation):
    """Each element, limited to the range from 0 to 6."""

    _function = activations.relu6


class Sigmoid(_Activation):
    """`1 / (1 + exp(-x))`."""

    _function = activations.sigmoid


class LogSigmoid(_Activation):
    """`log(sigmoid(x))`."""

    _function = activations.log_sigmoid


class Tanh(_Activation):
    """The hyperbolic tangent."""

    _function = activations.tanh


class Tanhshrink(_Activation):
    """`x - tanh(x)`."""

    _function = activations.tanhshrink


class Hardsigmoid(_Activation):
    """`x / 6 + 0.5`, limited to the range from 0 to 1."""

    _function = activations.hardsigmoid


class Hardswish(_Activation):
    """`x * relu6(x + 3) / 6`."""

    _function = activations.hardswish


class Swish(_Activation):
    """`x * sigmoid(x)`."""

    _function = activations.swish


class Mish(_Activation):
    """`x * tanh(softplus(x))`."""

    _function = activations.mish


class Softsign(_Activation):
    """`x / (1 + |x|)`."""

    _function = activations.softsign


class LeakyReLU(_Activation):
    """`x` where it is positive, and `negative_slope * x` elsewhere."""

    _function, _options = activations.leaky_relu, ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name)
        self._negative_slope = negative_slope


class PReLU(_Activation):
    """`LeakyReLU` with slopes that are learnt: one in all, or one for each of `num_parameters` channels."""

    _function, _options = activations.prelu, ("weight", "data_format")

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._num_parameters, self._init, self._data_format = num_parameters, init, data_format
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=Constant(init)
        )

    def _shown(self) -> list[str]:
        return [
            f"{key}={getattr(self, f'_{key}')}" for key in ("num_parameters", "data_format", "init", "dtype")
        ]


class ELU(_Activation):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    _function, _options = activations.elu, ("alpha",)

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._alpha = alpha


class SELU(_Activation):
    """`scale * elu(x, alpha)`."""

    _function, _options = activations.selu, ("scale", "alpha")

    def __init__(
        self, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
    ) -> None:
        super().__init__(name)
        self._scale, self._alpha = scale, alpha

    def _shown(self) -> list[str]:
        return [f"scale={self._scale:.16f}", f"alpha={self._alpha:.16f}"]


class CELU(_Activation):
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""

    _function, _options = activations.celu, ("alpha",)

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._alpha = alpha


class GELU(_Activation):
    """`x` times the chance that a standard normal is below it, or the tanh approximation of that."""

    _function, _options = activations.gelu, ("approximate",)

    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__(name)
        self._approximate = approximate


class Silu(_Activation):
    """`x * sigmoid(x)`, written into `x` if `inplace`."""

    _function, _options = activations.silu, ("inplace",)

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(name)
        self._inplace = inplace


SiLU = Silu


class Hardtanh(_Activation):
    """Each element, limited to the range from `min` to `max`."""

    _function, _options = activations.hardtanh, ("min", "max")

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._min, self._max = min, max


class Softplus(_Activation):
    """`log(1 + exp(beta * x)) / beta`, and simply `x` where `beta * x` is above `threshold`."""

    _function, _options = activations.softplus, ("beta", "threshold")

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(name)
        self._beta, self._threshold = beta, threshold


class Softmax(_Activation):
    """`exp(x) / sum(exp(x))` along an axis."""

    _function, _options = activations.softmax, ("axis",)

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis


class LogSoftmax(_Activation):
    """`log(softmax(x))` along an axis."""

    _function, _options = activations.log_softmax, ("axis",)

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis


class GLU(_Activation):
    """The first half of `x` along an axis, times the sigmoid of the second half."""

    _function, _options = activations.glu, ("axis",)

    @api()
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis

    forward = api()(_Activation.forward)

    @property
    def dim(self) -> int:
        """Another name for the axis."""
        return self._axis

    @dim.setter
    def dim(self, axis: int) -> None:
        self._axis = axis
