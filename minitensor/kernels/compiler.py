"""How kernels are compiled, and what the target CPU can do."""

import contextlib
import gc
import hashlib
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from .cache import CheckedCache

# numba's target rather than the host's, so that NUMBA_CPU_NAME=generic is obeyed.
TRIPLE, _, _features = cpu_target.target_context.codegen().magic_tuple()
FEATURES = frozenset(feature[1:] for feature in _features.split(",") if feature.startswith("+"))

inner = register_jitable(
    _nrt=False, error_model="numpy"
)  # for a kernel's helpers: they allocate nothing, so count no references


inlined = register_jitable(_nrt=False, error_model="numpy", forceinline=True)  # a call would not vectorize

_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes so many objects that looking among them for cycles takes a tenth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def kernel(function: Callable[..., Any], calls: Callable[..., Any] | None = None) -> Any:
    """Compile on first call, and keep the code on disk if there is somewhere to write.

    There is no fastmath: the compiler may neither reorder sums nor fuse a multiply with an add,
    so the bits do not depend on the vector width. `calls` is a function from outside this folder that
    the kernel has compiled into it.
    """
    # The name stands for all the source that goes into it, so the cache never offers stale code.
    outside = (
        b"" if calls is None else calls.__qualname__.encode() + Path(inspect.getfile(calls)).read_bytes()
    )
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(_SOURCES + outside).hexdigest()[:16]}"
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled.compile = _collector_paused()(compiled.compile)
    with contextlib.suppress(RuntimeError, OSError):  # there is nowhere to write
        compiled._cache = CheckedCache(function)
    return compiled
