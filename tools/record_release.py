"""Record what a release promises to keep, in tests/samples. Run it once, when a version is released.

usage: python tools/record_release.py

It rewrites the lists of public names and of the ops that saved models may name. It also saves sample files
in a folder named for the version, unless that exists: a release's files are never written again.
"""

import ast
import importlib
import inspect
import itertools
import operator
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import minitensor
from minitensor.compat import install_standins
from minitensor.jit._program import known_ops

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = ROOT / "tests" / "samples"
NAMES, STANDIN_NAMES, JIT_OPS = (SAMPLES / f"{stem}.txt" for stem in ("names", "standin_names", "jit_ops"))

STANDINS = ["torch", "torch_npu", "apex", "torchvision", "torchair", "npu_float_status"]
# The classes whose members are recorded, beside those of docs/api.md. A base comes before its subclass.
CLASSES = ["minitensor.nn.Parameter"]
STANDIN_CLASSES = [
    "torch.Tensor",
    "torch.nn.Parameter",
    "torch.nn.Module",
    "torch.optim.Optimizer",
    "torch.amp.GradScaler",
    "torch_npu.npu.amp.GradScaler",
]
HELPERS = {
    "Accelerator",
    "Npu",
    "T",
    "getattr_of",
    "of_type",
}  # in a stand-in's namespace, but not upstream's
PROTOCOLS = {*dir(operator), *dir(float), "__len__", "__iter__", "__array__", "__dlpack__"} - {*dir(object)}
HEADER = "# Written by tools/record_release.py at version {}. `...` is a default that is not a plain value.\n"


def jit_ops() -> set[str]:
    """A line for each op that a saved model may name: its id, its inputs, a bar and its attributes."""
    return {" ".join([key, *op.inputs, "|", *op.attributes]) for key, op in known_ops().items()}


def parameters(owner: ModuleType | type, name: str) -> list[inspect.Parameter] | None:
    """What a caller passes to a member, which for a method is all but `self`. None if there is no telling."""
    try:
        found = list(inspect.signature(getattr(owner, name)).parameters.values())
    except (TypeError, ValueError):
        return None
    if isinstance(owner, type) and found and found[0].kind is not found[0].VAR_POSITIONAL:
        is_bound = isinstance(inspect.getattr_static(owner, name), staticmethod | classmethod)
        return found if is_bound else found[1:]
    return found


def plain(default: Any) -> Any:
    """A default that can be written down and read back, or else `...`."""
    try:
        return (
            default
            if default is inspect.Parameter.empty or ast.literal_eval(repr(default)) == default
            else ...
        )
    except (SyntaxError, ValueError):
        return ...


def entry(owner: ModuleType | type, name: str) -> str:
    found = None if name.startswith("__") else parameters(owner, name)
    if found is None:
        return name
    bare = [each.replace(annotation=each.empty, default=plain(each.default)) for each in found]
    return name + str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def members(cls: type) -> list[str]:
    """Those that work, operators included."""
    public = (name for name in dir(cls) if not name.startswith("_") or name in PROTOCOLS)
    return [name for name in public if hasattr(cls, name)]


def exports(module: ModuleType) -> list[str]:
    """A namespace's `__all__`. A stand-in without one exports all but what it imports for its own use."""

    def is_exported(name: str, value: Any) -> bool:
        if isinstance(value, ModuleType):
            return value.__name__.rpartition(".")[0] == module.__name__
        home = getattr(value, "__module__", None)
        if hasattr(module, "__path__"):  # a package gathers names from the engine and from its modules
            is_ours = home is None or home.partition(".")[0] in ("minitensor", *STANDINS)
            return is_ours
        return home == module.__name__ or (home is None and name.islower())

    if "__all__" in vars(module):
        return module.__all__
    names = (name for name in vars(module) if name[0] != "_" and name not in HELPERS)
    return [name for name in names if is_exported(name, vars(module)[name])]


def standin_modules(name: str) -> Iterator[str]:
    """One at a time, since importing a module makes it an attribute of its package."""
    yield name
    for inner in pkgutil.iter_modules(vars(importlib.import_module(name)).get("__path__", [])):
        if inner.name[0] != "_" and inner.name != "transfer_to_npu":  # importing that one patches torch
            yield from standin_modules(f"{name}.{inner.name}")


def resolve(path: str) -> Any:
    """The namespace or class of a dotted name."""
    try:
        return importlib.import_module(path)
    except ImportError:
        parent, _, name = path.rpartition(".")
        return getattr(resolve(parent), name)


def write_names(file: Path, paths: Iterable[str]) -> None:
    text, seen = HEADER.format(minitensor.__version__), {}
    for path in paths:
        owner = resolve(path)
        if isinstance(owner, type):
            seen[owner] = {entry(owner, name) for name in members(owner)}
            entries = seen[owner].difference(*(seen.get(base, ()) for base in owner.__mro__[1:]))
        else:
            entries = {entry(owner, name) for name in exports(owner)}
        if entries:
            text += f"\n[{path}]\n" + "".join(f"{each}\n" for each in sorted(entries))
    file.write_text(text, encoding="utf-8", newline="\n")


def main() -> None:
    sys.path.append(str(ROOT / "tests"))
    folder = SAMPLES / minitensor.__version__
    is_new = not folder.exists()
    folder.mkdir(exist_ok=True)

    listed = re.findall(r"^## (\S+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)
    write_names(NAMES, [*listed, "minitensor.compat", *CLASSES])
    JIT_OPS.write_text("".join(f"{line}\n" for line in sorted(jit_ops())), encoding="utf-8", newline="\n")
    if is_new:
        importlib.import_module("sample_runs").write_samples(folder)

    install_standins()
    write_names(STANDIN_NAMES, itertools.chain(*map(standin_modules, STANDINS), STANDIN_CLASSES))
    if is_new:
        importlib.import_module("sample_torch_runs").write_samples(folder)


if __name__ == "__main__":
    main()
