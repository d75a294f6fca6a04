"""Recording one call of a model as steps, by watching the dispatcher."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minitensor.core.formats import DType, Format, as_format
from minitensor.core.observers import Call, Observer
from minitensor.core.rounding import Array
from minitensor.core.tensor import Tensor, describe


class TraceError(RuntimeError):
    """The model does something that a saved program cannot."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"jit.save: {reason}")


class Trace(Observer):
    """The steps of `function(*inputs)`. A constant's step is still its array."""

    def __init__(
        self, function: Callable[[], Any], inputs: Sequence[Tensor], parameters: Sequence[Tensor]
    ) -> None:
        self.steps: list[Any] = []
        self.made: list[int] = []  # how many values there were before each step
        self.values: list[Array] = []  # holding them also keeps each id() unique
        self._numbers: dict[int, int] = {}
        self._state = {each._memory for each in parameters}
        self._varying = {each._memory for each in inputs}  # memory whose contents depend on the inputs
        self._thread = threading.get_ident()
        for tensor in *inputs, *parameters:
            self._add(tensor._array)
        with self:
            self.output = function()
        self.result = self._encode(self.output)
        self.shapes = [array.shape for array in self.values]
        self.values.clear()

    def _step(self, step: Any) -> None:
        self.steps.append(step)
        self.made.append(len(self.values))

    def _add(self, array: Array) -> None:
        self._numbers[id(array)] = len(self.values)
        self.values.append(array)

    def _encode(self, value: Any) -> Any:
        """The JSON form, which `_program.decode` reads. A tensor that no step made becomes a constant."""
        match value:
            case Tensor():
                return self._encode(value._array)
            case np.ndarray():
                if id(value) not in self._numbers:
                    self._step(value.copy())
                    self._add(value)
                return {"value": self._numbers[id(value)]}
            case np.generic():
                return value.item()
            case None | int() | float() | str():
                return value
            case tuple():
                return [self._encode(item) for item in value]
            case list():
                return {"list": self._encode(tuple(value))}
            case dict():
                return {"dict": self._encode(tuple(value.items()))}
            case slice():
                return {"slice": self._encode((value.start, value.stop, value.step))}
            case Format() | DType():
                return {"dtype": as_format(value).name}
        if value is ...:
            return {"ellipsis": True}
        raise TraceError(f"cannot save a {type(value).__name__}; return tensors, or lists or dicts of them")

    def _elsewhere(self) -> bool:
        return threading.get_ident() != self._thread

    def on_op(self, call: Call) -> None:
        if self._elsewhere():
            return
        inputs, attrs = self._encode(tuple(call.inputs)), self._encode(call.attrs)
        self._step({"op": call.op.id, "inputs": inputs, "attrs": attrs})
        varies = any(isinstance(x, Tensor) and x._memory in self._varying for x in call.inputs)
        for output in call.outputs:
            self._add(output._array)
            if varies and call.op.name != "shape":
                self._varying.add(output._memory)

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        if self._elsewhere():
            return
        if tensor._memory in self._state:
            raise TraceError(
                f"the model changes its own {describe(tensor)} in eval mode; make that an output"
            )
        target = self._encode(tensor)  # a constant must be copied before it changes
        if values is not None:
            self._step({"write": target, "from": self._encode(values)})
            self._varying.add(tensor._memory)

    def on_read(self, tensor: Tensor) -> None:
        if tensor._memory in self._varying:
            raise TraceError(
                f"the model takes the values of a {describe(tensor)} tensor into Python, as `if`, item() and "
                "numpy() do. A trace cannot branch on a value that depends on the input; use paddle.where."
            )

    def on_region(self, function: str) -> None:
        if not self._elsewhere():
            raise TraceError(f"{function} is not supported in graph mode; use device.deterministic() outside")
