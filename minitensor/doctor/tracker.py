"""Where a run is: in which step, layer and pass, and at which line of the user's code."""

import sys
import threading
import traceback
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from minitensor._common.adapters import Adapter, adapter_for
from minitensor._common.module import ModuleBase
from minitensor._errors import users_frame
from minitensor.core.graph import Leaf
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.core.op import Op
from minitensor.core.rounding import Array, largest_size
from minitensor.core.tensor import Memory, Tensor
from minitensor.device import resolve


class Site(NamedTuple):
    op: str
    layer: str | None  # "" is the outermost layer itself, and None is outside all layers
    phase: str
    step: int
    file: str
    line: int
    model: str = ""  # the class of the outermost layer


@dataclass
class Fate:
    """What became of one step. Findings keep it, to say only what happened."""

    scale: float | None = None  # that of a scaler, if one took part
    overflowed: bool = False
    applied: bool = False
    skipped: bool = False  # by at least one optimizer
    forced: bool = False  # an optimizer stepped past the scaler, on a gradient that had overflowed


def memory_of(x: Tensor) -> Memory:
    """What stands for a tensor's values, also when they are reached through torch's `.data`."""
    return x._memory.source or x._memory


def is_a_part(tensor: Tensor) -> bool:
    return getattr(tensor._array.base, "size", 0) > tensor._array.size


class _Thread(threading.local):
    def __init__(self) -> None:
        self.layers: list[tuple[Any, str]] = []  # those being called, with their names
        self.model: Any = None  # that which names them
        self.strangers = 0  # layers without a name, met in this forward pass

    def may_be_new(self, layer: Any) -> bool:
        """Whether to search the model again: not for each passing layer, as in `ReLU()(x)`."""
        self.strangers += 1
        return self.strangers == 1 or any(each is layer for _, each in self.layers[-1][0].named_modules())


def _model_around(layer: Any) -> Any:
    """The outermost model that holds a layer and calls it from a method, as `generate` calls an encoder."""
    model = layer
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_varnames[:1] == ("self",):
            caller = frame.f_locals.get("self")
            if isinstance(caller, ModuleBase) and any(each is model for _, each in caller.named_modules()):
                model = caller
    return model


