"""Record every name of an installed package, so that the runner can offer a placeholder for those we lack.

usage: python tools/record_names.py paddle

It needs the real package, and writes minitensor/compat/upstream/<package>.txt.xz. Each line there is a
module, then its names. After a name may come `/` for a module, `!` for an exception, `?` for a constant, and
`=` with other paths to the same object, or with a constant's value if that is a flag, a number or a word.
No code, signatures or documentation are recorded.
"""

import contextlib
import importlib
import io
import lzma
import pkgutil
import re
import sys
import warnings
from collections import defaultdict
from pathlib import Path
from types import ModuleType
from typing import Any

FOLDER = Path(__file__).resolve().parents[1] / "minitensor" / "compat" / "upstream"
# Programs and generated code, which no script imports. Some would start running.
SKIPPED = {"__main__", "tests", "test", "_internal", "include", "libs", "examples", "_vendor", "_inductor"}
PLAIN = (type(None), bool, int, float, str, bytes, tuple, frozenset)  # equal ones may be one object by chance


def import_all(package: ModuleType) -> None:
    for found in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
        if found.name.rpartition(".")[2] not in SKIPPED:
            with contextlib.suppress(Exception, SystemExit), contextlib.redirect_stdout(io.StringIO()):
                import_all(importlib.import_module(found.name))


def members(root: str, module: ModuleType) -> dict[str, Any]:
    """Its names, but for the modules, functions and classes that it took from other packages."""

    def is_ours(value: Any) -> bool:
        if isinstance(value, ModuleType):
            return value.__name__.partition(".")[0] == root
        home = (
            (value if callable(value) else type(value)).__module__ if hasattr(value, "__module__") else None
        )
        return not isinstance(home, str) or root in home or home == "builtins" or not callable(value)

    return {
        name: value
        for name, value in vars(module).items()
        if name[:2] != "__" and name.isidentifier() and is_ours(value)
    }


def record(root: str) -> str:
    import_all(importlib.import_module(root))
    modules = {
        name: members(root, module)
        for name, module in sorted(sys.modules.items())
        if name.partition(".")[0] == root
        and isinstance(module, ModuleType)
        and SKIPPED.isdisjoint(name.split(".")[2:])
    }
    paths: defaultdict[int, list[tuple[Any, ...]]] = defaultdict(list)
    for module, names in modules.items():
        listed = vars(sys.modules[module]).get("__all__", ())
        for name, value in names.items():
            path = f"{module}.{name}"
            paths[id(value)].append(("._" in path, name not in listed, path.count("."), path))

    def entry(module: str, name: str, value: Any) -> str:
        if isinstance(value, ModuleType):
            known = value.__name__ if value.__name__ in modules else f"{module}.{name}"
            return f"{name}/" + f"={known}" * (known != f"{module}.{name}")
        if isinstance(value, PLAIN):
            simple = type(value) in PLAIN and re.fullmatch(
                r"None|True|False|[\d.e-]+|'[\w.:+-]{0,32}'", repr(value)
            )
            return f"{name}?" + f"={value!r}" * bool(simple)
        best = [each[-1] for each in sorted(paths[id(value)])[:3]]
        parent = module.rpartition(".")[0]
        if getattr(value, "__module__", "") == module and callable(modules.get(parent, {}).get(name)):
            best.append(f"{parent}.{name}")  # a faster form of it, which the package offers in its place
        defined = f"{getattr(value, '__module__', '')}.{name}" if callable(value) else ""
        homes = dict.fromkeys(best + [defined] * any(each[-1] == defined for each in paths[id(value)]))
        mark = "!" * (isinstance(value, type) and issubclass(value, BaseException))
        return name + mark + ("" if list(homes) == [f"{module}.{name}"] else f"={','.join(homes)}")

    return "\n".join(
        " ".join([module, *(entry(module, *pair) for pair in sorted(names.items()))])
        for module, names in modules.items()
    )


if __name__ == "__main__":
    [package] = sys.argv[1:]
    warnings.simplefilter("ignore")
    (FOLDER / f"{package}.txt.xz").write_bytes(lzma.compress(record(package).encode(), preset=9))
