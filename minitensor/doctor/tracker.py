"""Where a run is: in which step, layer and pass, and at which line of the user's code."""

import functools
import sys
import threading
import weakref
from typing import Any, NamedTuple

from minitensor._common.adapters import Adapter, adapter_for
from minitensor._errors import LIBRARY
from minitensor.core.graph import Leaf
from minitensor.core.mode import current_mode
from minitensor.core.observers import Call, Observer
from minitensor.core.op import Op
from minitensor.core.tensor import Tensor
from minitensor.device import resolve


class Site(NamedTuple):
    op: str
    layer: str | None  # "" is the outermost layer itself, and None is outside all layers
    phase: str
    step: int
    file: str
    line: int
    model: str = ""  # the class of the outermost layer


@functools.cache
def _is_ours(file: str) -> bool:
    return file.startswith(LIBRARY)


def users_line() -> tuple[str, int]:
    frame = sys._getframe(1)
    while frame.f_back is not None and _is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


class _Thread(threading.local):
    def __init__(self) -> None:
        self.layers: list[tuple[Any, str]] = []  # those being called, with their names
        self.strangers = 0  # layers without a name, met in this forward pass

    def may_be_new(self, layer: Any) -> bool:
        """Whether to search the model again: not for each passing layer, as in `ReLU()(x)`."""
        self.strangers += 1
        return self.strangers == 1 or any(each is layer for _, each in self.layers[-1][0].named_modules())


class Tracker(Observer):
    """Open it before the observers that ask it.

    A step ends when the optimizers have stepped or been skipped, and any scaler has updated. The count
    moves on only when work starts again, so that what follows the update still belongs to the step.
    APEX updates its scale before the optimizer's turn, so there only the turns count.
    """

    def __init__(self) -> None:
        self.step, self.scale, self.dynamic = 0, 1.0, False
        self.scaling = False  # a loss has been scaled, and the scaler has not finished with it
        self.models: weakref.WeakKeyDictionary[Any, dict[int, str]] = weakref.WeakKeyDictionary()
        self.profile = resolve(None).profile  # that of the latest op
        self._kind: type[Tensor] | None = None  # and its class of tensors
        self._thread, self._due = _Thread(), False
        self._scaled = False  # a scaler's update will end this step
        self._refused = False  # APEX will skip an optimizer's turn
        self._optimizers: set[int] = set()
        self._stepped: set[int] = set()
        self._owners: dict[int, Any] | None = None  # by a parameter's id, found once for each forward pass

    @property
    def dialect(self) -> Adapter:
        return adapter_for(self._kind)

    def here(self, op: str, phase: str = "forward") -> Site:
        layers = self._thread.layers
        name, model = (layers[-1][1], type(layers[0][0]).__name__) if layers else (None, "")
        return Site(op, name, phase, self.step, *users_line(), model)

    def site(self, op: Op) -> Site:
        """Where an op is running. A derivative is placed where its forward op ran."""
        node = current_mode().node
        if node is None:
            return self.here(op.name)
        if isinstance(node, Leaf):
            return self.at(node.tensor(), "grad_accumulation", "backward")
        forward = getattr(node, "site", None) or self.here(getattr(node, "op", op).name)
        return forward._replace(phase="backward", step=self.step)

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
        return isinstance(x, Tensor) and any(each is not None and each._memory is x._memory for each in grads)

    def depth(self) -> int:
        """How many layers are being called."""
        return len(self._thread.layers)

    # ---- Layers and lines

    def on_enter(self, layer: Any) -> None:
        layers = self._thread.layers
        if not layers:
            self._resume()
            self._owners, self._thread.strangers = None, 0
        model = layers[0][0] if layers else layer
        names = self.models.get(model)
        if names is None or (id(layer) not in names and self._thread.may_be_new(layer)):
            names = self.models[model] = {id(each): name for name, each in model.named_modules()}
        # A layer that is no sublayer counts as part of its caller.
        layers.append((layer, names[id(layer)] if id(layer) in names else layers[-1][1]))

    def on_exit(self, layer: Any, result: Any) -> None:
        del self._thread.layers[-1:]

    def on_op(self, call: Call) -> None:
        if self._due:
            self._resume()
        out = call.outputs[0]
        self._kind, self.profile = out._plain, out._device.profile
        if out._node is not None:
            site = self.site(call.op)
            joint = out._node.edges if call.results[1:] else ()  # the one node behind several outputs
            for node in *(each._node for each in call.results), *joint:
                vars(node)["site"] = site

    # ---- Steps

    def _resume(self) -> None:
        if self._due and not self.scaling:
            self._due = False
            if self._scaled or self._stepped >= self._optimizers:
                self._next_step()

    def _next_step(self) -> None:
        self.step, self.scale, self._scaled, self._stepped = self.step + 1, 1.0, False, set()
        self.dynamic = self._refused = False

    def on_constant(self, exact: Any, rounded: Any) -> None:
        self._resume()

    def on_scale(self, loss: Tensor, scale: float, dynamic: bool) -> None:
        self._resume()
        self.scale, self.dynamic, self.scaling = scale, dynamic, True
        self._scaled = not adapter_for(loss._plain).checks_each_backward

    def on_scaler_end(self, overflow: bool) -> None:
        self.scaling = False
        self._due |= overflow and self._scaled
        self._refused |= overflow and not self._scaled

    def on_step(self, optimizer: Any) -> None:
        self._resume()
        key = id(optimizer)
        if key in self._stepped and not self._scaled:  # the others have stopped taking turns with it
            self._optimizers = self._stepped
            self._next_step()
        if key in self._optimizers or self._stepped or self.step != 1:  # or else it ends the first round
            self._stepped.add(key)
        self._optimizers.add(key)
        self._due |= self._refused  # no update will follow

    def on_update(self, optimizer: Any, parameter: Tensor) -> None:
        self._due = True
