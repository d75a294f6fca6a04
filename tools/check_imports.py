"""Check that imports inside minitensor run one way, and that no package uses what is private to another.

usage: python tools/check_imports.py [repository root]

Every import statement counts, in a function too, except under `if TYPE_CHECKING:`, which never runs.
A module or name that begins with an underscore is private to its package, such as `minitensor.nn`.
"""

import ast
import graphlib
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = "minitensor"
LAYERS = [  # lowest first
    ["_version", "_errors", "_world"],
    ["device", "kernels"],
    ["core"],
    ["ops"],
    ["_common", "npu", "linalg", "version"],
    ["_tensor"],
    ["autograd", "regularizer", "utils", "_files"],
    ["nn", "io", "metric"],
    ["optimizer", "jit", "static", "vision", "incubate"],
    ["amp"],
    ["distributed", "callbacks"],
    ["hapi"],
    ["doctor", "base", "cuda"],
    ["testing", "compat", "__main__"],
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
LINKED_FOLDERS = {"amp": "amp", "devices": "device", "optim": "optimizer"}
PADDLE_STANDIN = ["compat", "standins", "paddle"]  # it gives our private names upstream's private paths
KERNELS_ONLY = {"numba", "llvmlite"}


def modules(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each source file, with the parts of the dotted name it is imported under."""
    for path in sorted((root / PACKAGE).rglob("*.py")):
        parts = list(path.relative_to(root).with_suffix("").parts)
        if parts[1] not in LINKED_FOLDERS.values():
            yield path, parts
    for folder, name in LINKED_FOLDERS.items():
        for path in sorted((root / folder).rglob("*.py")):
            yield path, [PACKAGE, name, *path.relative_to(root / folder).with_suffix("").parts]


def imports(node: ast.AST, package: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The line and absolute dotted name of everything imported under `node`."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield node.lineno, alias.name.split(".")
    elif isinstance(node, ast.ImportFrom):
        base = package[: len(package) - node.level + 1] if node.level else []
        module = node.module.split(".") if node.module else []
        for alias in node.names:
            yield node.lineno, [*base, *module, alias.name]
    else:
        typing_only = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
        for child in node.orelse if typing_only else ast.iter_child_nodes(node):
            yield from imports(child, package)


def objection(source: str, imported: list[str]) -> str | None:
    """Why a module under the top-level name `source` may not import `imported`, if it may not."""
    if imported[0] in KERNELS_ONLY and source != "kernels":
        return f"{imported[0]} may be imported only inside {PACKAGE}.kernels"
    if imported[0] in LINKED_FOLDERS:
        return f"{imported[0]} is installed as {PACKAGE}.{LINKED_FOLDERS[imported[0]]}; import that"
    if imported[0] != PACKAGE or source == "__init__":
        return None
    if len(imported) == 1:  # the whole namespace, which only the top layer stands above
        return None if source in LAYERS[-1] else f"{source} imports all of {PACKAGE}; name a module"
    target = imported[1]
    if target not in RANK:
        return f"{PACKAGE}.{target} is in no layer; import from the module that defines it"
    if RANK[target] > RANK[source]:
        return f"{source} imports {target}, which is on a higher layer"
    return None


def is_private(source: str, used: list[str]) -> bool:
    """Whether a dotted name is private to another package than `source`."""
    hidden = any(part.startswith("_") and not part.startswith("__") for part in used[2:])
    return hidden and used[0] == PACKAGE and used[1] != source


def attributes(tree: ast.AST, package: list[str]) -> Iterator[tuple[int, list[str]]]:
    """The line and absolute dotted name of each use like `module.name`, where the module was imported."""
    bound = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias, (_, imported) in zip(node.names, imports(node, package), strict=True):
                bound[alias.asname or alias.name] = imported
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and (parts := ast.unparse(node).split("."))[0] in bound:
            yield node.lineno, [*bound[parts[0]], *parts[1:]]


def check(root: Path) -> list[str]:
    """Every breach of the rules under `root`, one message each."""
    problems = []
    known = {tuple(part for part in parts if part != "__init__") for _, parts in modules(root)}
    uses: dict[str, set[str]] = {name: set() for name in RANK}
    for path, parts in modules(root):
        source, shown = parts[1], path.relative_to(root).as_posix()
        if source not in RANK and source != "__init__":
            problems.append(f"{shown}: {source} is in no layer; add it to LAYERS in {Path(__file__).name}")
            continue
        tree, package = ast.parse(path.read_bytes(), shown), parts[:-1]
        members = [use for use in attributes(tree, package) if tuple(use[1][:-1]) in known]
        for line, used in (*imports(tree, package), *members):
            if is_private(source, used) and parts[1:4] != PADDLE_STANDIN:
                problems.append(f"{shown}:{line}: {'.'.join(used)} is private to {used[1]}")
        for line, imported in imports(tree, package):
            if reason := objection(source, imported):
                problems.append(f"{shown}:{line}: {reason}")
            elif source in RANK and imported[0] == PACKAGE:
                uses[source].update(set(imported[1:2]) - {source})
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        problems.append(f"import cycle: {' -> '.join(reversed(error.args[1]))}")
    return list(dict.fromkeys(problems))


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    problems = check(root) if (root / PACKAGE).is_dir() else [f"{root} has no {PACKAGE} folder"]
    print("\n".join(problems) or "Imports run one way, and take only what is exported.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
