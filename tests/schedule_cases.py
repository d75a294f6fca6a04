"""Schedules to test: a function that builds one from an `lr` module, and its rate at epoch t."""

import math

import numpy as np


def half_cosine(start, end, fraction):
    return end + (start - end) * math.cos(math.pi * fraction / 2) ** 2


def zigzag(t):
    return np.interp(t % 5, [0, 2, 5], [0, 1, 0])


CASES = {
    "piecewise": (
        lambda lr: lr.PiecewiseDecay([3, 7], [0.3, 0.2, 0.1]),
        lambda t: [0.3, 0.2, 0.1][(t >= 3) + (t >= 7)],
    ),
    "step": (lambda lr: lr.StepDecay(0.5, 4, 0.3), lambda t: 0.5 * 0.3 ** (t // 4)),
    "multistep": (lambda lr: lr.MultiStepDecay(0.5, [2, 9]), lambda t: 0.5 / 10 ** ((t >= 2) + (t >= 9))),
    "exponential": (lambda lr: lr.ExponentialDecay(0.5, 0.9), lambda t: 0.5 * 0.9**t),
    "natural": (lambda lr: lr.NaturalExpDecay(0.5, 0.2), lambda t: 0.5 / math.e ** (t / 5)),
    "inverse": (lambda lr: lr.InverseTimeDecay(0.5, 0.1), lambda t: 5 / (10 + t)),
    "polynomial": (
        lambda lr: lr.PolynomialDecay(0.5, 9, 0.1, 2.0),
        lambda t: 0.1 + 0.4 * max(1 - t / 9, 0) ** 2,
    ),
    "polynomial_cycle": (
        lambda lr: lr.PolynomialDecay(0.5, 10, 0.1, cycle=True),
        lambda t: 0.5 - 0.4 * t / (10 if t <= 10 else 20),
    ),
    "lambda": (lambda lr: lr.LambdaDecay(0.5, lambda t: 1 / (t + 1)), lambda t: 0.5 / (t + 1)),
    "multiplicative": (
        lambda lr: lr.MultiplicativeDecay(0.5, lambda t: t / (t + 1)),
        lambda t: 0.5 / (t + 1),
    ),
    "noam": (lambda lr: lr.NoamDecay(64, 4, 2.0), lambda t: (t / 8 if t < 4 else t**-0.5) / 4),
    "linear": (lambda lr: lr.LinearLR(0.5, 7, 0.2, 0.9), lambda t: np.interp(t, [0, 7], [0.1, 0.45])),
    "warmup": (lambda lr: lr.LinearWarmup(0.3, 5, 0.1, 0.6), lambda t: 0.1 + t / 10 if t < 5 else 0.3),
    "warmup_cosine": (
        lambda lr: lr.LinearWarmup(lr.CosineAnnealingDecay(0.5, 11), 5, 0, 0.5),
        lambda t: t / 10 if t < 5 else half_cosine(0.5, 0, (t - 5) / 11),
    ),
    "cosine": (lambda lr: lr.CosineAnnealingDecay(0.5, 6, 0.1), lambda t: half_cosine(0.5, 0.1, t / 6)),
    "restarts": (lambda lr: lr.CosineAnnealingWarmRestarts(0.5, 4), lambda t: half_cosine(0.5, 0, t % 4 / 4)),
    "restarts_growing": (
        lambda lr: lr.CosineAnnealingWarmRestarts(0.5, 3, 2, 0.1),
        lambda t: half_cosine(0.5, 0.1, t / 3 if t < 3 else (t - 3) / 6 if t < 9 else (t - 9) / 12),
    ),
    "one_cycle": (
        lambda lr: lr.OneCycleLR(0.5, 20),
        lambda t: half_cosine(0.02, 0.5, t / 5) if t <= 5 else half_cosine(0.5, 1e-4, (t - 5) / 14),
    ),
    "three_phase": (
        lambda lr: lr.OneCycleLR(0.5, 20, 5, 0.01, 0.33, "linear", True),
        lambda t: np.interp(t, [0, 5.6, 11.2, 19], [0.1, 0.5, 0.1, 0.01]),
    ),
    "triangular": (lambda lr: lr.CyclicLR(0.1, 0.5, 2, 3), lambda t: 0.1 + 0.4 * zigzag(t)),
    "triangular2": (
        lambda lr: lr.CyclicLR(0.1, 0.5, 2, 3, "triangular2"),
        lambda t: 0.1 + 0.4 * zigzag(t) / 2 ** (t // 5),
    ),
    "exp_range": (
        lambda lr: lr.CyclicLR(0.1, 0.5, 2, 3, "exp_range", 0.9),
        lambda t: 0.1 + 0.4 * zigzag(t) * 0.9**t,
    ),
    "scale_fn": (
        lambda lr: lr.CyclicLR(0.1, 0.5, 2, 3, scale_fn=lambda cycle: 1 / cycle),
        lambda t: 0.1 + 0.4 * zigzag(t) / (t // 5 + 1),
    ),
}


def rates(schedule, steps):
    """The current rate, and the one after each of `steps` steps."""
    seen = [schedule()]
    for _ in range(steps):
        schedule.step()
        seen.append(schedule())
    return seen
