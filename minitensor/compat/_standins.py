"""Putting the stand-in packages in front of the real ones."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from minitensor import _world
from minitensor.device import resolve

FOLDER = Path(__file__).parent / "standins"
NAMES = ("apex", "paddle", "torch", "torch_npu", "torchair", "torchvision")


def install_standins() -> None:
    """From now on, serve `paddle`, `torch`, `torch_npu`, `apex`, `torchvision` and `torchair` ourselves.

    It holds for this process and for those that it starts, and for `importlib.metadata` too, which finds
    the `.dist-info` folders beside the stand-ins. Calling it again does nothing.
    Under an MPI launcher, it also sets the environment variables that torchrun and Paddle's would.
    """
    root = FOLDER.parents[2]
    for name in NAMES:
        origin = getattr(sys.modules.get(name), "__file__", None)
        if origin and not Path(origin).is_relative_to(root / "minitensor"):
            raise RuntimeError(
                f"install_standins: the real {name} is already imported, from {origin}; "
                "install the stand-ins before anything imports it"
            )
    folders = [str(FOLDER)]
    # diffusers calls the NPU's operators wherever torch_npu has metadata, so a GPU's machine must have none.
    if resolve(os.environ.get("MINITENSOR_DEVICE") or "npu").profile.kind == "npu":
        folders.append(str(FOLDER.with_name("npu_metadata")))
    if str(root) not in sys.path[1:]:  # a checkout that is not installed, which children must find too
        folders.append(str(root))
    inherited = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(folders + inherited))
    commands = [str(FOLDER.with_name("bin")), *os.get_exec_path()]  # it holds torchrun
    os.environ.update(PATH=os.pathsep.join(dict.fromkeys(commands)), MINITENSOR_PYTHON=sys.executable)
    first = 0 if sys.flags.safe_path else 1  # as with PYTHONPATH, the program's own folder stays in front
    sys.path[first:first] = [folder for folder in folders if folder not in sys.path[first:]]
    if _world.has_launcher():  # without one, RANK would tell a script that it is to run distributed
        os.environ.update(_world.variables())


def projects_own(name: str) -> ModuleSpec | None:
    """The package of this name that a project has on `sys.path`, behind ours, but not an installed one."""
    for entry in sys.path:
        folder = Path(entry).resolve()
        if not (folder / name / "__init__.py").exists():
            continue
        if folder.suffix != ".egg" and not any(folder.glob(f"{name}-*-info")):  # ours has a dist-info too
            return PathFinder.find_spec(name, [entry])
    return None
