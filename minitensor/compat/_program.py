"""Running a script or a module in this process, just as `python` would run it."""

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from ._standins import install_standins


def run_program(
    target: str, arguments: Sequence[str] = (), *, module: bool = False, code: bool = False
) -> None:
    """Run a script, a folder or zip file with a `__main__.py`, a module or source code, with the stand-ins.

    The program becomes `__main__` for good. Whatever it raises, `SystemExit` included, comes out of this
    call. Let that end the process, and the exit status and traceback are those of plain Python.
    """
    install_standins()
    path = os.path.join(os.getcwd(), target)
    archive = not (module or code) and pkgutil.get_importer(path) is not None
    if not sys.flags.safe_path:
        folder = "" if code else os.getcwd() if module else os.path.dirname(os.path.realpath(path))
        sys.path[0] = path if archive else folder
    elif archive:
        sys.path.insert(0, path)
    sys.argv = ["-m" if module else "-c" if code else target, *arguments]
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    try:
        if module or archive:
            # This is what `python -m` calls. The public `run_module` would take `__main__` away again.
            runpy._run_module_as_main(target if module else "__main__", module)  # type: ignore[attr-defined]
        elif code:
            exec(compile(target, "<string>", "exec", dont_inherit=True), vars(main))
        else:
            vars(main).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
            exec(compile(_source(path), path, "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        _start_traceback_at(error, error.__traceback__ and error.__traceback__.tb_next)
        raise


def _source(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        print(
            f"minitensor: can't open file {path!r}: [Errno {error.errno}] {error.strerror}", file=sys.stderr
        )
        raise SystemExit(2) from None


def _start_traceback_at(error: BaseException, start: TracebackType | None) -> None:
    """If `error` ends the process, show it without the frames that it has yet to pass on its way out."""
    show = sys.excepthook

    def hook(kind: type[BaseException], value: BaseException, traceback: TracebackType | None) -> None:
        traceback = start if value is error else traceback
        show(kind, value.with_traceback(traceback), traceback)

    sys.excepthook = hook
