"""Compiled kernels on disk. Whatever is in the folder, the worst that can happen is a recompile.

numba's own cache keeps an index beside numbered data files, and trusts both. A write that is cut short, or
two at once, can then leave the index pointing at another dtype's code. Here each version of a kernel has one
file, which is used only if its checksum, taken over what it is for and what it holds, is right.
"""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_TOOLS = sys.version, np.__version__, numba.__version__, llvmlite.__version__
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class CheckedCache(FunctionCache):
    """It leaves the choice of folder to numba, and raises RuntimeError if none can be written to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._name, self._qualified_name = function.__name__, f"{function.__module__}.{function.__qualname__}"

    def _file(self, signature: Any, codegen: Any) -> tuple[Path, bytes]:
        """Where one version is kept, and all that its code depends on."""
        options = numba.config.BOUNDSCHECK, numba.config.OPT, numba.config.DEBUGINFO_DEFAULT
        key = repr((self._qualified_name, signature, codegen.magic_tuple(), options, _TOOLS)).encode()
        folder, named = Path(self.cache_path), numba.config.CACHE_DIR
        if named and folder.parent == Path(named):  # its name hangs on where this package is installed
            folder = folder.with_name("minitensor")
        return Path(folder, f"{self._name}-{hashlib.sha256(key).hexdigest()[:32]}.nbc"), key

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path, key = self._file(signature, context.codegen())
        with contextlib.suppress(OSError):
            content = path.read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(key + code).digest():
                return self._impl.rebuild(context, pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._impl.check_cachable(compiled):
            path, key = self._file(signature, compiled.codegen)
            code = dumps(self._impl.reduce(compiled))
            with contextlib.suppress(OSError):  # what is left of the file will fail its checksum
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(hashlib.sha256(key + code).digest() + code)
