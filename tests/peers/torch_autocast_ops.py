"""Prints, as JSON, the dtypes that each call in `torch_autocast_ops.txt` gives under autocast.

usage: torch_autocast_ops.py DEVICE DTYPE. It runs under real torch and under the runner.
"""

import contextlib
import inspect
import itertools
import json
import logging
import re
import sys
import warnings
from pathlib import Path

import torch

REAL = not torch.__version__.endswith("minitensor")
OWNERS = {"torch": torch, "T": torch.Tensor, "F": torch.nn.functional, "L": torch.linalg}
SHAPES = {"": (4, 4), "0": (), "1": (4,), "3": (2, 4, 4), "4": (1, 4, 4, 4), "5": (1, 4, 2, 2, 2)}
OPERAND = re.compile(r"\b([abc])(\d?)\b(\(.*?\))?")


def table():
    """Each op's full name, with the arguments to try."""
    text = re.sub(r"#.*|\n +", " ", Path(__file__).with_suffix(".txt").read_text())
    for line in text.splitlines():
        names, *calls = map(str.strip, line.split("|"))
        for name in names.split():
            forms = (
                [name] if "." in name else [f"{o}.{name}{end}" for o in ("torch", "T") for end in ("", "_")]
            )
            yield from ((form, calls) for form in forms)


def find(name):
    owner, _, attribute = name.partition(".")
    found = getattr(OWNERS[owner], attribute, None) if owner == "T" or "._" not in name else None
    is_op = (callable(found) or inspect.isdatadescriptor(found)) and not isinstance(found, type)
    return found if is_op and attribute in dir(OWNERS[owner]) else None  # a placeholder is not in dir()


def every_op():
    """The public functions, methods and properties, and the operators."""
    names = [(label, name) for label, owner in OWNERS.items() for name in set(dir(owner)) - set(dir(object))]
    return [
        f"{label}.{name}" for label, name in names if not re.match("_[^_]", name) and find(f"{label}.{name}")
    ]


def mixes(letters, lower):
    """Each mix of float32 and autocast's dtype. Then the other half type, and float64."""
    other = torch.float16 if lower is torch.bfloat16 else torch.bfloat16
    found = list(itertools.product([torch.float32, lower], repeat=len(letters)))
    found += [(dtype,) * len(letters) for dtype in (other, torch.float64)]
    return [dict(zip(letters, each, strict=True)) for each in dict.fromkeys(found)]


def operands(arguments, dtypes, device):
    def floats(letter, shape):
        if REAL and device == "cuda":
            return torch.empty(shape, dtype=dtypes[letter], device=device)
        x = torch.full(shape, 0.25, dtype=dtypes[letter], device=device)
        return x + torch.eye(4, dtype=x.dtype, device=device) / 2 if shape[-2:] == (4, 4) else x  # invertible

    names = {"torch": torch, "floats": floats, "pack": lambda *args, **kwargs: (args, kwargs)}
    for name, shape, dtype in ("i", 4, torch.long), ("i2", (4, 4), torch.long), ("m", (4, 4), torch.bool):
        if re.search(rf"\b{name}\b", arguments):
            names[name] = torch.ones(shape, dtype=dtype, device=device)
    source = OPERAND.sub(lambda it: f"floats({it[1]!r}, {it[3] or SHAPES[it[2]]})", arguments)
    return eval(f"pack({source})", names)


def described(result):
    if isinstance(result, tuple | list):
        return " ".join(map(described, result))
    return str(getattr(result, "dtype", type(result).__name__)).removeprefix("torch.")


def outcome(op, args, kwargs):
    try:
        return described(op(*args, **kwargs) if callable(op) else op.__get__(*args))
    except Exception as error:
        return f"raises {type(error).__name__}: {error}"


@contextlib.contextmanager
def autocast_on(device, dtype):
    if device == "cuda" and REAL:  # fake tensors have a device and a dtype but no values, so need no GPU
        torch.set_autocast_enabled(device, True)
        torch.set_autocast_dtype(device, dtype)
        with torch._subclasses.FakeTensorMode():
            yield
    else:
        with torch.autocast(device, dtype):
            yield


def outcomes(device, lower):
    for name, calls in table():
        for arguments in calls if (op := find(name)) else ():
            for dtypes in mixes(sorted({each[0] for each in OPERAND.findall(arguments)}), lower):
                label = " ".join(
                    f"{letter}={dtype}".replace("torch.", "") for letter, dtype in dtypes.items()
                )
                yield f"{name}({arguments}) {label}", outcome(op, *operands(arguments, dtypes, device))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", ".*It works here, but torch raises")
    logging.disable()  # fake tensors log every error
    device, lower = sys.argv[1], getattr(torch, sys.argv[2])
    with autocast_on(device, lower):
        found = dict(outcomes(device, lower))
    print(json.dumps({"outcomes": found, "unlisted": sorted(set(every_op()) - dict(table()).keys())}))
