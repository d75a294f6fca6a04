"""`fleet` in one process. Its ranks are in rank_checks.py."""

import copy

import pytest

import minitensor as paddle
from minitensor import nn
from minitensor.distributed import fleet
from minitensor.distributed.fleet.meta_optimizers import HybridParallelOptimizer
from minitensor.distributed.fleet.utils import mix_precision_utils


def test_before_init_there_is_no_hcg():
    assert not hasattr(fleet.fleet, "_hcg")
    for call in fleet.get_hybrid_communicate_group, fleet.worker_num, lambda: fleet.distributed_model(None):
        with pytest.raises(AttributeError, match=r"call fleet\.init first"):
            call()


def test_one_process_is_one_worker():
    fleet.init(fleet.PaddleCloudRoleMaker(is_collective=True))
    assert (fleet.worker_index(), fleet.worker_num(), fleet.is_first_worker()) == (0, 1, True)
    model = nn.Linear(1, 1)
    optimizer = paddle.optimizer.SGD(parameters=model.parameters())
    with pytest.warns(paddle.UpstreamWarning, match=r"Paddle 3\.3 raises"):
        assert fleet.distributed_model(model) is model
    assert fleet.distributed_optimizer(optimizer) is optimizer


def test_ranks_that_mpi_did_not_start_do_not_train_apart(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    with pytest.raises(RuntimeError, match="PADDLE_TRAINERS_NUM is 2, but MPI started 1"):
        fleet.init(is_collective=True)


@pytest.mark.parametrize(
    ("field", "value", "error", "message"),
    [
        ("hybrid_configs", {"mp_degree": 2, "pp_degree": 4}, NotImplementedError, "mp_degree=2, pp_degree=4"),
        ("hybrid_configs", {"sharding_degree": 2}, NotImplementedError, "only data parallelism"),
        ("hybrid_configs", {"dp_degree": 2}, ValueError, "dp_degree is 2, but the job has 1"),
        ("hybrid_configs", {"mp_dgree": 2}, AssertionError, "key:mp_dgree not in hybrid_configs"),
        ("sharding", True, NotImplementedError, "Remove sharding=True"),
        ("recompute", True, NotImplementedError, "static graphs.*use fleet.utils.recompute"),
        ("gradient_scale_configs", {"scale_strategy": "sum"}, NotImplementedError, "cannot be 'sum'"),
        ("ampp", True, TypeError, "ampp is not"),
    ],
)
def test_what_cannot_be_honoured_is_refused(field, value, error, message):
    strategy = fleet.DistributedStrategy()
    with pytest.raises(error, match=message):
        setattr(strategy, field, value)
        fleet.init(is_collective=True, strategy=strategy)
    assert not hasattr(fleet.fleet, "_hcg")


def test_assigning_a_dict_changes_only_its_keys():
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"dp_degree": 1, "order": ["dp"], "pp_configs": {"profiling": True}}
    strategy.hybrid_configs["pp_configs"].enable_timer = True
    configs = copy.deepcopy(strategy).hybrid_configs
    assert (configs["dp_degree"], configs["mp_degree"], strategy.hybrid_parallel_order) == (1, 1, ["dp"])
    assert configs["pp_configs"].profiling and configs["pp_configs"].enable_timer
    assert not fleet.DistributedStrategy().hybrid_configs["pp_configs"].profiling


def test_a_named_stream_goes_on_apart_from_the_main_one():
    def draws(seed):
        paddle.seed(seed)
        return [paddle.rand([2]).tolist() for _ in range(2)]

    main, side, tracker = draws(1), draws(2), fleet.meta_parallel.RNGStatesTracker()
    paddle.seed(1)
    tracker.add("side", 2)
    saved = tracker.get_states_tracker()
    for turn in range(2):
        with tracker.rng_state("side"):
            assert paddle.rand([2]).tolist() == side[turn]
        assert paddle.rand([2]).tolist() == main[turn]
    tracker.set_states_tracker(saved)
    with tracker.rng_state("side"):
        assert paddle.rand([2]).tolist() == side[0]
    with pytest.raises(ValueError, match="seed 2 already exists"):
        tracker.add("other", 2)


def test_mix_precision_adds_gradients_in_float32():
    model = paddle.amp.decorate(nn.Linear(1, 1, nn.initializer.Constant(0.0)), level="O2")
    optimizer = mix_precision_utils.MixPrecisionOptimizer(
        paddle.optimizer.SGD(1.0, model.parameters(), multi_precision=True)
    )
    wrapped = mix_precision_utils.MixPrecisionLayer(model)
    for value in 2048, 1, 1:  # in float16, 2048 + 1 is 2048
        wrapped(paddle.full([1], value, "float16")).backward()
    optimizer.step()
    assert model.weight.item() == -2050 and list(wrapped.state_dict()) == ["weight", "bias"]


def test_a_write_to_a_wrapped_optimizer_reaches_it():
    inner = paddle.optimizer.SGD(1.0, nn.Linear(1, 1).parameters())
    outer = HybridParallelOptimizer(inner, None, None)
    outer._learning_rate = 0.5
    assert inner.get_lr() == 0.5 and copy.copy(outer)._inner_opt is inner
