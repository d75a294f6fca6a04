"""Small names that libraries use, at upstream's paths. Most tell a compiler something, and we have none."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _device, accelerator, compiler
from ._accelerator import Event, Stream
from ._casting import uncast
from ._conversion import destination
from ._dtypes import checked, dtype_of
from ._missing import INTERNALS, lacks
from ._shapes import cat


def unchanged(fn: Any = None, *args: Any, **options: Any) -> Any:
    """A decorator that has no effect, with or without arguments."""
    return fn if callable(fn) else unchanged


def no_effect(*args: Any, **options: Any) -> None:
    """A hint to a compiler."""


def never(*args: Any) -> bool:
    """False: nothing is traced, exported or captured, and no such backend is there."""
    return False


def check(cond: Any, message: Callable[[], str] | None = None) -> None:
    """Raise unless `cond` is true."""
    check_with(RuntimeError, cond, message)


def check_with(error_type: type[Exception], cond: Any, message: Callable[[], str] | None = None) -> None:
    """Raise this kind of error unless `cond`, or every element of it, is true."""
    if not (cond.all() if hasattr(cond, "all") else cond):
        raise error_type(message() if message else "Expected cond to be True, but got False.")


def assert_that(condition: Any, message: str = "Assertion is failed") -> None:
    """`assert`, as a function."""
    check_with(AssertionError, condition, lambda: message)


def parse_to(*args: Any, device: Any = None, dtype: Any = None, **options: Any) -> tuple[Any, ...]:
    """The device, dtype, `non_blocking` and memory format among the arguments of `to`."""
    format, place = destination(*args, device, checked(dtype))
    non_blocking = options.get("non_blocking", any(each is True for each in args))
    return (
        place and _device.public(place),
        format and dtype_of(format),
        non_blocking,
        options.get("memory_format"),
    )


def get_device_module(device: Any = None) -> Any:
    """`torch.cuda`, `torch.npu` or `torch.cpu`, by default that of the profile."""
    device = accelerator.current_accelerator(check_available=True) or "cpu" if device is None else device
    return getattr(sys.modules["torch"], _device.device(device).type)


def grouped_mm(mat_a: Any, mat_b: Any, *, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    """Each group of rows, which end at `offs`, times its own matrix. Rows past the last group give zeros."""
    if (
        (mat_a.ndim, mat_b.ndim) != (2, 3)
        or offs is None
        or bias is not None
        or out_dtype not in (None, mat_a.dtype)
    ):
        raise lacks("grouped_mm but of a matrix and a batch of matrices, with `offs` alone")
    *groups, rest = mat_a.tensor_split(offs.tolist())
    with uncast:
        products = [rows @ matrix for rows, matrix in zip(groups, mat_b, strict=True)]
        return cat([*products, rest.new_zeros(len(rest), mat_b.shape[2])])


def hub_folder() -> str:
    """Where torch keeps what it downloads."""
    cache = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.join(os.path.expanduser(os.environ.get("TORCH_HOME", cache)), "hub")


@dataclass(frozen=True)
class Replicate:
    """A layout of a distributed tensor. Libraries write plans in these terms; we have no such tensors."""


@dataclass(frozen=True)
class Shard:
    dim: int


@dataclass(frozen=True)
class Partial:
    reduce_op: str = "sum"


_PATHS: dict[Any, str] = {
    unchanged: """fx.wrap compiler.allow_in_graph compiler.assume_constant_result _dynamo.allow_in_graph
        _dynamo.assume_constant_result""",
    no_effect: """_dynamo.mark_static_address _dynamo.mark_static _dynamo.mark_dynamic
        _dynamo.maybe_mark_dynamic _dynamo.graph_break _dynamo.reset compiler.reset
        compiler.cudagraph_mark_step_begin _C._log_api_usage_once""",
    never: """compiler.is_exporting onnx.is_in_onnx_export _C._get_tracing_state _C._is_tracing
        cuda.is_current_stream_capturing fx._symbolic_trace.is_fx_tracing mtia.is_available
        profiler.kineto_available autograd.kineto_available autograd._profiler_enabled
        distributed.is_xccl_available distributed.is_ucc_available overrides.has_torch_function
        utils._python_dispatch.is_traceable_wrapper_subclass _subclasses.fake_tensor.is_fake
        overrides.has_torch_function_unary overrides.has_torch_function_variadic""",
    compiler.is_compiling: "compiler.is_dynamo_compiling _dynamo.is_compiling _utils.is_compiling",
    compiler.disable: "_dynamo.disable _disable_dynamo",
    compiler.OptimizedModule: "_dynamo.OptimizedModule",
    check: "_check _check_tensor_all",
    check_with: "_check_with _check_tensor_all_with",
    assert_that: "_assert _assert_async",
    get_device_module: "get_device_module",
    grouped_mm: "_grouped_mm nn.functional.grouped_mm",
    hub_folder: "hub.get_dir",
    Event: "Event",
    Stream: "Stream",
    parse_to: "_C._nn._parse_to",
    **{each: f"distributed.tensor.{each.__name__}" for each in (Replicate, Shard, Partial)},
}
INTERNALS.update({f"torch.{path}": it for it, paths in _PATHS.items() for path in paths.split()})
