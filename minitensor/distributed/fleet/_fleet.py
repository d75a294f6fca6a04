"""Paddle's fleet in its collective use: another way to call `init_parallel_env` and `DataParallel`."""

import contextlib
import copy
import os
from collections.abc import Iterator
from typing import Any

from minitensor import _world
from minitensor._common.distributed import collectives
from minitensor._errors import UpstreamWarning, warn
from minitensor.amp import decorate
from minitensor.nn import Layer

from .._data_parallel import DataParallel
from ._strategy import DistributedStrategy, check_strategy
from ._topology import HybridCommunicateGroup
from .meta_optimizers import HybridParallelOptimizer
from .meta_parallel import RNGStatesTracker, get_rng_state_tracker


class PaddleCloudRoleMaker:
    """Says that the launcher decides the ranks, which it always does here. `kwargs` have no effect."""

    def __init__(self, is_collective: bool = False, **kwargs: Any) -> None:
        self._is_collective = is_collective


class Fleet:
    """The class of `fleet.fleet`. As in Paddle, it has no `_hcg` before `init`: trainers test for that."""

    def init(
        self,
        role_maker: PaddleCloudRoleMaker | None = None,
        is_collective: bool = False,
        strategy: DistributedStrategy | None = None,
        log_level: int | str = "INFO",
    ) -> "Fleet":
        """Connect to the other ranks, if there are any. `log_level` has no effect."""
        if role_maker is not None and not isinstance(role_maker, PaddleCloudRoleMaker):
            raise ValueError(f"fleet.init: role_maker must be a PaddleCloudRoleMaker, got {role_maker!r}")
        collective = is_collective if role_maker is None else role_maker._is_collective
        if not collective and "PADDLE_PSERVERS_IP_PORT_LIST" in os.environ:
            raise NotImplementedError("fleet.init: there are no parameter servers; pass is_collective=True")
        if (claimed := os.environ.get("PADDLE_TRAINERS_NUM", str(_world.size()))) != str(_world.size()):
            raise RuntimeError(
                f"fleet.init: PADDLE_TRAINERS_NUM is {claimed}, but MPI started {_world.size()}. "
                "Start the ranks with `minitensor run -m paddle.distributed.launch`."
            )
        self._adopt("fleet.init", DistributedStrategy() if strategy is None else strategy)
        _world.join()
        self._hcg = HybridCommunicateGroup()
        return self

    def _adopt(self, where: str, strategy: DistributedStrategy) -> None:
        check_strategy(where, strategy)
        self._user_defined_strategy = copy.deepcopy(strategy)

    def get_hybrid_communicate_group(self) -> HybridCommunicateGroup:
        """This rank's place among the others."""
        if not hasattr(self, "_hcg"):
            raise AttributeError("'Fleet' object has no attribute '_hcg'; call fleet.init first")
        return self._hcg

    def worker_index(self) -> int:
        """The number of this process, from 0."""
        return self.get_hybrid_communicate_group().global_rank

    def worker_num(self) -> int:
        """How many processes there are."""
        return self.get_hybrid_communicate_group().nranks

    def is_first_worker(self) -> bool:
        """Whether this is rank 0."""
        return self.worker_index() == 0

    def is_worker(self) -> bool:
        """True: there are no parameter servers."""
        return self.worker_num() > 0

    def is_server(self) -> bool:
        """False."""
        return not self.is_worker()

    def node_num(self) -> int:
        """How many hosts there are."""
        return -(-self.worker_num() // _world.local_size())

    def local_rank(self) -> str | None:
        """The number of this process on its host. As in Paddle it is text, or None with no launcher."""
        return str(_world.local_rank()) if self.is_worker() and _world.has_launcher() else None

    def worker_endpoints(self, to_string: bool = False) -> list[str] | str:
        """A label for each rank, in the form of an address. Nothing listens there."""
        labels = [_world.endpoint(rank) for rank in range(self.worker_num())]
        return ",".join(labels) if to_string else labels

    def barrier_worker(self) -> None:
        """Wait until every rank is here."""
        if self.worker_num() > 1:
            collectives.barrier()


fleet = Fleet()


@contextlib.contextmanager
def uninitialized() -> Iterator[None]:
    """For the test kit: a block that begins before `init`, with no named streams."""
    tracker = get_rng_state_tracker()
    before = fleet.__dict__, tracker.__dict__
    fleet.__dict__, tracker.__dict__ = {}, vars(RNGStatesTracker())
    try:
        yield
    finally:
        fleet.__dict__, tracker.__dict__ = before


def distributed_model(model: Layer) -> Layer:
    """The model in a `DataParallel`, with the strategy's settings. On one rank, the model itself."""
    hcg, strategy = fleet.get_hybrid_communicate_group(), fleet._user_defined_strategy
    if hcg.nranks == 1:
        warn(
            "distributed_model returns the model in a single process here, but Paddle 3.3 raises. "
            "Call it under `if fleet.worker_num() > 1:`.",
            UpstreamWarning,
        )
        return model
    pure = strategy.amp_configs
    if strategy.amp and (pure["use_pure_fp16"] or pure["use_pure_bf16"]):
        decorate(model, level="O2", dtype="float16" if pure["use_pure_fp16"] else "bfloat16")
    return DataParallel(
        model,
        comm_buffer_size=strategy.fuse_grad_size_in_MB,
        find_unused_parameters=strategy.find_unused_parameters,
        group=hcg.get_data_parallel_group(),
    )


def distributed_optimizer(optimizer: Any, strategy: DistributedStrategy | None = None) -> Any:
    """Something that acts as the optimizer. A `strategy` replaces the one given to `init`."""
    hcg = fleet.get_hybrid_communicate_group()
    if strategy is not None:
        fleet._adopt("fleet.distributed_optimizer", strategy)
    vars(fleet)["user_defined_optimizer"] = optimizer
    if hcg.nranks == 1:
        return optimizer
    return HybridParallelOptimizer(optimizer, hcg, fleet._user_defined_strategy)


def distributed_scaler(scaler: Any) -> Any:
    """The scaler itself: an overflow on one rank already skips the step on all."""
    fleet.get_hybrid_communicate_group()
    return scaler
