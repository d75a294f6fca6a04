"""Arrays that tell a kernel from its rule: awkward values, in awkward layouts."""

import numpy as np
from hypothesis import note

from minitensor.core.formats import as_format


def _specials(format):
    least = format.smallest_normal * format.eps
    return np.array([0, least, 3 * least, format.smallest_normal, 1, format.max, np.inf, np.nan])


def _any_bits(random, shape, format):
    return random.integers(0, 256, (*shape, format.storage.itemsize), np.uint8).view(format.storage)[..., 0]


def _signs(random, shape):
    return random.choice([-1.0, 1.0], shape)


# One NaN hides every other term of its sum, so most arrays are of one finite kind, with a few strays at most.
KINDS = {
    "ordinary": lambda random, shape, format: random.normal(0, 3, shape),
    "minus zero": lambda random, shape, format: np.full(shape, -0.0),
    "zeros": lambda random, shape, format: 0 * _signs(random, shape),
    "ties": lambda random, shape, format: random.integers(0, 3, shape) * _signs(random, shape),
    "subnormal": lambda random, shape, format: (
        random.normal(0, 9 * format.eps, shape) * format.smallest_normal
    ),
    "tiny products": lambda random, shape, format: random.normal(0, format.smallest_normal**0.5, shape),
    "huge products": lambda random, shape, format: random.normal(0, format.max**0.5 / 2, shape),
    "huge": lambda random, shape, format: random.uniform(-1, 1, shape) * format.max,
    "far apart": lambda random, shape, format: 2 ** random.uniform(-24, 9, shape) * _signs(random, shape),
    "special": lambda random, shape, format: random.choice(_specials(format), shape) * _signs(random, shape),
    "any bits": _any_bits,
}


def _strided(array):
    return np.repeat(array[..., None], 2, -1)[..., 0]


def _reversed(array):
    backwards = (*[slice(None, None, -1)] * array.ndim, ...)
    return array[backwards].copy()[backwards]


def _broadcast(array):
    return np.broadcast_to(array[:1] if array.ndim else array, array.shape)


def _read_only(array):
    array.flags.writeable = False
    return array


def _unaligned(array, gap=0):
    """It begins at an odd address. With a gap, its elements are also no whole number of elements apart."""
    step = array.itemsize + gap
    moved = np.ndarray(array.size, array.dtype, bytearray(array.size * step + 1), 1, (step,))
    moved[...] = array.ravel()
    return moved.reshape(array.shape)


WRITABLE = {
    "plain": lambda array: array,
    "transposed": lambda array: array.copy("F"),
    "strided": _strided,
    "reversed": _reversed,
    "unaligned": _unaligned,
    "in records": lambda array: _unaligned(array, 1),
}
LAYOUTS = WRITABLE | {"broadcast": _broadcast, "read-only": _read_only}


def array_maker(choose, shape, dtype, layouts=LAYOUTS):
    """A function that makes the same array each time, since what is tested may write to it."""
    kind, strays = choose.choice([*KINDS, "ordinary", "minus zero"]), choose.choice([0, 0, 1, 3])
    layout = choose.choice([*layouts, *list(layouts)[:2] * 2])
    note(f"{dtype}{list(shape)}: {kind}, with {strays} strays, {layout}")
    random, format = np.random.default_rng(choose.getrandbits(32)), as_format(dtype)
    with np.errstate(all="ignore"):
        values = np.asarray(KINDS[kind](random, shape, format)).astype(format.storage)
        if values.size:
            values.flat[random.integers(0, values.size, strays)] = KINDS["special"](random, strays, format)
    return lambda: layouts[layout](values.copy())
