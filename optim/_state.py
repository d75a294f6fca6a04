"""What a Paddle optimizer keeps for one parameter, and the names that Paddle gives it."""

import itertools
from collections.abc import Iterator, MutableMapping
from typing import Any

import numpy as np

from minitensor._tensor import Tensor
from minitensor._tensor.names import generate
from minitensor.core.formats import float32
from minitensor.core.rounding import round_to, widen
from minitensor.core.tensor import describe

MASTER = "fp32_master"

_serials = itertools.count()


class State:
    """A parameter's accumulators, such as Adam's moments, and its master weight.

    A half weight has 11 or 8 significant bits, so a small update rounds to no change at all. The master
    is a float32 copy in which such updates add up. The parameter is the master, rounded.
    """

    def __init__(self, parameter: Tensor, prefix: str) -> None:
        self.parameter, self.prefix = parameter, prefix  # the prefix comes from the optimizer's name
        self.slots: dict[str, Tensor] = {}
        self.master: Any = None
        self.counts: dict[str, int] = {}  # the number that ends the name of each slot, and of the master
        self.loaded: dict[str, str] = {}  # a checkpoint's key for each slot, until a step asks for the slot
        self.fitted: Any = None  # what the parameter was like when its slots were last checked
        self.decay = 0.0, 0.0  # the L1 and L2 decay that the next update is to add to the gradient
        self._seen: Any = None

    def mark_current(self) -> None:
        """Note that the master explains the parameter as it is now."""
        own, master = self.parameter._memory, self.master._memory
        self._seen = (own, own.version), (master, master.version)

    def current_master(self) -> Tensor:
        """The master, made at first use. It follows a write to the parameter, unless it has had one too."""
        values, before = self.parameter._array, self._seen
        if self.master is None or self.master._array.shape != values.shape:
            # As in Paddle, from values that are already rounded.
            self.master, before = self.parameter._like(np.array(widen(values))), None
            if MASTER not in self.counts:
                self.counts[MASTER] = self.next_count(MASTER)
        self.mark_current()
        own, master = self._seen
        if before and before[0] != own and not (before[1] != master and before[1][0] is master[0]):
            changed = round_to(self.master._array, self.parameter._format) != values
            np.copyto(self.master._array, widen(values), where=changed)
        return self.master

    def stem(self, slot: str) -> str:
        """A slot's name without its count, such as linear_0.w_0_moment1."""
        name = self.parameter.name
        return f"{name}_{MASTER}" if slot == MASTER else f"{self.owner()}_{self.prefix}{slot}"

    def owner(self) -> str:
        """The name of the tensor that the rule updates."""
        return self.parameter.name if self.master is None else self.key(MASTER)

    def key(self, slot: str) -> str:
        """A slot's name in a checkpoint."""
        return f"{self.stem(slot)}_{self.counts.get(slot, 0)}"

    def next_count(self, slot: str) -> int:
        """0 for the parameter's first optimizer, 1 for its second. One of the same name counts apart."""
        serial = vars(self.parameter).setdefault("_serial", next(_serials))
        return int(generate(f"{serial}:{self.stem(slot)}").rpartition("_")[2])

    def holds(self, slot: str) -> bool:
        return self.master is not None if slot == MASTER else slot in self.slots

    def named(self, slot: str) -> Tensor:
        """The live tensor of a slot or of the master, with its name up to date."""
        tensor = self.current_master() if slot == MASTER else self.slots[slot]
        tensor.name, tensor._device = self.key(slot), self.parameter._device
        return tensor


class ByName(MutableMapping[str, Tensor]):
    """One slot of every state, or the masters, as the dict that Paddle keeps. Writes go to the states."""

    def __init__(self, states: dict[Tensor, State], names: dict[str, Tensor], slot: str) -> None:
        self._states, self._names, self._slot = states, names, slot

    def _name(self, state: State) -> str:
        return state.parameter.name if self._slot == MASTER else state.owner()

    def _find(self, name: str) -> State:
        state = self._states.get(self._names.get(name))  # type: ignore[arg-type]
        if state is None or self._name(state) != name:  # `names` only saves searching
            self._names.update({self._name(state): each for each, state in self._states.items()})
            state = self._states.get(self._names.get(name))  # type: ignore[arg-type]
        if state is None or self._name(state) != name:
            raise KeyError(name)
        return state

    def __getitem__(self, name: str) -> Tensor:
        if not (state := self._find(name)).holds(self._slot):
            raise KeyError(name)
        return state.named(self._slot)

    def __setitem__(self, name: str, tensor: Tensor) -> None:
        state = self._find(name)
        shape = (state.slots.get(self._slot, state.parameter))._array.shape
        fits = isinstance(tensor, Tensor) and tensor._format.is_float and tensor._array.shape == shape
        if not fits or (self._slot == MASTER and tensor._format is not float32):
            wanted = "float32" if self._slot == MASTER else "float"
            raise ValueError(
                f"the {self._slot} of {name} must be {wanted}{list(shape)}, got {describe(tensor)}"
            )
        if self._slot == MASTER:
            state.master = tensor._detached()
            state.mark_current()
        else:
            state.slots[self._slot] = tensor._detached()
        state.fitted = None

    def __delitem__(self, name: str) -> None:
        self[name]
        state = self._find(name)
        if self._slot == MASTER:
            state.master = None
        else:
            del state.slots[self._slot]
        state.fitted = None

    def __iter__(self) -> Iterator[str]:
        return iter([self._name(state) for state in self._states.values() if state.holds(self._slot)])

    def __len__(self) -> int:
        return sum(state.holds(self._slot) for state in self._states.values())

    def copy(self) -> dict[str, Tensor]:
        return dict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    def __repr__(self) -> str:
        return repr(self.copy())
