"""What the vendor's operators share. They run only on an NPU, and autocast leaves their inputs alone."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._calls import function
from torch._missing import getattr_of

from minitensor._errors import UpstreamWarning, warn
from minitensor.core.formats import Format, bfloat16, float16, float32

from ._chips import is_first_generation

F = TypeVar("F", bound=Callable[..., Any])

FLOATS = float16, bfloat16, float32

npu = ModuleType("torch.ops.npu")
vars(npu)["__getattr__"] = getattr_of("torch_npu")


def undocumented(op: str, problem: str) -> None:
    """Warn of a call that has a sound result here, but on which a real chip may fail or go wrong."""
    warn(f"{op}: {problem}. It works here, but may not on a real NPU.", UpstreamWarning)


def check_dtype(op: str, argument: str, x: Tensor | None, *formats: Format) -> None:
    if x is not None and x._format not in formats:
        names = " or ".join(each.name for each in formats)
        raise RuntimeError(f"{op}: {argument} must be {names}, got {x._format}; convert with to()")


def _check_devices(op: str, tensors: list[Tensor]) -> None:
    if not any(x.is_npu for x in tensors):
        raise NotImplementedError(
            f"Could not run 'npu::{op}' with arguments from the '{tensors[0].device.type.upper()}' backend; "
            "move them with .npu()"
        )
    if others := [x.device for x in tensors if x._device is not tensors[0]._device]:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found at least two devices, "
            f"{tensors[0].device} and {others[0]}! (when checking the arguments of {op})"
        )


def _in_its_old_place(old: str, public: Callable[..., Any]) -> Callable[..., Any]:
    """Ported models still call `torch.npu_linear` and the like, which early releases of torch_npu offered."""

    @functools.wraps(public)
    def call(*args: Any, **kwargs: Any) -> Any:
        name = public.__name__
        warn(f"{old}.{name} works here, but torch_npu 2 refuses it; use torch_npu.{name}", UpstreamWarning)
        return public(*args, **kwargs)

    return call


def operator(*formats: Format, on_910a: bool = True, was_method: bool = False) -> Callable[[F], F]:
    """Make an operator public. `formats`, if given, are those that its first input is documented to take."""

    def decorate(body: F) -> F:
        name, signature = body.__name__, inspect.signature(body)
        allowed = {p.name: p.annotation for p in signature.parameters.values()}
        allowed = {key: kind for key, kind in allowed.items() if kind in (Tensor, Tensor | None)}

        @functools.wraps(body)
        def checked(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            for key, kind in allowed.items():
                if not isinstance(given.get(key), kind):
                    raise TypeError(
                        f"{name}(): argument {key!r} must be Tensor, not {type(given[key]).__name__}"
                    )
            tensors = [given[key] for key in allowed if given.get(key) is not None]
            _check_devices(name, tensors)
            if not on_910a and is_first_generation(profile := tensors[0]._device.profile):
                raise RuntimeError(f"{name} is not supported on {profile.name}; it needs an ascend910b")
            if formats and tensors[0]._format is bfloat16 and bfloat16 not in formats:
                undocumented(name, "the vendor does not list bfloat16 for it")
            elif formats:
                check_dtype(name, "the input", tensors[0], *formats)
            return body(*args, **kwargs)

        public = vars(npu)[name] = function(checked)
        vars(torch)[name] = _in_its_old_place("torch", public)
        if was_method:
            setattr(Tensor, name, _in_its_old_place("Tensor", public))
        return public  # type: ignore[return-value]

    return decorate
