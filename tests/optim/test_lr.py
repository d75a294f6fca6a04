"""Learning rate schedules against their formulas."""

import pickle

import numpy as np
import pytest

import minitensor as paddle
from minitensor.optimizer import lr
from schedule_cases import CASES, rates


@pytest.mark.parametrize("case", CASES)
def test_rates_follow_the_formula(case):
    build, formula = CASES[case]
    assert rates(build(lr), 19) == pytest.approx([formula(t) for t in range(20)], rel=1e-12, abs=1e-15)


@pytest.mark.parametrize("case", sorted(set(CASES) - {"linear"}))
def test_step_jumps_to_an_epoch(case):
    build, formula = CASES[case]
    schedule = build(lr)
    schedule.step(13)
    assert (schedule.last_epoch, schedule()) == (13, pytest.approx(formula(13)))


@pytest.mark.filterwarnings("error", "ignore:CosineAnnealingWarmRestarts")
@pytest.mark.parametrize("stop", [0, 3, 7, 10])
@pytest.mark.parametrize("case", CASES)
def test_a_resumed_schedule_continues_bit_for_bit(case, stop):
    first, second = CASES[case][0](lr), CASES[case][0](lr)
    rates(first, stop)
    second.set_state_dict(first.state_dict())
    assert rates(second, 9) == rates(first, 9)


def test_resuming_warm_restarts_warns_that_paddle_would_lose_its_place():
    with pytest.warns(paddle.UpstreamWarning, match="Pass the epoch to step"):
        lr.CosineAnnealingWarmRestarts(0.5, 4).set_state_dict({"last_epoch": 2, "last_lr": 0.25})


def test_one_cycle_survives_a_phase_of_no_length_but_not_overrunning():
    with pytest.warns(paddle.UpstreamWarning, match="divides by zero"):
        schedule = lr.OneCycleLR(0.5, 10, phase_pct=0.1)
    assert rates(schedule, 10)[0] == 0.5
    with pytest.raises(ValueError, match="total_steps is 10"):
        schedule.step()


@pytest.mark.parametrize("form", [float, np.float32, lambda x: np.array([x]), paddle.to_tensor])
def test_plateau_waits_reduces_cools_down_and_resumes(form):
    def build():
        return lr.ReduceOnPlateau(1.0, factor=0.5, patience=1, cooldown=1, min_lr=0.2)

    schedule, seen = build(), []
    for loss in [3.0, 2.0, 2.0, 2.5, 1.0, 2.0, 2.0, 9.0, 9.0, 9.0]:
        state, schedule = schedule.state_dict(), build()
        schedule.set_state_dict(state)
        schedule.step(form(loss))
        seen.append(schedule())
    assert seen == [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2]
    assert type(schedule.best) is float


def test_plateau_wants_one_number():
    schedule = lr.ReduceOnPlateau(1.0)
    with pytest.raises(ValueError, match=r"shape \[2\]"):
        schedule.step(paddle.ones([2]))
    assert schedule.last_epoch == 0


class Halving(lr.LRScheduler):
    def __init__(self, **options):
        self.calls = 0
        super().__init__(8.0, **options)

    def get_lr(self):
        self.calls += 1
        return self.base_lr / 2**self.last_epoch

    def state_keys(self):
        self.keys = ["last_epoch", "last_lr", "calls"]


def test_a_subclass_steps_prints_and_saves_its_own_keys(capsys):
    schedule = Halving(last_epoch=0, verbose=True)
    assert capsys.readouterr().out == "Epoch 1: Halving set learning rate to 4.0.\n"
    assert schedule.state_dict() == {"last_epoch": 1, "last_lr": 4.0, "calls": 1}
    assert rates(pickle.loads(pickle.dumps(schedule)), 1) == [4.0, 2.0]


@pytest.mark.parametrize(
    "state",
    [
        {"last_epoch": 9, "last_lr": 0.1},
        {"last_epoch": 9, "last_lr": 0.1, "LinearWarmup_LR": {"last_epoch": 4}},
        {"last_epoch": 9, "LinearWarmup_LR": {"last_epoch": 4, "last_lr": 0.1}},
    ],
)
def test_an_incomplete_state_changes_nothing(state):
    schedule = CASES["warmup_cosine"][0](lr)
    before = schedule.state_dict()
    with pytest.raises(RuntimeError, match="the state has no"):
        schedule.set_state_dict(state)
    assert schedule.state_dict() == before


def test_unused_state_is_named():
    with pytest.warns(UserWarning, match="best"):
        lr.StepDecay(0.1, 2).set_dict(lr.ReduceOnPlateau(0.1).state_dict())


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: lr.StepDecay("0.1", 2), TypeError, "learning_rate must be a number"),
        (lambda: lr.StepDecay(-0.1, 2), ValueError, "learning_rate must be 0 or more"),
        (lambda: lr.StepDecay(0.1, 2, gamma=1.0), ValueError, "gamma must be below 1"),
        (lambda: lr.CosineAnnealingDecay(0.1, 2.5), TypeError, "T_max must be a Python int"),
        (lambda: lr.CosineAnnealingDecay(0.1, 0), ValueError, "T_max must be positive"),
        (lambda: lr.MultiStepDecay(0.1, [3, 3]), ValueError, "increasing"),
        (lambda: lr.PiecewiseDecay([3], [0.1]), ValueError, "one longer"),
        (lambda: lr.LinearWarmup(0.1, 3, 0.1, 0.1), ValueError, "above start_lr"),
        (lambda: lr.LinearWarmup(lr.ReduceOnPlateau(0.1), 3, 0, 0.1), TypeError, "needs a metric"),
        (lambda: lr.LambdaDecay(0.1, 0.5), TypeError, "lr_lambda must be a function"),
        (lambda: lr.CyclicLR(0.1, 0.5, 2, mode="square"), ValueError, "triangular2"),
        (lr.LRScheduler, NotImplementedError, "get_lr"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build()
