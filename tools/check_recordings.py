"""Hold the tensor cores' rule to dot products that were recorded on real GPUs.

usage: python tools/check_recordings.py PATH

PATH is a copy of https://github.com/north-numerical-computing/MATLAB-tensor-core (checked at b12b5a7), where
Faizan A. Khattak and Mantas Mikaitis publish their recordings. The status is 0 only if every bit agrees.
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from minitensor.core.formats import as_format
from minitensor.core.summation import ordered_product
from minitensor.core.tensor_cores import block_product, shorten
from minitensor.device import resolve

FORMATS = {
    "fp16": "float16", "bf16": "bfloat16", "tf32": "float32", "E4M3": "float8_e4m3fn", "E5M2": "float8_e5m2",
}  # fmt: skip
SETS = [
    (chip, name)
    for chip, count in [("V100", 1), ("A100", 3), ("L40S", 5), ("H100", 5)]
    for name in [*FORMATS][:count]
]


class Recording(NamedTuple):
    """`d = c + sum(a * b)` for each row, in float32."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray


def read(folder: Path, chip: str, name: str) -> Recording:
    def floats(letter: str, kind: str, base: int) -> np.ndarray:
        path = folder / chip / name / f"{letter}_{chip}_{kind}.txt"
        try:
            rows = [
                [int(word, base) for word in line.split()]
                for line in path.read_text().splitlines()
                if line.strip()
            ]
            return np.array(rows, np.uint32).view(np.float32)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{path} is no table of float32 bits in base {base}: {error}") from None

    a, b, c, d = floats("a", name, 16), floats("b", name, 16), floats("c", "fp32", 2), floats("d", "fp32", 2)
    if not (a.size and a.shape == b.shape and c.shape == d.shape == (len(a), 1)):
        raise ValueError(f"the files in {folder / chip / name} are empty, or not equally long")
    starts_at_zero = chip == "H100" and name.startswith("E")  # whatever the file says
    return Recording(a, b, np.zeros_like(c) if starts_at_zero else c, d)


def agreement(chip: str, name: str, recording: Recording) -> tuple[int, int]:
    """How many results have every bit right: by the chip's rule, and by an ordered sum."""
    unit = resolve(chip).unit_for(FORMATS[name], "matmul")
    a, b, c, d = recording
    if unit.short:
        a, b = shorten(a, unit.short), shorten(b, unit.short)
    storage = as_format(FORMATS[name]).storage
    by_rule = block_product(
        a.astype(storage)[:, None], b.astype(storage)[..., None], unit.adder, c[..., None]
    )
    in_order = ordered_product(np.hstack([c, a])[:, None], np.hstack([np.ones_like(c), b])[..., None])
    return tuple(int((each[:, 0].view(np.uint32) == d.view(np.uint32)).sum()) for each in (by_rule, in_order))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path, help="the repository, or its folder model_validation")
    folder = parser.parse_args(arguments).path
    folder = inner if (inner := folder / "model_validation").is_dir() else folder
    try:
        recordings = {each: read(folder, *each) for each in SETS}
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the recordings: {error}")
    print(f"{'chip':<6}{'format':<8}{'recorded':>9}{'same bits':>11}{'an ordered sum':>16}")
    whole = 0
    for (chip, name), recording in recordings.items():
        (ours, in_order), count = agreement(chip, name, recording), len(recording.d)
        print(f"{chip:<6}{name:<8}{count:>9}{ours:>11}{in_order / count:>16.1%}")
        whole += ours == count
    print(f"{whole} of {len(SETS)} sets agree in every bit")
    return int(whole < len(SETS))


if __name__ == "__main__":
    sys.exit(main())
