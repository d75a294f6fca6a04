"""Schedules give Paddle's rates, bit for bit, and Paddle's state."""

import inspect

import numpy as np
import pytest

from minitensor.optimizer import lr
from schedule_cases import CASES, rates

real = pytest.importorskip("paddle").optimizer.lr


@pytest.mark.parametrize("name", lr.__all__)
def test_signature(name):
    def parameters(module):
        return [(p.name, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]

    assert parameters(lr) == parameters(real)


@pytest.mark.parametrize("case", CASES)
def test_rates_jumps_and_state(case):
    def history(module):
        schedule = CASES[case][0](module)
        seen = rates(schedule, 20)
        schedule.step(8)
        return seen, rates(schedule, 5), schedule.state_dict()

    assert history(lr) == history(real)


def test_fractional_epochs():
    def history(module):
        schedule = module.CosineAnnealingWarmRestarts(0.5, 2, 2)
        return [schedule.step(epoch) or rates(schedule, 2) for epoch in (0.25, 1.5, 5.75, 9.5)]

    assert history(lr) == history(real)


@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
@pytest.mark.parametrize("mode", ["min", "max"])
def test_plateau(mode, threshold_mode):
    ours, theirs = (m.ReduceOnPlateau(1.0, mode, 0.5, 2, 0.1, threshold_mode, 1, 0.01) for m in (lr, real))
    for metric in np.random.default_rng(0).normal(size=60).cumsum().tolist():
        ours.step(metric)
        theirs.step(metric)
        assert ours.state_dict() == theirs.state_dict()
