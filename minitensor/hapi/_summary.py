"""A table of a network's layers, with their shapes and numbers of parameters."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from minitensor import nn
from minitensor._tensor.random import rand
from minitensor.static import InputSpec

from .dynamic_flops import dry_run


def _shapes(value: Any) -> Any:
    if isinstance(value, list | tuple | Mapping):
        return [*map(_shapes, value.values() if isinstance(value, Mapping) else value)]
    return list(getattr(value, "shape", ()))


def _is_shape(value: Any) -> bool:
    return not any(isinstance(each, list | tuple | InputSpec) for each in value)


def _sizes(shapes: Any) -> Iterator[int]:
    if not _is_shape(shapes):
        for each in shapes:
            yield from _sizes(each)
    elif shapes:
        yield math.prod(shapes)


def _example(size: Any, dtype: Any) -> Any:
    """A random tensor for a shape, or a list of them for a list of shapes."""
    several = isinstance(dtype, list | tuple)
    if isinstance(size, InputSpec):
        return _example(size.shape, dtype or size.dtype)
    if not isinstance(size, list | tuple):
        return _example((size,), dtype)
    if isinstance(size, list) or not _is_shape(size):
        if several and len(dtype) < len(size):
            raise ValueError(f"summary: {len(size)} inputs need as many dtypes, got {dtype}")
        return [*map(_example, size, dtype if several else [dtype] * len(size))]
    known = [each for each in size if each not in (None, -1)]
    if len(size) - len(known) > 1 or min(known, default=1) < 1:
        raise ValueError(f"summary: lengths must be positive, and only one may be None or -1, got {size}")
    shape = [1 if each in (None, -1) else each for each in size]
    return rand(shape, "float32").astype((dtype[0] if several else dtype) or "float32")


def summary(net: nn.Layer, input_size: Any = None, dtypes: Any = None, input: Any = None) -> dict[str, int]:
    """Run the network once, print a row for each layer that ran, and return the numbers of parameters.

    As in Paddle, the totals are those of the rows, and sizes are reckoned at four bytes an element.

    Args:
        input_size: A shape as a tuple, or an `InputSpec`; or a list of those, one for each argument.
        dtypes: The dtype of the inputs, or a list of them.
        input: The network's one argument, in place of a random one.
    """
    if input is None and input_size is None:
        raise ValueError("input_size and input cannot be None at the same time")
    arguments = [input]
    if input is None:
        arguments = example if isinstance(example := _example(input_size, dtypes), list) else [example]
    rows: dict[str, tuple[Any, Any, int, int]] = {}

    def note(layer: Any, inputs: Any, output: Any) -> None:
        number = layer.full_name().rpartition("_")[2]
        own = [each for each in layer._parameters.values() if each is not None]
        rows[f"{type(layer).__name__}-{(int(number) if number.isdecimal() else len(rows)) + 1}"] = (
            _shapes(inputs),
            _shapes(output),
            sum(math.prod(each.shape) for each in own),
            sum(math.prod(each.shape) for each in own if not each.stop_gradient),
        )

    with dry_run(net) as undo:
        for layer in net.sublayers(True):
            holder = isinstance(layer, nn.Sequential | nn.LayerList) or (layer is net and net.sublayers())
            if not holder or getattr(layer, "could_use_cudnn", False):  # an RNN holds its cells' weights
                undo.callback(layer.register_forward_post_hook(note).remove)
        net(*arguments)

    table = [["Layer (type)", "Input Shape", "Output Shape", "Param #"]]
    table += [[name, str(row[0]), str(row[1]), f"{row[2]:,}"] for name, row in rows.items()]
    columns = zip((15, 20, 20, 15), *table, strict=True)
    widths = [max(least, *map(len, column)) for least, *column in columns]
    heads, *lines = (" ".join(f"{x:^{width}}" for x, width in zip(row, widths, strict=True)) for row in table)
    thin, thick = (mark * (sum(widths) + 5) for mark in "-=")
    total, trainable = (sum(row[column] for row in rows.values()) for column in (2, 3))
    elements = {
        "Input size": sum(_sizes(_shapes(arguments))),
        "Forward/backward pass size": 2 * sum(size for row in rows.values() for size in _sizes(row[1])),
        "Params size": total,
    }
    elements["Estimated Total Size"] = sum(elements.values())
    print(thin, heads, thick, *lines, thick, f"Total params: {total:,}", sep="\n")
    print(f"Trainable params: {trainable:,}\nNon-trainable params: {total - trainable:,}", thin, sep="\n")
    print(*(f"{name} (MB): {count * 4 / 2**20:.2f}" for name, count in elements.items()), thin, "", sep="\n")
    return {"total_params": total, "trainable_params": trainable}
