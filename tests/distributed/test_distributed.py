"""`paddle.distributed` in one process. Real ranks are in test_ranks.py."""

import copy
import sys

import numpy as np
import pytest

import minitensor as paddle
import minitensor.distributed as dist
from minitensor import _world, nn

quiet = pytest.mark.filterwarnings("ignore:.*(single process|single-card)")
MPICH = {"PMI_SIZE": "4", "PMI_RANK": "3", "MPI_LOCALRANKID": "1"}


@pytest.fixture
def launch(monkeypatch):
    """Set a launcher's variables, with no MPI behind them."""

    def launch(variables):
        monkeypatch.setitem(sys.modules, "mpi4py", None)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return launch


def test_one_process_is_rank_0_of_1_and_needs_no_mpi(launch):
    launch({})
    with pytest.warns(UserWarning, match="not a parallel execution environment"):
        assert dist.init_parallel_env() is None
    env = dist.ParallelEnv()
    assert (dist.get_rank(), dist.get_world_size(), dist.is_initialized()) == (0, 1, False)
    assert (env.rank, env.world_size, env.dev_id, env.device_type) == (0, 1, 0, "")
    assert (_world.anywhere(True), _world.anywhere(False), _world.gathered("x")) == (True, False, ["x"])


@pytest.mark.parametrize(
    "variables",
    [
        MPICH,
        {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_LOCAL_RANK": "1"},
        {"PMI_SIZE": "4", "PMI_RANK": "3", "SLURM_LOCALID": "1"},
        {"SLURM_STEP_NUM_TASKS": "4", "PMIX_RANK": "3", "SLURM_LOCALID": "1"},
    ],
)
def test_the_launcher_gives_the_rank_before_mpi_starts(launch, variables):
    launch(variables)
    env = dist.ParallelEnv()
    assert (dist.get_rank(), dist.get_world_size(), env.local_rank, env.device_id) == (3, 4, 3, 1)
    assert list(paddle.io.DistributedBatchSampler(range(8), 1)) == [[3], [7]]
    assert _world.anywhere(False) is False


def test_a_slurm_allocation_alone_is_one_process(launch):
    launch({"SLURM_NTASKS": "4", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"})
    assert dist.get_world_size() == 1


def test_ranks_without_mpi4py_are_told_what_to_install(launch):
    launch(MPICH)
    with pytest.raises(ImportError, match=r"rank 3 of 4.*pip install mpi4py mpich"):
        dist.init_parallel_env()


@pytest.mark.parametrize("call", [dist.barrier, lambda: dist.DataParallel(nn.Linear(2, 2))])
def test_ranks_must_connect_first(launch, call):
    launch(MPICH)
    with pytest.raises(RuntimeError, match=r"not initialized.*init_parallel_env"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        dist.all_reduce,
        lambda x: dist.all_reduce(x, dist.ReduceOp.AVG, sync_op=False),
        lambda x: dist.reduce(x, 0, dist.ReduceOp.PROD),
        lambda x: dist.broadcast(x, src=0),
    ],
)
def test_a_collective_of_one_changes_nothing_and_warns_that_paddle_raises(call):
    x = paddle.to_tensor([1.5, -2.0])
    with pytest.warns(paddle.UpstreamWarning, match="Paddle has no group"):
        task = call(x)
    assert task.wait() and task.is_completed() and x.tolist() == [1.5, -2.0]


@quiet
def test_gathering_from_one_gives_copies():
    x, tensors, data, objects = paddle.to_tensor(3.0), [], {"a": [1]}, ["kept"]
    dist.all_gather(tensors, x)
    dist.all_gather_object(objects, data)
    dist.broadcast_object_list(objects, 0)
    x.zero_()
    data["a"].clear()
    assert [each.tolist() for each in tensors] == [3.0]
    assert objects == ["kept", {"a": [1]}]


@quiet
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dist.all_reduce(np.ones(2)), TypeError, "all_reduce: tensor must be a Tensor"),
        (lambda x: dist.all_reduce(x, "sum"), ValueError, "op must be ReduceOp.SUM"),
        (lambda x: dist.all_reduce(x, group=1), TypeError, "group must be None"),
        (lambda x: dist.broadcast(x, 1), ValueError, "src must be a rank from 0 to 0, got 1"),
        (lambda x: dist.reduce(x, 0.0), ValueError, "dst must be a rank"),
        (lambda x: dist.all_gather((), x), TypeError, "must be a list"),
        (lambda x: dist.all_gather([x, x], x), ValueError, r"empty or hold 1 x float32\[2\]"),
        (lambda x: dist.all_gather(paddle.ones([3]), x), ValueError, "not the size and dtype"),
        (lambda x: dist.all_gather_object([], {"f": lambda: 0}), TypeError, "obj cannot be pickled"),
        (lambda x: dist.new_group([0, 1]), ValueError, "ranks must be from 0 to 0"),
        (lambda x: dist.DataParallel(x), TypeError, "must be a Layer"),
        (lambda x: dist.DataParallel(nn.ReLU(), strategy=1), ValueError, "strategy is not supported"),
        (lambda x: dist.DataParallel(nn.ReLU(), comm_buffer_size=-1), ValueError, "comm_buffer_size"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(paddle.ones([2]))


def test_data_parallel_in_one_process_is_the_model():
    model = nn.Linear(3, 2)
    twin, x = copy.deepcopy(model), paddle.randn([4, 3])
    with pytest.warns(UserWarning, match="single-card operation"):
        wrapped = dist.DataParallel(model)
    with wrapped.no_sync():
        wrapped.scale_loss(wrapped(x).sum()).backward()
    twin(x).sum().backward()
    assert model.weight.grad.tolist() == twin.weight.grad.tolist()
    assert not wrapped.eval()._layers.training


@quiet
def test_data_parallel_has_paddles_keys():
    wrapped = dist.DataParallel(nn.Linear(1, 1))
    assert list(wrapped.state_dict()) == ["weight", "bias"]
    assert [name for name, _ in wrapped.named_parameters()] == ["_layers.weight", "_layers.bias"]
    assert list(nn.Sequential(wrapped).state_dict()) == ["0._layers.weight", "0._layers.bias"]
    for value, load in enumerate([wrapped.set_state_dict, wrapped.set_dict, wrapped.load_state_dict]):
        load({"weight": paddle.full([1, 1], value + 0.5), "bias": paddle.zeros([1])})
        assert wrapped._layers.weight.item() == value + 0.5


def test_recompute_is_where_paddle_keeps_it():
    from minitensor.distributed.fleet.recompute import recompute

    x = paddle.to_tensor([3.0], stop_gradient=False)
    recompute(paddle.square, x).backward()
    assert x.grad.item() == 6 and dist.fleet.utils.recompute is recompute


def test_spawn_without_a_launcher_runs_one_rank():
    sizes = []
    dist.spawn(lambda extra: sizes.append(dist.get_world_size() + extra), (10,))
    assert sizes == [11]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"nprocs": 2}, RuntimeError, "mpiexec -n 2"),
        ({"join": False}, NotImplementedError, "join must be True"),
        ({"gpus": "2,3"}, ValueError, "option gpus"),
    ],
)
def test_what_spawn_refuses(options, error, message):
    with pytest.raises(error, match=message):
        dist.spawn(pytest.fail, **options)
