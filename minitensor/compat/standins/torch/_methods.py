"""Gathering the functions of `torch`, and giving Tensor the methods and operators that mirror them."""

from collections.abc import Callable
from typing import Any

from . import (
    _composed,
    _conversion,
    _creation,
    _in_place,
    _indexing,
    _matrices,
    _pointwise,
    _random,
    _reductions,
    _shapes,
    storage,
)
from ._casting import autocasts, uncast
from ._pointwise import operand
from ._tensor import Tensor

FUNCTIONS: dict[str, Any] = {}
_METHODS: dict[str, Any] = _conversion.METHODS | _creation.METHODS | storage.METHODS
_FOR_EACH = """abs add addcdiv addcmul clamp_max clamp_min div exp lerp log maximum minimum mul neg pow
    reciprocal rsqrt sigmoid sign sqrt sub tanh"""


def _for_each(name: str) -> Callable[..., Any]:
    """A method, on each tensor of a list. An argument that is a list gives each its own."""
    method = name.replace("maximum", "clamp_min").replace("minimum", "clamp_max")  # these take numbers too

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if name.startswith("addc") and "scalars" in kwargs:
            args += (kwargs.pop("scalars"),)
        if name.startswith("addc") and len(args) == 3:  # the method takes the value first
            args = (args[2].tolist() if isinstance(args[2], Tensor) else args[2], *args[:2])
        if name == "pow" and not isinstance(self, list | tuple):
            return tuple(self**x for x in args[0])
        columns = [each if isinstance(each, list | tuple) else [each] * len(self) for each in args]
        if any(len(each) != len(self) for each in columns):
            raise RuntimeError(f"_foreach_{name}: the lists must have the same number of tensors")
        kwargs = {"p" if key == "ord" else key: value for key, value in kwargs.items()}
        with uncast:
            results = [getattr(x, method)(*rest, **kwargs) for x, *rest in zip(self, *columns, strict=True)]
        return tuple(results)

    call.__name__ = call.__qualname__ = f"_foreach_{name}"
    return call


def _gather() -> None:
    for module in _pointwise, _reductions, _shapes, _matrices, _indexing, _in_place, _composed:
        share = module.functions
        forms = {f"{name}_": _in_place.in_place_form(f.__name__, f) for name, f in share.in_place.items()}
        FUNCTIONS.update(share.functions | forms)
        _METHODS.update(share.methods | forms)
    for name in "squeeze", "t", "transpose", "unsqueeze":
        _METHODS[f"{name}_"] = _in_place.reshaping_form(FUNCTIONS[name])
    for name in "detach", "detach_", "numel", "resize_as_":
        FUNCTIONS[name] = _METHODS.get(name) or getattr(Tensor, name)
    for name in _FOR_EACH.split():
        FUNCTIONS[f"_foreach_{name}"] = _for_each(name)
        FUNCTIONS[f"_foreach_{name}_"] = _for_each(f"{name}_")
    FUNCTIONS.update({f"_foreach_{name}": _for_each(name) for name in ("copy_", "max", "norm", "zero_")})
    FUNCTIONS["is_tensor"] = is_tensor
    for query in is_floating_point, is_complex, is_signed:
        FUNCTIONS[query.__name__] = _METHODS[query.__name__] = query
    _METHODS.update(bernoulli=_random.bernoulli, multinomial=_random.multinomial, where=where)
    _METHODS["T"] = property(lambda x: x.permute(range(x.ndim)[::-1]), doc="A view with the axes reversed.")
    _METHODS["mT"] = property(lambda x: x.transpose(-1, -2), doc="A view with the last two axes swapped.")
    _METHODS["layout"] = _conversion.strided


def is_tensor(obj: Any, /) -> bool:
    """Whether `obj` is a Tensor."""
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a float."""
    return input._format.is_float


def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return input.dtype.is_signed


def is_complex(input: Tensor) -> bool:
    """False: there are no complex dtypes."""
    return False


def where(input: Tensor, condition: Tensor, other: Any) -> Tensor:
    """The tensor where `condition` holds, and `other` elsewhere."""
    return _pointwise.where(condition, input, other)


def _operator(function: Callable[..., Tensor], reflected: bool = False) -> Callable[..., Any]:
    def method(x: Tensor, y: Any) -> Any:
        if not isinstance(y, Tensor) and (y := operand(y)) is None:
            return NotImplemented
        return function(y, x) if reflected else function(x, y)

    return method


_ARITHMETIC = {
    **{name: name for name in ("add", "sub", "mul", "pow", "matmul")},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}


def _add_operators() -> None:
    for symbol, name in (_ARITHMETIC | {name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")}).items():
        # Every derivative is written with operators, so they skip what only a call with keywords needs.
        function = autocasts(name)(FUNCTIONS[name].__wrapped__)
        _METHODS[f"__{symbol}__"] = _operator(function)
        if symbol in _ARITHMETIC:
            _METHODS[f"__r{symbol}__"] = _operator(function, reflected=symbol not in ("and", "or", "xor"))
        if symbol in _ARITHMETIC and symbol != "matmul":
            _METHODS[f"__i{symbol}__"] = _operator(_METHODS[f"{name}_"])
    # As in torch, which shows under autocast: `reciprocal` runs in float32, and `div` does not.
    _METHODS["__div__"] = _METHODS["__truediv__"]  # Python 2's name, which old code calls
    _METHODS["__rtruediv__"] = _operator(lambda x, y: x.reciprocal() * y)
    _METHODS["__neg__"] = _pointwise.neg.__wrapped__  # type: ignore[attr-defined]
    _METHODS["__reversed__"] = lambda x: x.flip(0)


_gather()
_add_operators()
for _name, _method in _METHODS.items():
    setattr(Tensor, _name, _method)
