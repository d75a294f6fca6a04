"""Paddle's fleet, for data parallelism."""

from . import meta_optimizers, meta_parallel, recompute, utils
from ._fleet import (
    Fleet, PaddleCloudRoleMaker, distributed_model, distributed_optimizer, distributed_scaler, fleet,
    uninitialized,
)  # fmt: skip
from ._strategy import DistributedStrategy
from ._topology import HybridCommunicateGroup

init, get_hybrid_communicate_group = fleet.init, fleet.get_hybrid_communicate_group
is_first_worker, is_worker, is_server = fleet.is_first_worker, fleet.is_worker, fleet.is_server
node_num, worker_endpoints, barrier_worker = fleet.node_num, fleet.worker_endpoints, fleet.barrier_worker
worker_index = rank = fleet.worker_index
worker_num = nranks = world_size = fleet.worker_num
local_rank = rank_in_node = fleet.local_rank

__all__ = [
    "DistributedStrategy", "Fleet", "HybridCommunicateGroup", "PaddleCloudRoleMaker", "barrier_worker",
    "distributed_model", "distributed_optimizer", "distributed_scaler", "fleet",
    "get_hybrid_communicate_group", "init", "is_first_worker", "is_server", "is_worker", "local_rank",
    "meta_optimizers", "meta_parallel", "node_num", "nranks", "rank", "rank_in_node", "recompute", "utils",
    "worker_endpoints", "worker_index", "worker_num", "world_size",
]  # fmt: skip
