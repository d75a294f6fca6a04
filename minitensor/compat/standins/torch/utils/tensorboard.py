"""Logs for TensorBoard, which the package tensorboardX writes."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from minitensor._errors import warn

from .._tensor import Tensor
from ..amp._policy import map_tensors

try:
    import tensorboardX
except ImportError as error:  # scripts that can do without it catch this
    raise ImportError(f"torch.utils.tensorboard needs `pip install tensorboardX` here: {error}") from error

__all__ = ["FileWriter", "SummaryWriter"]

FileWriter = tensorboardX.FileWriter


def _to_numpy(x: Tensor) -> Any:
    x = x.detach().cpu()
    return (x.float() if x._format.is_narrow else x).numpy()


class SummaryWriter(tensorboardX.SummaryWriter):
    """torch's arguments, for the class that torch's own was made from. It writes no graphs."""

    def __init__(
        self,
        log_dir: str | Path | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        super().__init__(
            log_dir and str(log_dir), comment, purge_step, max_queue, flush_secs, filename_suffix
        )
        self.log_dir = log_dir or self.logdir

    def get_logdir(self) -> Any:
        """The folder of the logs."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log a number, as a float32. `new_style` and `double_precision` have no effect."""
        super().add_scalar(tag, scalar_value, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Log a run's settings with its results. `hparam_domain_discrete` has no effect."""
        settings = {name: np.asarray(it).item() for name, it in hparam_dict.items() if it is not None}
        super().add_hparams(settings, metric_dict, run_name, global_step)

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """Only a warning, since models are not traced."""
        warn("SummaryWriter.add_graph writes nothing here, since models are not traced")


def _taking_tensors(method: Any) -> Any:
    """tensorboardX knows a tensor by its class's name, which a subclass lacks, and cannot read bfloat16."""

    def call(self: SummaryWriter, *args: Any, **kwargs: Any) -> Any:
        return method(self, *map_tensors(_to_numpy, args), **map_tensors(_to_numpy, kwargs))

    return functools.wraps(method)(call)


for _name in vars(tensorboardX.SummaryWriter):
    if _name.startswith("add_"):
        setattr(SummaryWriter, _name, _taking_tensors(getattr(SummaryWriter, _name)))
