"""Where this rank is along each of Paddle's kinds of parallelism. All but data parallelism have degree 1."""

from minitensor import _world

from .._group import Group, ParallelMode


class HybridCommunicateGroup:
    """What `fleet.get_hybrid_communicate_group` returns."""

    def __init__(self) -> None:
        self.nranks, self.global_rank = _world.size(), _world.rank()
        self._all, self._alone = Group(), Group([self.global_rank])

    def get_parallel_mode(self) -> int | None:
        """`ParallelMode.DATA_PARALLEL` or, as in Paddle, None on one rank."""
        return ParallelMode.DATA_PARALLEL if self.nranks > 1 else None

    def get_global_rank(self) -> int:
        """The number of this process."""
        return self.global_rank

    def get_data_parallel_world_size(self) -> int:
        """How many processes there are."""
        return self.nranks

    def get_data_parallel_group(self) -> Group:
        """All the ranks."""
        return self._all

    def get_model_parallel_group(self) -> Group:
        """This rank alone."""
        return self._alone

    def get_model_parallel_rank(self) -> int:
        """0."""
        return 0

    def get_model_parallel_world_size(self) -> int:
        """1."""
        return 1

    get_data_parallel_rank = get_global_rank
    get_model_parallel_group_src_rank = get_sharding_parallel_group_src_rank = get_global_rank
    get_pipe_parallel_group = get_sharding_parallel_group = get_model_parallel_group
    get_stage_id = get_sep_parallel_rank = get_sharding_parallel_rank = get_model_parallel_rank
    get_data_parallel_group_src_rank = get_model_parallel_rank
    get_pipe_parallel_world_size = get_sep_parallel_world_size = get_model_parallel_world_size
    get_sharding_parallel_world_size = get_model_parallel_world_size
