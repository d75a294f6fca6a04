"""How a tensor and its `grad_fn` print."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from minitensor._errors import one_of
from minitensor.core.formats import bool_, format_or_default, int64
from minitensor.core.graph import Leaf, Node
from minitensor.core.recording import OpNode
from minitensor.core.rounding import Array

from ._device import resolve

# torch's names for the engine's ops, where they are not the same word in capitals.
_BACKWARD_NAMES = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "matmul": "Mm",
    "linear": "Addmm",
    "reshape": "View",
    "view_of": "Slice",
    "take_along_axis": "Gather",
    "cast": "ToCopy",
    "concat": "Cat",
    "clip": "Clamp",
    "p_norm": "LinalgVectorNorm",
    "tile": "Repeat",
    "conv": "Convolution",
    "layer_norm": "NativeLayerNorm",
    "batch_norm": "NativeBatchNorm",
}


class GradFn:
    """A node of the graph, named after its op. One that torch has a kernel for may be several here."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def name(self) -> str:
        """Such as "AddBackward0"."""
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple["GradFn | None", int], ...]:
        """Where it sends the gradient of each input."""
        return tuple((None if edge is None else grad_fn_of(edge), 0) for edge in self._node.edges)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GradFn) and self._node is other._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self._node):#x}>"


@functools.cache
def _class_named(name: str) -> type[GradFn]:
    return type(name, (GradFn,), {})


def grad_fn_of(node: Any) -> GradFn:
    """What a user sees of a node."""
    if isinstance(node, OpNode):
        label = "cast" if node.op.name == "memcpy" else node.op.label
        if label == "getitem":
            picks = node.saved is None or int in map(type, node.known["pattern"])
            label = "index" if len(node.edges) > 1 else "select" if picks else "slice"
        name = f"{_BACKWARD_NAMES.get(label) or label.title().replace('_', '')}Backward0"
    elif isinstance(node, Leaf):
        name = "AccumulateGrad"
    else:  # an output of a custom function, whose one edge leads to the call
        layer = getattr(node.edges[0], "layer", None) if node.edges else None
        name = f"{(layer or type(node)).__name__.strip('_')}Backward"
    return _class_named(name)(node)


@dataclass
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_options = _Options()
_PROFILES = {"default": _Options(), "short": _Options(2, edgeitems=2), "full": _Options(threshold=math.inf)}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set the decimals, the size beyond which a tensor is summarized, and so on, or a profile of them all."""
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    if profile is not None:
        vars(_options).update(vars(_PROFILES[one_of("set_printoptions", "profile", profile, _PROFILES)]))
    vars(_options).update(
        {key: value for key, value in given.items() if value is not None}, sci_mode=sci_mode
    )


def _texts(values: Array) -> tuple[list[str], int]:
    """Each element in the one style that suits them all, and the width to line them up to."""
    items = values.ravel().tolist()
    if values.dtype.kind != "f":
        texts = list(map(str, items))
        return texts, max(map(len, texts))
    ordinary = [item for item in items if item and math.isfinite(item)]  # only these decide
    whole = all(item.is_integer() for item in ordinary)
    small, large = min(map(abs, ordinary), default=1), max(map(abs, ordinary), default=1)
    wide_range = large / small > 1000 or large > 1e8 or small < 1e-4
    scientific = wide_range if _options.sci_mode is None else _options.sci_mode
    style = f".{_options.precision}e" if scientific else "#.0f" if whole else f".{_options.precision}f"
    return [format(item, style) for item in items], max((len(format(x, style)) for x in ordinary), default=1)


def _values(array: Array, indent: int) -> str:
    """Nested brackets, for text that begins at column `indent`."""
    edge = _options.edgeitems
    cut = [array.size > _options.threshold and length > 2 * edge for length in array.shape]
    for axis in np.flatnonzero(cut):
        array = array.take([*range(edge), *range(-edge, 0)], axis)
    texts, width = _texts(array)

    def block(nested: Any, axis: int) -> str:
        if axis == array.ndim:
            return nested.rjust(width)
        parts, below = [block(each, axis + 1) for each in nested], array.ndim - 1 - axis
        if cut[axis]:
            parts.insert(edge, "..." if below else " ...")
        if not below:
            count = max(1, (_options.linewidth - indent - axis) // (width + 2))
            parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
        return "[" + ("," + "\n" * max(below, 1) + " " * (indent + axis + 1)).join(parts) + "]"

    return block(np.array(texts, object).reshape(array.shape).tolist(), 0)


def show(x: Any) -> str:
    """torch's repr: the values, then whatever about the tensor is not the default."""
    prefix, empty = "tensor(", not x.numel()
    plain_dtypes = (format_or_default(),) if empty else (format_or_default(), int64, bool_)
    facts = {
        f"device='{x.device}'": not (x.is_cpu and x._device is resolve(None)),
        f"size={tuple(x.shape)}": x.is_meta or (empty and x.ndim != 1),
        f"dtype={x.dtype}": x._format not in plain_dtypes,
        "requires_grad=True" if x.is_leaf else f"grad_fn=<{x.grad_fn.name()}>": x.requires_grad,
    }
    text = prefix + ("..." if x.is_meta else "[]" if empty else _values(x._real_values(), len(prefix)))
    column = len(text) - text.rfind("\n") + 1
    for fact in filter(facts.get, facts):
        fits = column + len(fact) + 2 <= _options.linewidth
        text += f", {fact}" if fits else f",\n{' ' * len(prefix)}{fact}"
        column = (column + 2 if fits else len(prefix)) + len(fact)
    return text + ")"
