"""Setting the tensor checker's logs of two runs side by side."""

import csv
import io
import math
import os
import re
from pathlib import Path
from typing import Any

from minitensor._common.files.atomic import PathLike, write_atomically
from minitensor._errors import warn

from ._pairing import pairs

_NUMBERS = ("max", "min", "mean", "num_nan", "num_inf", "num_zero")
_TOLERANCE = 1e-2
_LINE = re.compile(  # the op and the tensor may be any text
    r"op=(?P<op>.*?), tensor=.*dtype=(?P<dtype>[^,\]]*)\], numel=(?P<numel>\d+), "
    r"(num_nan=(?P<num_nan>\d+), num_inf=(?P<num_inf>\d+), )?(num_zero=(?P<num_zero>\d+), )?"
    r"max=(?P<max>[^,]+), min=(?P<min>[^,]+), mean=(?P<mean>-?(nan|inf|[\d.]+(e[+-]\d+)?))"
)


def _entries(folder: PathLike) -> list[dict[str, str]]:
    logs = sorted(Path(folder).glob("worker_*.log"))
    if not logs:
        raise ValueError(
            f"compare_accuracy: {os.fspath(folder)} has no worker_*.log. Run the tensor checker with it as "
            "output_dir, and with DebugMode.CHECK_ALL to log healthy tensors too."
        )
    entries = []
    for log in logs:
        for number, line in enumerate(log.read_text("utf-8", "replace").split("\n"), 1):
            if match := _LINE.search(line):
                entries.append(match.groupdict("0"))
            elif "[PRECISION]" in line:
                warn(f"compare_accuracy: line {number} of {log} is incomplete, and is left out")
    return entries


def _numbers(entry: dict[str, str], scale: float = 1) -> list[float]:
    return [float(entry[key]) / (scale if key in _NUMBERS[:3] else 1) for key in _NUMBERS]


def _verdict(first: list[float], second: list[float]) -> str:
    if not all(map(math.isfinite, first + second)) or any(first[3:5] + second[3:5]):
        return "inf or NaN"
    slack = _TOLERANCE * max(abs(first[0]), abs(first[1]))
    return "close" if all(abs(a - b) <= slack for a, b in zip(first[:3], second, strict=False)) else "differs"


def compare_accuracy(
    dump_path: PathLike,
    another_dump_path: PathLike,
    output_filename: PathLike,
    loss_scale: float = 1,
    dump_all_tensors: bool = False,
) -> None:
    """Find where two runs begin to differ, such as a float32 run and an AMP run, from their logs.

    It writes a table with a row for each op that both logged, casts aside. The verdict is "inf or NaN" if
    either result has one. It is "differs" if their maximum, minimum or mean differ by over 1% of the first
    result's largest absolute value, and otherwise "close".

    Args:
        dump_path: The first run's `output_dir` in `TensorCheckerConfig`. Use `DebugMode.CHECK_ALL` there.
        another_dump_path: The second run's.
        output_filename: A name ending in .xlsx gives a workbook, which needs the `excel` extra. Any other
            gives CSV, in which a label that a spreadsheet would take for a formula begins with `'`.
        loss_scale: The second run's loss scale. Its gradients are divided by it.
        dump_all_tensors: As in Paddle, it must be False.

    exp(12) is about 163,000, and float16 ends at 65504:

    >>> import pathlib, tempfile
    >>> from minitensor.amp import debugging
    >>> mode = debugging.DebugMode.CHECK_ALL
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for dtype in "float32", "float16":
    ...         config = debugging.TensorCheckerConfig(True, mode, output_dir=f"{folder}/{dtype}")
    ...         debugging.enable_tensor_checker(config)
    ...         _ = paddle.full([1], 144, dtype).sqrt().exp()
    ...         debugging.disable_tensor_checker()
    ...     table = pathlib.Path(folder, "table.csv")
    ...     debugging.compare_accuracy(f"{folder}/float32", f"{folder}/float16", table)
    ...     [line.split(",")[:3] for line in table.read_text().splitlines()]
    [['op', 'numel', 'verdict'], ['sqrt', '1', 'close'], ['exp', '1', 'inf or NaN']]
    """
    if dump_all_tensors:
        raise NotImplementedError("compare_accuracy: dump_all_tensors=True is not supported")
    runs = [
        [e for e in _entries(path) if not e["op"].startswith("cast")]
        for path in (dump_path, another_dump_path)
    ]
    columns = [f"{run} {key}" for run in ("first", "second") for key in ("dtype", *_NUMBERS)]
    rows: list[list[Any]] = [["op", "numel", "verdict", *columns]]
    for i, j in pairs(*([(entry["op"], int(entry["numel"])) for entry in run] for run in runs)):
        a, b = runs[0][i], runs[1][j]
        first, second = _numbers(a), _numbers(b, loss_scale if b["op"].endswith("_grad") else 1)
        rows.append(
            [a["op"], int(a["numel"]), _verdict(first, second), a["dtype"], *first, b["dtype"], *second]
        )
    if not rows[1:]:
        warn("compare_accuracy: the two logs have no op in common, so nothing was compared")
    with write_atomically(output_filename) as file:
        if os.fspath(output_filename).endswith(".xlsx"):
            _write_workbook(file, rows)
        else:
            csv.writer(text := io.StringIO()).writerows(map(_no_formula, row) for row in rows)
            file.write(text.getvalue().encode())


def _no_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell


def _write_workbook(file: Any, rows: list[list[Any]]) -> None:
    try:
        import xlsxwriter
    except ImportError:
        raise ImportError(
            "compare_accuracy: .xlsx needs `pip install xlsxwriter`; or name a .csv file"
        ) from None
    # Zipped in memory, so that a full disk is an OSError like any other.
    with xlsxwriter.Workbook(zipped := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        if len(rows) > sheet.xls_rowmax:
            raise ValueError(f"compare_accuracy: {len(rows)} rows do not fit a worksheet; name a .csv file")
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if not isinstance(cell, str) and math.isfinite(cell):
                    sheet.write_number(i, j, cell)
                elif (text := str(cell)).startswith("<r>") and text.endswith("</r>"):  # taken for markup
                    sheet.write_rich_string(i, j, text[0], text[1], text[2:])
                else:
                    sheet.write_string(i, j, text)
    file.write(zipped.getvalue())
