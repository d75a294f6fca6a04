"""The older home of `torch.profiler`."""

from ..profiler import record_function as record_function
