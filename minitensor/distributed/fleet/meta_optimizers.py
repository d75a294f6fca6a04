"""What `fleet.distributed_optimizer` returns on several ranks."""

from typing import Any

from ._proxy import Proxy

__all__ = ["HybridParallelOptimizer"]


class HybridParallelOptimizer(Proxy):
    """Passes everything on to the optimizer, `_inner_opt`: the model has already averaged the gradients."""

    _inner = "_inner_opt"

    def __init__(self, optimizer: Any, hcg: Any, strategy: Any) -> None:
        super().__init__(optimizer, _hcg=hcg, _strategy=strategy)
