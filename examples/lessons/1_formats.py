"""Lesson 1. What can 16 bits hold? float16 and bfloat16, bit by bit."""

import numpy as np

import minitensor as paddle
from course import command_line, figure, heading

PLOT = command_line(__doc__)

# After one sign bit, the two formats share out the other 15 differently: (exponent, fraction).
FORMATS = {"float16": (5, 10), "bfloat16": (8, 7)}


def decode(bits: int, dtype: str) -> float:
    """The value of 16 bits. This is all there is to a float format."""
    exponent_bits, fraction_bits = FORMATS[dtype]
    sign = -1 if bits >> 15 else 1
    exponent = (bits >> fraction_bits) % 2**exponent_bits
    fraction = bits % 2**fraction_bits / 2**fraction_bits
    bias = 2 ** (exponent_bits - 1) - 1
    if exponent == 2**exponent_bits - 1:  # all ones
        return np.nan if fraction else sign * np.inf
    if exponent == 0:  # zero and the subnormals, which have no leading 1
        return sign * fraction * 2.0 ** (1 - bias)
    return sign * (1 + fraction) * 2.0 ** (exponent - bias)


heading("The bits")
values, agrees = {}, {}
for dtype, (exponent_bits, fraction_bits) in FORMATS.items():
    values[dtype] = np.array([decode(bits, dtype) for bits in range(2**16)])
    stored = paddle.to_tensor(np.arange(2**16, dtype="uint16").view("int16")).view(dtype)
    agrees[dtype] = np.array_equal(stored.tolist(), values[dtype], equal_nan=True)

    one, inf = (int(np.argmax(values[dtype] == value)) for value in (1, np.inf))
    landmarks = {
        "smallest subnormal": 1,
        "smallest normal": 1 << fraction_bits,
        "one": one,
        "the next after one": one + 1,
        "the last but one": inf - 2,
        "largest": inf - 1,
        "infinity": inf,
        "not a number": inf + 1,
    }
    print(f"{dtype}: sign, {exponent_bits} exponent bits, {fraction_bits} fraction bits")
    for name, bits in landmarks.items():
        text = f"{bits:016b}"
        fields = text[0], text[1 : 1 + exponent_bits], text[1 + exponent_bits :]
        print(f"  {name:<20}{' '.join(fields)}  {decode(bits, dtype):.8g}")
    print(f"  decode() agrees with a tensor on all 65,536 patterns: {agrees[dtype]}")

heading("Rounding")
rounded = {}
print(f"{'value':<10}{'float16':<18}bfloat16")
for value in 0.1, 1.001, 257, 2049, 2051, 65519, 65520, 1e-7, 3e-8, 2e-8:
    rounded[value] = [paddle.to_tensor(value, "float64").astype(dtype).item() for dtype in FORMATS]
    print("{:<10g}{:<18.8g}{:.8g}".format(value, *rounded[value]))

if PLOT:
    with figure(PLOT) as axes:
        for dtype in FORMATS:
            sizes = values[dtype][(values[dtype] > 2.0**-34) & (values[dtype] < 2.0**24)]
            axes.plot(sizes[:-1], np.diff(sizes) / sizes[:-1], label=dtype)
        axes.axvspan(2.0**-24, 2.0**-14, color="0.93")
        axes.text(2.0**-14.3, 0.5, "float16's\nsubnormals", ha="right", va="top")
        axes.text(65504, 6e-4, " ends at 65504")
        axes.set(xscale="log", yscale="log", xlabel="x", ylabel="gap to the next value, over x")
        axes.legend()
