"""A chip's matrix unit as data, and the switches that let it shorten float32."""

import os
from typing import Any, NamedTuple

from ._blocks import Setting


class Adder(NamedTuple):
    """How a tensor core adds products of one format. `core.tensor_cores.block_product` is the rule."""

    block: int  # products that are added in one step
    fraction_bits: int  # what each keeps, below the largest exponent of its block
    floor: int = -132  # the least that this exponent can be


class ShortFloat(NamedTuple):
    """float32 with fewer fraction bits, as a matrix unit takes it in."""

    name: str
    fraction_bits: int
    rounds: bool  # to nearest even, and subnormals to zero; otherwise the other bits are just ignored


SHORT_FLOATS = {"tf32": ShortFloat("tf32", 10, rounds=False), "hf32": ShortFloat("hf32", 11, rounds=True)}


class MatrixUnit(NamedTuple):
    """How a chip multiplies the matrices of one op. `core.summation.contract` follows it."""

    float32_as: str = "float32"  # the format in which it really takes and gives float32
    operands: str = "float32"  # the op's format, which its rule or derivative may have widened
    adder: Adder | None = None  # with none, it adds one term at a time
    short: ShortFloat | None = None  # if there is one, it and the adder apply only while the switch is on
    switch: str = "matmul"  # or "conv", or "rnn"


# By the names of a short float and of a switch. Paddle, torch and torch_npu agree on these.
SWITCH_DEFAULTS = {
    ("tf32", "matmul"): False, ("tf32", "conv"): True, ("tf32", "rnn"): True,
    ("hf32", "matmul"): False, ("hf32", "conv"): True, ("hf32", "rnn"): False,
}  # fmt: skip

# Those that the program has set. A dialect may keep its own wording of them here too, under its name.
chosen_switches: Setting[dict[tuple[str, str], Any]] = Setting({})


def get_switch(short: str, switch: str) -> bool:
    """Whether the program lets this kind of float32 product run in a short float, on a chip that has it."""
    return chosen_switches.get().get((short, switch), SWITCH_DEFAULTS[short, switch])


def set_switch(short: str, switch: str, allowed: bool) -> None:
    chosen_switches.set({**chosen_switches.get(), (short, switch): allowed})


def shortens(unit: MatrixUnit) -> bool:
    """Whether it takes its float32 operands as a short float just now."""
    if unit.short is None or not get_switch(unit.short.name, unit.switch):
        return False
    return unit.short.name != "tf32" or os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
