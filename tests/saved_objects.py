"""Classes of the kinds that real checkpoints hold. It imports no framework, so that peers can use it too."""

import dataclasses
import enum
from fractions import Fraction
from subprocess import Popen  # noqa: F401  (listing this module must not list what it imports)
from typing import Any, NamedTuple

RAN = []


class Strategy(enum.StrEnum):
    NO = "no"
    STEPS = "steps"


@dataclasses.dataclass
class Arguments:
    class Level(enum.Enum):
        O1 = 1

    strategy: Strategy = Strategy.STEPS
    level: Level = Level.O1
    extra: Any = None


@dataclasses.dataclass(slots=True, frozen=True)
class Frozen:
    value: Any


class Slotted:
    __slots__ = ("value",)


class Best(NamedTuple):
    epoch: int
    score: Any


class AttrDict(dict):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.__dict__ = self


class EasyDict(dict):
    def __setitem__(self, name, value):
        super().__setitem__(name, value)
        vars(self)[name] = value


class History(list):
    pass


class Witness:
    """It notes that its code ran, and calls whatever a file gives it."""

    def __init__(self, function=None):
        RAN.append(function and function())

    def __reduce__(self):
        return Witness, ()


def helper():
    RAN.append("helper")


def everything(extra):
    easy = EasyDict()
    easy["extra"] = extra
    return [Frozen(extra), Best(3, extra), AttrDict(extra=extra), easy, History([extra]), Fraction(1, 3)]
