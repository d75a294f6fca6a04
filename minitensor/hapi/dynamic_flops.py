"""Counting a forward pass's operations by Paddle's rules. Codebases import the hooks from this path."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from minitensor import nn
from minitensor._errors import UpstreamWarning, warn
from minitensor._tensor.creation import to_tensor, zeros
from minitensor._tensor.random import randn
from minitensor.autograd import no_grad

from .static_flops import Table

__all__ = ["count_io_info", "count_parameters", "flops", "register_hooks"]

Hook = Callable[[Any, Any, Any], None]


def _hook(count: Callable[[Any, Sequence[int], Sequence[int]], int]) -> Hook:
    """`count` takes a layer and the shapes of its input and output."""

    def hook(layer: Any, inputs: Any, output: Any) -> None:
        layer.total_ops += count(layer, inputs[0].shape, output.shape)

    return hook


@_hook
def _convolution(layer: Any, x: Sequence[int], y: Sequence[int]) -> int:
    products = x[1] * math.prod(layer.weight.shape[2:]) * math.prod(y) // layer._groups
    return products + math.prod(y) * (layer.bias is not None)


@_hook
def _adaptive_pool(layer: Any, x: Sequence[int], y: Sequence[int]) -> int:
    return (math.prod(a // b for a, b in zip(x[2:], y[2:], strict=True)) + 1) * math.prod(y)


register_hooks: dict[type, Hook] = {
    **dict.fromkeys([nn.Conv1D, nn.Conv2D, nn.Conv3D], _convolution),
    **dict.fromkeys([nn.Conv1DTranspose, nn.Conv2DTranspose, nn.Conv3DTranspose], _convolution),
    **dict.fromkeys([nn.AdaptiveAvgPool1D, nn.AdaptiveAvgPool2D, nn.AdaptiveAvgPool3D], _adaptive_pool),
    **dict.fromkeys(
        [nn.AvgPool1D, nn.AvgPool2D, nn.AvgPool3D, nn.LeakyReLU], _hook(lambda _, x, y: math.prod(y))
    ),
    **dict.fromkeys([nn.BatchNorm, nn.BatchNorm2D], _hook(lambda _, x, y: 2 * math.prod(x))),
    **dict.fromkeys([nn.ReLU, nn.ReLU6, nn.Dropout], lambda layer, inputs, output: None),
    nn.Linear: _hook(lambda layer, x, y: x[-1] * math.prod(y)),
}


def count_parameters(m: Any, x: Any, y: Any) -> None:
    """A hook that notes a layer's number of parameters in its buffer `total_params`."""
    m.total_params[0] = sum(math.prod(each.shape) for each in m.parameters())


def count_io_info(m: Any, x: Any, y: Any) -> None:
    """A hook that notes the shapes of a layer's first input and output, as buffers."""
    for name, value in ("input_shape", x), ("output_shape", y):
        while isinstance(value, list | tuple):
            value = value[0] if value else None
        m.register_buffer(name, to_tensor(list(getattr(value, "shape", ())), "int64"))


@contextlib.contextmanager
def dry_run(net: nn.Layer) -> Iterator[contextlib.ExitStack]:
    """Eval mode with no gradients, and a stack for undoing what else the block does to the layers."""
    if not isinstance(net, nn.Layer):
        raise TypeError(f"net must be a Layer, got {type(net).__name__}; a Model's is model.network")
    with contextlib.ExitStack() as undo, no_grad():
        if net.training:
            undo.callback(net.train)
        net.eval()
        yield undo


def flops(
    net: nn.Layer,
    input_size: Sequence[int],
    custom_ops: Mapping[type, Hook] | None = None,
    print_detail: bool = False,
) -> int:
    """Count the operations of one forward pass on random input of this shape. Print the total, and return it.

    As in Paddle, a multiplication with its addition is one, and only layers with no sublayers count:
    convolutions, `Linear`, 2-D batch norm, average pooling and `LeakyReLU`. Calls of functions do not.

    Args:
        custom_ops: For other classes of layer, a function of `(layer, inputs, output)` that adds to
            `layer.total_ops`.
        print_detail: Print a row for each layer too.

    >>> paddle.flops(nn.Sequential(nn.Linear(4, 3), nn.Tanh()), [2, 4])
    Counted as zero FLOPs, for want of a function in custom_ops: Tanh
    Total Flops: 24     Total Params: 15
    24
    """
    counters = {**register_hooks, **(custom_ops or {})}
    with dry_run(net) as undo:
        leaves: list[Any] = [each for each in net.sublayers(True) if not list(each.children())]
        if leaves == [net]:
            warn(
                "flops: Paddle counts 0 for a layer with no sublayers; put it in a Sequential",
                UpstreamWarning,
            )
        for layer in leaves:
            for name in "total_ops", "total_params":
                layer.register_buffer(name, zeros([1], "int64"))
            for name in "total_ops", "total_params", "input_shape", "output_shape":
                undo.callback(layer._buffers.pop, name, None)
            for hook in filter(None, [counters.get(type(layer)), count_parameters, count_io_info]):
                undo.callback(layer.register_forward_post_hook(hook).remove)
        net(randn(list(input_size)))
        ran = [each for each in leaves if "output_shape" in each._buffers]
        counts = [(int(each.total_params), int(each.total_ops)) for each in ran]
        table = Table(["Layer Name", "Input Shape", "Output Shape", "Params", "Flops"])
        for each, count in zip(ran, counts, strict=True):
            table.add_row([each.full_name(), each.input_shape.tolist(), each.output_shape.tolist(), *count])
    if unknown := dict.fromkeys(type(each).__name__ for each in ran if type(each) not in counters):
        print(f"Counted as zero FLOPs, for want of a function in custom_ops: {', '.join(unknown)}")
    if print_detail:
        table.print_table()
    total = sum(operations for _, operations in counts)
    print(f"Total Flops: {total}     Total Params: {sum(parameters for parameters, _ in counts)}")
    return total