class Tracker(Observer):
    """Open it before the observers that ask it.

    A step ends when the optimizers have stepped or been skipped, and any scaler has updated. The count
    moves on only when work starts again, so that what follows the update still belongs to the step.
    APEX updates its scale before the optimizer's turn, so there only the turns count.
    """

    def __init__(self) -> None:
        self.step, self.scale, self.dynamic = 0, 1.0, False
        self.fate, self.applied, self.skipped = Fate(), 0, 0
        self.last_applied_scale = 1.0
        self.restarts = 0  # new scalers that began their search for a scale all over again
        self.has_scaler, self.passes = False, 0  # the latter counts calls of an outermost layer
        self.scaling = False  # a loss has been scaled, and the scaler has not finished with it
        self.models: weakref.WeakKeyDictionary[Any, dict[int, str]] = weakref.WeakKeyDictionary()
        self._holders: weakref.WeakKeyDictionary[Any, weakref.ref[Any]] = weakref.WeakKeyDictionary()
        self.profile = resolve(None).profile  # that of the latest op
        self.largest = 0.0  # of its result, if that was rounded to a half
        self._kind: type[Tensor] | None = None  # and its class of tensors
        self._thread, self._due = _Thread(), False
        self._scaled = False  # a scaler's update will end this step
        self._refused = False  # APEX will skip an optimizer's turn
        self._optimizers: set[int] = set()
        self._stepped: set[int] = set()
        # With no scaler or no optimizer, steps show only in what happens to the weights and gradients.
        self._leaves: list[Leaf] = []
        self._weights: set[Memory] = set()
        self._owners: dict[int, Any] | None = None  # by a parameter's id, found once for each forward pass

    @property
    def dialect(self) -> Adapter:
        return adapter_for(self._kind)

    def here(self, op: str, phase: str = "forward") -> Site:
        layers = self._thread.layers
        name, model = (layers[-1][1], type(self._thread.model).__name__) if layers else (None, "")
        frame = users_frame()
        return Site(op, name, phase, self.step, frame.f_code.co_filename, frame.f_lineno, model)

    def site(self, op: Op) -> Site:
        """Where an op is running. A derivative is placed where its forward op ran."""
        node = current_mode().node
        if node is None:
            return self.here(op.name)
        if isinstance(node, Leaf):
            return self.at(node.tensor(), "grad_accumulation", "backward")
        forward = getattr(node, "site", None) or self.here(getattr(node, "op", op).name)
        return Site(forward.op, forward.layer, "backward", self.step, *forward[4:])

    def owner(self, tensor: Tensor | None) -> dict[str, Any]:
        """The layer and the model that have this parameter, if any has."""
        if (owners := self._owners) is None:
            owners = {}
            for model in list(self.models):
                for name, layer in model.named_modules():
                    where = {"layer": name, "model": type(model).__name__}
                    for each in layer._parameters.values():
                        if each is not None:  # a missing bias
                            owners.setdefault(id(each), (weakref.ref(each), where))
            self._owners = owners
        known, where = owners.get(id(tensor), (lambda: None, {}))
        return where if known() is tensor else {}

    def at(self, tensor: Tensor | None, op: str, phase: str) -> Site:
        """Here, but in the layer that owns a parameter."""
        return self.here(op, phase)._replace(**self.owner(tensor))

    def at_update(self, optimizer: Any, parameter: Tensor) -> Site:
        """Where an optimizer has just updated a parameter, under Paddle's name for that op."""
        return self.at(parameter, f"{type(optimizer).__name__.lower()}_", "optimizer")

    def is_gradient(self, x: Any) -> bool:
        """Whether it is the `.grad` of a parameter, or a view of one."""
        grads = (each._grad for model in list(self.models) for _, each in model.named_parameters())
        return isinstance(x, Tensor) and any(
            each is not None and memory_of(each) is memory_of(x) for each in grads
        )

    def layer(self) -> tuple[str, str] | None:
        """The model and the layer that are being called."""
        layers = self._thread.layers
        return (type(self._thread.model).__name__, layers[-1][1]) if layers else None

    def depth(self) -> int:
        """How many layers are being called."""
        return len(self._thread.layers)

    # ---- Layers and lines

    def model_of(self, layer: Any) -> Any:
        """The model in which an outermost layer gets its name."""
        if layer in self.models:
            return layer
        model = self._holders[layer]() if layer in self._holders else None
        if model is None or id(layer) not in self.models.get(model, ()):
            self._holders[layer] = weakref.ref(model := _model_around(layer))
        return model

    def on_enter(self, layer: Any) -> None:
        layers = self._thread.layers
        if not layers:
            self._resume()
            self._look_for_steps_by_hand()
            self.passes += 1
            self._owners, self._thread.strangers = None, 0
            self._thread.model = self.model_of(layer)
        model = self._thread.model
        names = self.models.get(model)
        if names is None or (id(layer) not in names and self._thread.may_be_new(layer)):
            names = self.models[model] = {id(each): name for name, each in model.named_modules()}
        # A layer that is no sublayer counts as part of its caller.
        layers.append((layer, names[id(layer)] if id(layer) in names else layers[-1][1]))

    def on_exit(self, layer: Any, result: Any) -> None:
        del self._thread.layers[-1:]
        if not self._thread.layers:
            self._thread.model = None

    def on_op(self, call: Call) -> None:
        if self._due:
            self._resume()
        out: Any = call.outputs[0]
        self._kind, self.profile = out._plain, out._device.profile
        self.largest = largest_size(out._array) if out._format.is_narrow and not call.op.moves else 0.0
        if out._node is not None:
            if self.fate.applied and not self._optimizers:
                self._look_for_steps_by_hand()
            site = out._node.site = self.site(call.op)
            if call.op.outputs[1:]:  # each has a node, and there is one behind them all
                node: Any
                for node in *(each._node for each in call.results), *out._node.edges:
                    node.site = site

    # ---- Steps

    def _resume(self) -> None:
        if self._due and not self.scaling:
            self._due = False
            if self._scaled or self._stepped >= self._optimizers:
                self._next_step()

    def _next_step(self) -> None:
        self.step, self.scale, self._scaled, self._stepped = self.step + 1, 1.0, False, set()
        self.dynamic = self._refused = False
        self.fate, self._leaves, self._weights = Fate(), [], set()

    def _apply(self) -> None:
        self.applied += not self.fate.applied
        self.fate.applied, self.last_applied_scale = True, self.scale

    def _skip(self) -> None:
        self.skipped += not self.fate.skipped
        self.fate.skipped = True

    def _look_for_steps_by_hand(self) -> None:
        """A script may write to the weights itself, or itself drop the gradients after an overflow."""
        if self.fate.applied and not self._optimizers:
            self._next_step()
        elif self.fate.overflowed and self._leaves and not self.fate.applied:
            grads = [owner._grad for leaf in self._leaves if (owner := leaf.tensor()) is not None]
            if all(grad is None or grad._cleared for grad in grads):
                self._skip()
                self._next_step()

    def on_backward(self, outputs: Sequence[Tensor], seeded: bool) -> None:
        if not self.scaling:
            self._look_for_steps_by_hand()

    def reached(self, arrived: dict[Any, Tensor]) -> None:
        """Note whom a backward pass gave gradients, where no scaler will say what became of them."""
        if self.fate.scale is None:
            self._leaves = [node for node in arrived if isinstance(node, Leaf)]
            owners = () if self._optimizers else (leaf.tensor() for leaf in self._leaves)
            self._weights = {memory_of(owner) for owner in owners if owner is not None}

    def on_write(self, tensor: Tensor, values: Array | None) -> None:
        if memory_of(tensor) in self._weights and not self._optimizers and not self.depth():
            self._apply()

    def finish(self) -> None:
        """The run is over."""
        if not self.fate.applied:
            self._look_for_steps_by_hand()

    def on_constant(self, exact: Any, rounded: Any) -> None:
        self._resume()

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        self._resume()
        self.scale, self.dynamic, self.scaling = scale, dynamic, True
        self.has_scaler, self.fate.scale = True, scale
        self._scaled = not adapter_for(loss._plain).checks_each_backward

    def on_scaler_end(self, overflow: bool) -> None:
        self.scaling = False
        if overflow and not self.fate.forced:
            self._skip()
        self._due |= overflow and self._scaled
        self._refused |= overflow and not self._scaled

    def on_step(self, optimizer: Any) -> None:
        self._resume()
        key = id(optimizer)
        if key in self._stepped and not self._scaled:  # the others have stopped taking turns with it
            self._optimizers = self._stepped
            self._next_step()
        elif key in self._stepped and self.scaling:  # it is stepped past the scaler, which ends no step
            scale = self.scale
            self._next_step()
            self.scale, self.fate.scale, self._scaled = scale, scale, True
        if key in self._optimizers or self._stepped or self.step != 1:  # or else it ends the first round
            self._stepped.add(key)
        self._optimizers.add(key)
        self._due |= self._refused  # no update will follow

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        self._due = True
        if not self.fate.applied:
            self._apply()
