"""The update rules, each written once for every dialect.

A rule is a tuple of coefficients with a formula. `update` takes a weight `w`, its gradient `g` and three
values of state, and returns the new weight and state. NumPy runs it on whole arrays, and numba compiles
the same lines into a loop. A formula has no bare number, because numba would make it a float64.
"""

from typing import Any, NamedTuple

import numpy as np


class Descent(NamedTuple):
    """Gradient descent, with momentum if there is a velocity."""

    rate: float
    momentum: float = 0.0
    gain: float = 1.0  # how much of the gradient enters the velocity
    rescale: float = 1.0
    decay: float = 0.0
    nesterov: float = False

    def update(self, w: Any, g: Any, velocity: Any, b: Any, c: Any) -> Any:
        g = self.rescale * g + self.decay * w if self.decay else self.rescale * g
        velocity = self.momentum * velocity + self.gain * g
        direction = g + self.momentum * velocity if self.nesterov else velocity
        return w - self.rate * direction, velocity, b, c


class Moments(NamedTuple):
    """Adam (Kingma and Ba, 2015): step along the mean gradient `m`, over the root of its mean square `v`."""

    rate: float  # the learning rate, over 1 - beta1**t to undo the bias of `m` towards its start at 0
    beta1: float
    gain1: float  # 1 - beta1
    beta2: float
    gain2: float  # 1 - beta2
    epsilon: float
    correction: float = 1.0  # 1 / sqrt(1 - beta2**t), which does the same for `v`
    keep: float = 1.0  # AdamW's decay: the share of the weight that is kept
    amsgrad: float = False
    mean_share: float = 1.0  # Nesterov's look ahead: the step follows a blend of `m` and the gradient
    grad_share: float = 0.0

    def update(self, w: Any, g: Any, m: Any, v: Any, largest_v: Any) -> Any:
        m = self.beta1 * m + self.gain1 * g
        v = self.beta2 * v + self.gain2 * g * g
        # NumPy and numba disagree on which of 0 and -0 is the larger, and adding 0 makes both 0.
        largest_v = np.maximum(largest_v, v) + np.float32(0) if self.amsgrad else v
        ahead = self.mean_share * m + self.grad_share * g if self.grad_share else m
        direction = ahead / (np.sqrt(largest_v) * self.correction + self.epsilon)
        return self.keep * w - self.rate * direction, m, v, largest_v


class RootMeanSquare(NamedTuple):
    """RMSProp and Adagrad. Frameworks differ in where they put epsilon and the learning rate."""

    rho: float
    gain: float  # 1 - rho; Adagrad forgets nothing, and has both at 1
    momentum: float = 0.0
    centered: float = False
    inner_epsilon: float = 0.0
    outer_epsilon: float = 0.0
    inner_rate: float = 1.0
    outer_rate: float = 1.0
    keep: float = 1.0

    def update(self, w: Any, g: Any, square: Any, velocity: Any, mean: Any) -> Any:
        spread = square = self.rho * square + self.gain * g * g
        if self.centered:
            mean = self.rho * mean + self.gain * g
            spread = square - mean * mean
        root = np.sqrt(spread + self.inner_epsilon) + self.outer_epsilon
        velocity = self.momentum * velocity + self.inner_rate * g / root
        return self.keep * w - self.outer_rate * velocity, square, velocity, mean


class Deltas(NamedTuple):
    """Adadelta (Zeiler, 2012): scale the gradient by the size of past steps over that of past gradients."""

    rate: float
    rho: float
    gain: float  # 1 - rho
    epsilon: float

    def update(self, w: Any, g: Any, square: Any, delta_square: Any, c: Any) -> Any:
        square = self.rho * square + self.gain * g * g
        delta = np.sqrt(delta_square + self.epsilon) / np.sqrt(square + self.epsilon) * g
        return w - self.rate * delta, square, self.rho * delta_square + self.gain * delta * delta, c


class Peaks(NamedTuple):
    """Adamax (Kingma and Ba, 2015): Adam, over the fading peak of the gradient's size."""

    rate: float  # the learning rate, over 1 - beta1**t
    beta1: float
    gain1: float  # 1 - beta1
    beta2: float
    epsilon: float

    def update(self, w: Any, g: Any, m: Any, peak: Any, c: Any) -> Any:
        m = self.beta1 * m + self.gain1 * g
        peak = np.maximum(self.beta2 * peak, np.abs(g) + self.epsilon) + np.float32(0)
        return w - self.rate * m / peak, m, peak, c


class Averaging(NamedTuple):
    """Averaged descent (Polyak and Juditsky, 1992): plain steps, and a running mean of the weights."""

    rate: float
    keep: float
    share: float  # of the new weight in the mean
    rest: float  # 1 - share

    def update(self, w: Any, g: Any, mean: Any, b: Any, c: Any) -> Any:
        w = self.keep * w - self.rate * g
        return w, mean + self.share * (w - mean) if self.rest else w, b, c


class Signs(NamedTuple):
    """Rprop (Riedmiller and Braun, 1993): each weight's step grows while its gradient keeps its sign."""

    shrink: float
    grow: float
    least: float
    most: float

    def update(self, w: Any, g: Any, previous: Any, size: Any, c: Any) -> Any:
        zero = np.float32(0)
        kept, turned = g * previous > zero, g * previous < zero
        size = size * (kept * self.grow + turned * self.shrink + (kept == turned))
        size = np.minimum(np.maximum(size, self.least), self.most) + zero  # of two zeros, either may win
        g = g - g * turned  # after a turn, the weight rests for a step
        return w - size * (np.sign(g) + zero), g, size, c


Rule = Descent | Moments | RootMeanSquare | Deltas | Peaks | Averaging | Signs
