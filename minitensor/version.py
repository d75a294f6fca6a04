"""The release of Paddle that minitensor follows (`paddle.version`). Trainers branch on it."""

from .device import get_cudnn_version, is_compiled_with_cuda

__all__ = ["commit", "cuda", "cudnn", "full_version", "major", "minor", "patch", "rc", "show"]

full_version, rc = "3.3.1", "0"
major, minor, patch = full_version.split(".")
commit = "minitensor"


def cuda() -> str:
    """A nominal version while the current device is a GPU, and otherwise "False"."""
    return "12.6" if is_compiled_with_cuda() else "False"


def cudnn() -> str:
    """A nominal version while the current device is a GPU, and otherwise "False"."""
    number = get_cudnn_version()
    return "False" if number is None else f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def show() -> None:
    """Print the versions."""
    print(f"full_version: {full_version}\ncommit: {commit}\ncuda: {cuda()}\ncudnn: {cudnn()}")
