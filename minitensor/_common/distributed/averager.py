"""Data parallelism: each rank differentiates its own batch, and all of them step on the mean gradient."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from minitensor import _world
from minitensor._errors import UpstreamWarning, warn
from minitensor.core.backward import after_backward
from minitensor.core.formats import Format
from minitensor.core.graph import HookHandle, add_hook, edge_to, is_leaf
from minitensor.core.mode import is_grad_enabled
from minitensor.core.mutation import overwrite
from minitensor.core.rounding import Array, round_to
from minitensor.ops.typing import Tensor

from .collectives import check_same_model, reduced

_numbers = itertools.count(1)


class GradientAverager:
    """Replaces each `.grad` of some named parameters by its mean over the ranks, as a backward pass ends.

    A rank that has no gradient for a parameter counts as zeros. Upstream fails on that unless it was told
    to expect it, so without `expect_unused` there is a warning.
    """

    def __init__(
        self,
        parameters: Iterable[tuple[str, Tensor]],
        bucket_bytes: float,
        expect_unused: bool,
        task: str = "",
    ) -> None:
        self._parameters = dict(parameters)
        self._bucket_bytes, self._expect_unused = bucket_bytes, expect_unused
        self._task = (
            task or f"the gradient averaging of model {next(_numbers)}"
        )  # tells two of one shape apart
        self._hooks: list[HookHandle] = []
        self._used: set[str] = set()
        self._averaged = False  # since the latest forward pass

    def after_forward(self, outputs: Any, sync: bool) -> None:
        """Arrange for the backward pass of `outputs` to average, if `sync`."""
        if not is_grad_enabled():
            return
        self._unhook()
        self._averaged = False
        if sync:
            # Either kind of hook may be the only one to run: the loss may leave the model by a side door,
            # and a rank's batch may use none of the parameters.
            for name, parameter in self._trainable().items():
                self._hooks.append(add_hook(parameter, functools.partial(self._on_parameter, name)))
            for output in filter(edge_to, _tensors_in(outputs)):
                hook = add_hook(output, lambda grad: after_backward(self.average))
                if is_leaf(output):  # any other's hook goes with its graph
                    self._hooks.append(hook)

    def _on_parameter(self, name: str, grad: Tensor) -> None:
        self._used.add(name)
        after_backward(self.average)

    def _unhook(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()
        self._used = set()

    def _trainable(self) -> dict[str, Tensor]:
        return {name: p for name, p in self._parameters.items() if edge_to(p) is not None}

    def average(self) -> None:
        """Do it now."""
        parameters = self._trainable()
        layout = [f"trainable {name} {_grad_format(p).name}{list(p.shape)}" for name, p in parameters.items()]
        held = {name for name, p in parameters.items() if p._grad is not None}
        unused = [name for name in parameters if name not in self._used] if self._hooks else []
        self._unhook()
        layouts, helds, unuseds, limits = zip(
            *_world.gathered((layout, held, unused, self._bucket_bytes), self._task), strict=True
        )
        check_same_model(layouts)
        held = held.union(*helds)
        for bucket in _buckets([p for name, p in parameters.items() if name in held], min(limits)):
            _average_bucket(bucket)

        repeated, self._averaged = self._averaged, True
        if repeated:
            warn(
                "a second backward pass since the model's last forward pass is averaged here, but upstream "
                "leaves it out and the ranks drift apart. Add the losses, and call backward() once.",
                UpstreamWarning,
            )
        for rank, names in enumerate(unuseds):
            if names and not self._expect_unused:
                warn(
                    f"rank {rank} got no gradient for {', '.join(names)}. That counts as zeros here, but "
                    "upstream fails unless the model is wrapped with find_unused_parameters=True.",
                    UpstreamWarning,
                )


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(item)


def _grad_format(parameter: Tensor) -> Format:
    return parameter._grad_format or parameter._format


def _buckets(parameters: list[Tensor], limit: float) -> Iterator[list[Tensor]]:
    """Groups with one dtype of gradient. Few messages are fast, and small ones need little memory."""
    for dtype in dict.fromkeys(map(_grad_format, parameters)):
        bucket: list[Tensor] = []
        filled = 0
        for parameter in (p for p in parameters if _grad_format(p) is dtype):
            bucket.append(parameter)
            filled += parameter._array.size * dtype.storage.itemsize
            if filled >= limit:
                yield bucket
                bucket, filled = [], 0
        if bucket:
            yield bucket


def _average_bucket(bucket: list[Tensor]) -> None:
    dtype = _grad_format(bucket[0])
    grads = [np.zeros(p.shape, dtype.storage) if p._grad is None else p._grad._array for p in bucket]
    flat = np.concatenate([round_to(grad, dtype).reshape(-1) for grad in grads])
    mean = reduced(bucket[0]._like(flat), "AVG")._array
    ends = np.cumsum([grad.size for grad in grads])
    for parameter, values in zip(bucket, np.split(mean, ends[:-1]), strict=True):
        _set_grad(parameter, values.reshape(parameter.shape))


def _set_grad(parameter: Tensor, values: Array) -> None:
    grad = parameter._grad
    if grad is None or grad._requires_grad or grad._array.dtype != values.dtype:
        parameter._grad = parameter._like(values.copy())
    else:
        overwrite(grad, values)
