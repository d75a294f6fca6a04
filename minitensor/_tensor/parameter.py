"""A tensor that a layer owns and an optimizer updates."""

from typing import Any

import numpy as np

from minitensor._common.conversion import to_array
from minitensor.device import resolve
from minitensor.ops.arguments import check_tensor

from .names import generate
from .tensor import Tensor


class Parameter(Tensor):
    """A copy of `data` that takes gradients, and that a `Layer` registers when it is set as an attribute.

    Attributes:
        optimize_attr: Its "learning_rate" multiplies the optimizer's for this parameter.
        regularizer: Weight decay of its own, which wins over the optimizer's.
        need_clip: Whether gradient clipping applies to it.
    """

    persistable = True
    regularizer: Any = None
    need_clip = do_model_average = True
    is_distributed = False

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if data is None:
            data = Tensor._wrap(np.zeros(0, np.float32), resolve(None))
        check_tensor("Parameter: data", data)
        self.__dict__.update(vars(self._wrap(to_array(data), data._device)))
        self._requires_grad, self._name = bool(requires_grad), generate("_eager_param_base")
        self.optimize_attr = {"learning_rate": 1.0}

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`."""
        return self._requires_grad

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self._requires_grad = bool(trainable)

    @classmethod
    def from_tensor(cls, tensor: Tensor, **kwargs: Any) -> "Parameter":
        """A parameter on the memory of `tensor`. The keywords are attributes to set, such as `name`."""
        parameter = cls()
        parameter.data = tensor
        for name, value in kwargs.items():
            setattr(parameter, name, value)
        return parameter

    def initialize(self) -> None:
        """No effect: it got its values when it was made, even under `LazyGuard`."""

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
