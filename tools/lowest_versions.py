"""Print a pin, such as numpy==2.3, for each lower bound of the dependencies and extras in pyproject.toml.

usage: pip install $(python tools/lowest_versions.py)
"""

import itertools
import re
import tomllib
from pathlib import Path


def pins(pyproject: str) -> list[str]:
    """An extra may take any version of a package, but a dependency must name its lowest."""
    project, found = tomllib.loads(pyproject)["project"], set()
    for requirement in itertools.chain(project["dependencies"], *project["optional-dependencies"].values()):
        if bound := re.match(r"([\w.-]+)[^;]*>=\s*([\w.]+)", requirement):
            found.add(f"{bound[1]}=={bound[2]}")
        elif requirement in project["dependencies"]:
            raise ValueError(f"pyproject.toml: give {requirement!r} a lower bound, with >=")
    return sorted(found)


if __name__ == "__main__":
    print(*pins((Path(__file__).resolve().parents[1] / "pyproject.toml").read_text("utf-8")))
