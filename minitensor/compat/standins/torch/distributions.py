"""The distributions that autoencoders and policies use, from the same ops as torch's for autocast's sake."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Size, Tensor
from torch.nn import functional as F

from ._missing import lacks

__all__ = ["Bernoulli", "Categorical", "Distribution", "Normal", "kl_divergence"]


def _broadcast(*values: Any) -> Sequence[Tensor]:
    """Tensors of one shape. A number takes the dtype and device of the first tensor."""
    first = next((each for each in values if isinstance(each, Tensor)), None)
    first = torch.zeros(()) if first is None else first
    return torch.broadcast_tensors(*(x if isinstance(x, Tensor) else first.new_tensor(x) for x in values))


def _inside(probs: Tensor) -> Tensor:
    eps = torch.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


class Distribution:
    """A batch of distributions. As in torch, parameters and values are checked unless that is turned off."""

    has_rsample = False
    _validate_args = True

    def __init__(
        self, batch_shape: Any = (), event_shape: Any = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Whether distributions check their parameters and values, unless they are told."""
        Distribution._validate_args = value

    def _extended_shape(self, sample_shape: Any = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _require(self, holds: Tensor, what: str, rule: str, x: Tensor) -> None:
        if self._validate_args and not holds.all():
            raise ValueError(
                f"Expected {what} of distribution {type(self).__name__} to be {rule}, "
                f"but found invalid values:\n{x}"
            )

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        """Draws through which gradients reach the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no rsample; use sample")

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """Draws of shape `sample_shape + batch_shape + event_shape`, which take no gradient."""
        with torch.no_grad():
            return self.rsample(sample_shape)


class Normal(Distribution):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    has_rsample = True
    mean = mode = property(lambda self: self.loc)
    stddev = property(lambda self: self.scale)
    variance = property(lambda self: self.scale**2)

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require(~self.loc.isnan(), "parameter loc", "real", self.loc)
        self._require(self.scale > 0, "parameter scale", "above 0", self.scale)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.loc + self.loc.new_empty(self._extended_shape(sample_shape)).normal_() * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density."""
        self._require(~value.isnan(), "value argument", "real", value)
        return -((value - self.loc) ** 2) / (2 * self.variance) - self.scale.log() - math.log(math.tau) / 2

    def cdf(self, value: Tensor) -> Tensor:
        """The chance of a draw below `value`."""
        return (1 + ((value - self.loc) / self.scale / math.sqrt(2)).erf()) / 2

    def entropy(self) -> Tensor:
        """The mean of `-log_prob`."""
        return self.scale.log() + (1 + math.log(math.tau)) / 2


class _Discrete(Distribution):
    """Given one of `probs` and `logits`, it computes the other when that is first read."""

    def _keep(self, probs: Any, logits: Any) -> None:
        if logits is None:
            self.probs = probs
            self._require((probs >= 0) & (probs <= 1), "parameter probs", "from 0 to 1", probs)
        else:
            self.logits = logits
            self._require(~logits.isnan(), "parameter logits", "real", logits)

    @staticmethod
    def _given(probs: Any, logits: Any) -> Tensor:
        if (probs is None) == (logits is None):
            raise ValueError("Either `probs` or `logits` must be specified, but not both.")
        return _broadcast(probs if logits is None else logits)[0]


class Categorical(_Discrete):
    """A choice of an index along the last axis. `probs` or `logits` are normalized first."""

    mode = property(lambda self: self.probs.argmax(-1))

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        if not (x := self._given(probs, logits)).ndim:
            raise ValueError("Categorical: probs or logits must be at least one-dimensional")
        super().__init__(x.shape[:-1], (), validate_args)
        if logits is None:
            self._keep(x / x.sum(-1, keepdim=True), None)
        else:
            self._keep(None, x - x.logsumexp(-1, keepdim=True))

    @cached_property
    def probs(self) -> Tensor:
        return F.softmax(self.logits, -1)

    @cached_property
    def logits(self) -> Tensor:
        return _inside(self.probs).log()

    def sample(self, sample_shape: Any = ()) -> Tensor:
        rows = self.probs.reshape(-1, self.probs.size(-1))
        return rows.multinomial(math.prod(sample_shape), True).T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the chance of each index."""
        is_index = (value % 1 == 0) & (value >= 0) & (value < self.logits.size(-1))
        self._require(is_index, "value argument", "an index of a category", value)
        index, logits = torch.broadcast_tensors(value.long()[..., None], self.logits)
        return logits.gather(-1, index[..., :1])[..., 0]

    def entropy(self) -> Tensor:
        """The mean of `-log_prob`."""
        return -(self.logits.clamp(min=torch.finfo(self.logits.dtype).min) * self.probs).sum(-1)


class Bernoulli(_Discrete):
    """1 with the chance `probs`, or `sigmoid(logits)`, and otherwise 0."""

    mean = property(lambda self: self.probs)
    variance = property(lambda self: self.probs * (1 - self.probs))

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        x = self._given(probs, logits)
        super().__init__(x.shape, (), validate_args)
        self._keep(*((x, None) if logits is None else (None, x)))

    @cached_property
    def probs(self) -> Tensor:
        return self.logits.sigmoid()

    @cached_property
    def logits(self) -> Tensor:
        return _inside(self.probs).log() - (-_inside(self.probs)).log1p()

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.probs.expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the chance of each 0 or 1."""
        self._require((value == 0) | (value == 1), "value argument", "0 or 1", value)
        logits, value = _broadcast(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        """The mean of `-log_prob`."""
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean under `p` of `p.log_prob - q.log_prob`, for two `Normal`s or two `Categorical`s."""
    if isinstance(p, Normal) and isinstance(q, Normal):
        ratio = (p.scale / q.scale) ** 2
        return (ratio + ((p.loc - q.loc) / q.scale) ** 2 - 1 - ratio.log()) / 2
    if isinstance(p, Categorical) and isinstance(q, Categorical):
        terms = (p.probs * (p.logits - q.logits)).masked_fill(q.probs == 0, math.inf)
        return terms.masked_fill(p.probs == 0, 0).sum(-1)
    raise lacks(f"kl_divergence of a {type(p).__name__} and a {type(q).__name__}")
