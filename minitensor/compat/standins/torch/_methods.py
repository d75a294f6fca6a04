"""The methods that mirror a function, such as `x.sum()` for `torch.sum(x)`, and the operators."""

from . import _conversion, _creation
from ._tensor import Tensor

for _name, _method in (_conversion.METHODS | _creation.METHODS).items():
    setattr(Tensor, _name, _method)
