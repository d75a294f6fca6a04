"""Record every name of a package, so that the runner can offer a placeholder for those we lack.

usage: python tools/record_names.py paddle
       python tools/record_names.py torch_npu SOURCE/torch_npu op_plugin_functions.yaml

It imports the real package. One that needs an NPU is read from the folder of its source instead, with the
vendor's list of operators. It writes minitensor/compat/upstream/<package>.txt.xz. Each line there is a
module, then its names. After a name may come `/` for a module, `!` for an exception, `?` for a constant, and
`=` with other paths to the same object, or with a constant's value if that is a flag, a number or a word.
No code, signatures or documentation are recorded.
"""

import ast
import contextlib
import importlib
import importlib.util
import io
import lzma
import pkgutil
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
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


def statements(node: ast.AST) -> Iterator[ast.AST]:
    """Those that run when a module is imported."""
    for child in ast.iter_child_nodes(node):
        yield child
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from statements(child)


def read_source(folder: Path, operators: Path | None = None) -> dict[str, ModuleType]:
    """A package's modules as its source shows them, with an empty class for each thing that it defines."""
    modules: dict[str, ModuleType] = {}
    imports = []

    def define(module: str, name: str) -> None:
        bases = (Exception,) if name.endswith(("Error", "Exception", "Warning")) else ()
        setattr(modules[module], name, type(name, bases, {"__module__": module}))

    for file in sorted(folder.rglob("*.py"), key=lambda file: (len(file.parts), file.stem != "__init__")):
        parts = file.relative_to(folder.parent).with_suffix("").parts
        name, package = ".".join(parts).removesuffix(".__init__"), ".".join(parts[:-1])
        parent, _, child = name.rpartition(".")
        if not SKIPPED.isdisjoint(parts) or (parent and parent not in modules):
            continue
        module = modules[name] = ModuleType(name)
        if parent:
            vars(modules[parent]).setdefault(child, module)
        for node in statements(ast.parse(file.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                define(name, node.name)
            elif isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                imports += [(module, source, each) for each in node.names]
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    if isinstance(target, ast.Name):
                        try:
                            setattr(module, target.id, ast.literal_eval(node.value))
                        except ValueError:
                            define(name, target.id)
    for module, source, alias in imports * 4:  # a name may be handed on through several modules
        names = vars(modules[source]) if source in modules else {}
        if alias.name == "*":
            listed = names["__all__"] if isinstance(names.get("__all__"), list) else [*names]
            vars(module).update({key: names[key] for key in listed if key in names and key[0] != "_"})
        elif alias.name in names:
            setattr(module, alias.asname or alias.name, names[alias.name])
    custom = operators.read_text().partition("\ncustom:")[2].partition("\nsymint:")[0] if operators else ""
    for name in re.findall(r"- func: (\w+)", custom):
        define(folder.name, name)
    return modules


def standard_path(name: str, value: Any) -> str | None:
    """Where the standard library has a function or class under this name, if it does."""
    home = getattr(value, "__module__", None) if callable(value) else None
    is_standard = isinstance(home, str) and home.partition(".")[0] in sys.stdlib_module_names
    return f"{home}.{name}" if is_standard and getattr(sys.modules.get(home), name, None) is value else None


def members(root: str, module: ModuleType) -> dict[str, Any]:
    """Its names, but for the modules, functions and classes that it took from other installed packages."""

    def is_ours(value: Any) -> bool:
        if isinstance(value, ModuleType):
            return value.__name__.partition(".")[0] == root
        home = (
            (value if callable(value) else type(value)).__module__ if hasattr(value, "__module__") else None
        )
        return not isinstance(home, str) or root in home or home == "builtins" or not callable(value)

    inner = vars(module).get("m")  # torch wraps some modules, to give them properties
    wrapped = vars(inner) if isinstance(inner, ModuleType) else {}
    return {
        name: value
        for name, value in (wrapped | vars(module)).items()
        if name[:2] != "__" and name.isidentifier() and (is_ours(value) or standard_path(name, value))
    }


def record(root: str, loaded: Mapping[str, Any]) -> str:
    modules = {
        name: members(root, module)
        for name, module in sorted(loaded.items())
        if name.partition(".")[0] == root
        and isinstance(module, ModuleType)
        and SKIPPED.isdisjoint(name.split(".")[2:])
    }
    paths: defaultdict[int, list[tuple[Any, ...]]] = defaultdict(list)
    for module, names in modules.items():
        listed = vars(loaded[module]).get("__all__")
        listed = listed if isinstance(listed, list | tuple) else ()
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
        if path := standard_path(name, value):
            return f"{name}={path}"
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
    package, *source = sys.argv[1:]
    warnings.simplefilter("ignore")
    if not source:
        import_all(importlib.import_module(package))
    text = record(package, read_source(*map(Path, source)) if source else sys.modules)
    (FOLDER / f"{package}.txt.xz").write_bytes(lzma.compress(text.encode(), preset=9))
