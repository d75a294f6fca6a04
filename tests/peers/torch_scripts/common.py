"""Weights and data from NumPy, since torch's random numbers and the stand-in's differ."""

import numpy as np
import torch

rng = np.random.default_rng(0)


def normal(*shape):
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def initialize(model):
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.dim() > 1:
                parameter.copy_(normal(*parameter.shape) / parameter[0].numel() ** 0.5)
            else:
                parameter.copy_(normal(*parameter.shape) * 0.1 + name.endswith("weight"))
    return model
