"""Write docs/api.md, the list of every public name, from the code.

usage: python tools/api_page.py
"""

import inspect
import textwrap
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import minitensor
import minitensor.testing
from minitensor._common.missing import namespaces

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
NAMESPACES = list(dict.fromkeys([*namespaces(minitensor), *namespaces(minitensor.testing)]))
CLASSES = {  # those whose members are listed
    "minitensor.Tensor": minitensor.Tensor,
    "minitensor.nn.Layer": minitensor.nn.Layer,
    "minitensor.optimizer.Optimizer": minitensor.optimizer.Optimizer,
    "minitensor.amp.GradScaler": minitensor.amp.GradScaler,
}

INTRODUCTION = """\
# API

Every public name of `minitensor`. After `import minitensor as paddle`, `minitensor.nn.Linear` is
`paddle.nn.Linear`, and `help(paddle.nn.Linear)` describes it. Signatures follow Paddle 3.3.1.

`python tools/api_page.py` writes this page from the code.
"""


def members(cls: type) -> list[str]:
    """The public methods and properties that minitensor gives a class."""
    ours = [vars(base) for base in cls.__mro__ if base.__module__.startswith("minitensor")]
    return sorted({name for each in ours for name in each if not name.startswith("_") and hasattr(cls, name)})


def kind(owner: ModuleType | type, name: str) -> str:
    value = getattr(owner, name)
    if isinstance(owner, type):
        return "Methods" if callable(value) else "Properties"
    if isinstance(value, ModuleType):
        return "Namespaces"
    return "Classes" if isinstance(value, type) else "Functions" if callable(value) else "Constants"


def section(title: str, owner: ModuleType | type, names: Iterable[str]) -> str:
    groups: dict[str, list[str]] = {}
    for name in sorted(names, key=lambda name: (name.lower(), name)):
        groups.setdefault(kind(owner, name), []).append(f"`{name}`")
    summary = " ".join((inspect.getdoc(owner) or "").partition("\n\n")[0].split())
    items = (f"- **{label}:** {', '.join(listed)}" for label, listed in sorted(groups.items()))
    lines = "\n".join(textwrap.fill(item, 120, subsequent_indent="  ") for item in items)
    return f"## {title}\n\n{textwrap.fill(summary, 120)}\n\n{lines}\n"


def render() -> str:
    sections = {module.__name__: (module, module.__all__) for module in NAMESPACES}
    sections |= {title: (cls, members(cls)) for title, cls in CLASSES.items()}
    return "\n".join([INTRODUCTION, *(section(title, *sections[title]) for title in sorted(sections))])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
