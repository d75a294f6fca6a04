"""Those of torch's special functions that it also has under a plainer name."""

from ._methods import FUNCTIONS as _FUNCTIONS

_NAMES = "erf erfinv exp2 expm1 log1p log_softmax logit logsumexp round sinc softmax xlogy"
globals().update({name: _FUNCTIONS[name] for name in _NAMES.split()}, expit=_FUNCTIONS["sigmoid"])
