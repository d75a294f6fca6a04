"""Gradient clipping, reparametrized weights, and parameters as one vector."""

from . import parametrizations, parametrize, rnn
from ._reparametrize import remove_spectral_norm, remove_weight_norm, spectral_norm, weight_norm
from .clip_grad import (
    clip_grad_norm,
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
)
from .convert_parameters import parameters_to_vector, vector_to_parameters
