"""The switch that the vendor's models put around each training step. There is no profiler to turn on."""

from typing import Any

from torch._missing import lacks

__all__ = ["Profile"]


class Profile:
    """With a `profile_type` that would turn it on, it is refused. Otherwise, as upstream, it does nothing."""

    enable = False

    def __init__(
        self,
        start_step: int = 10,
        save_path: str = "./npu_profiling",
        profile_type: str | None = None,
        use_npu: bool = True,
        record_shape: bool = True,
        experimental_config: Any = None,
        **kwargs: Any,
    ) -> None:
        if profile_type in ("TORCH", "ASCEND_PROFILER"):
            raise lacks(f"the profiler that Profile(profile_type={profile_type!r}) asks for")

    def start(self) -> None:
        """A step begins."""

    def end(self) -> None:
        """A step ends."""
