"""Paddle's `DistributedStrategy`. Its fields and defaults are data, in `strategy.json`."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from minitensor import _world

_SPLIT_MODELS = "pipeline", "sharding", "tensor_parallel", "heter_ccl_mode", "is_fl_ps_mode"
_STATIC_GRAPHS = {  # each with what a dynamic graph has in its place
    **dict.fromkeys(["adaptive_localsgd", "asp", "auto", "auto_search", "dgc", "elastic"], ""),
    **dict.fromkeys(["fp16_allreduce", "lars", "localsgd", "qat", "semi_auto"], ""),
    "gradient_merge": "DataParallel.no_sync",
    "lamb": "paddle.optimizer.Lamb",
    "recompute": "fleet.utils.recompute",
    "sync_batch_norm": "nn.SyncBatchNorm",
}


class DistributedStrategy:
    """The settings for `fleet.init`, which refuses those that data parallelism cannot honour.

    As in Paddle, assigning a dict to a field such as `hybrid_configs` changes only the keys in it, and
    reading one gives a copy.
    """

    def __init__(self) -> None:
        fields = json.loads(Path(__file__).with_name("strategy.json").read_text())
        for key, value in fields["hybrid_configs"].items():
            if isinstance(value, dict):
                fields["hybrid_configs"][key] = SimpleNamespace(**value)
        vars(self)["_fields"] = fields

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"'DistributedStrategy' object has no attribute {name!r}")
        return dict(value) if isinstance(value := self._fields[name], dict) else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._fields:
            raise TypeError(f"{name} is not a attribute of DistributedStrategy")
        if not isinstance(old := self._fields[name], dict):
            self._fields[name] = value
            return
        if not isinstance(value, Mapping):
            raise TypeError(f"DistributedStrategy: {name} must be a dict, got {value!r}")
        for key, item in value.items():
            if (name, key) == ("hybrid_configs", "order"):
                self.hybrid_parallel_order = item
            elif key not in old:
                raise AssertionError(f"key:{key} not in {name}, whose keys are {', '.join(old)}")
            elif isinstance(old[key], SimpleNamespace):
                old[key].__dict__.update(item if isinstance(item, Mapping) else vars(item))
            else:
                old[key] = item

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        defaults = DistributedStrategy()._fields
        changed = (f"{name}={value}" for name, value in self._fields.items() if value != defaults[name])
        return f"DistributedStrategy({', '.join(changed)})"


def check_strategy(where: str, strategy: DistributedStrategy) -> None:
    """Raise unless this asks for plain data parallelism over all the ranks."""
    if not isinstance(strategy, DistributedStrategy):
        raise TypeError(f"{where}: strategy must be a DistributedStrategy, got {type(strategy).__name__}")
    degrees = {key: value for key, value in strategy.hybrid_configs.items() if key.endswith("_degree")}
    data = degrees.pop("dp_degree")
    split = [f"{key}={value}" for key, value in degrees.items() if value > 1]
    if split := split + [f"{name}=True" for name in _SPLIT_MODELS if getattr(strategy, name)]:
        raise NotImplementedError(
            f"{where}: minitensor runs only data parallelism, in which each rank holds the whole model and "
            f"its optimizer. Remove {', '.join(split)} from the strategy."
        )
    for name, instead in _STATIC_GRAPHS.items():
        if getattr(strategy, name):
            raise NotImplementedError(
                f"{where}: strategy.{name} works only on static graphs, which minitensor does not have. "
                f"Leave it False{instead and f', and use {instead}'}."
            )
    if (scaling := strategy.gradient_scale_configs["scale_strategy"]) != "avg":
        raise NotImplementedError(f"{where}: gradients are averaged, so scale_strategy cannot be {scaling!r}")
    if data >= 0 and max(data, 1) != _world.size():
        raise ValueError(f"{where}: dp_degree is {data}, but the job has {_world.size()} ranks; use -1")
