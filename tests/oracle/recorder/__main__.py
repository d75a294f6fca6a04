"""Record real Paddle again: run `python -m oracle.recorder` in the tests folder."""

import argparse
import contextlib
import io
import json
import warnings
from pathlib import Path

from oracle import FOLDER
from oracle.recorder import checkpoints, corners, dtypes, flags, optimizers, scaler
from oracle.simulated_npu import import_paddle


def write_rows(path, rows):
    """One row a line, so that a diff shows which rows changed."""
    lines = ",\n".join(json.dumps(row, separators=(",", ":"), allow_nan=False) for row in rows)
    path.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m oracle.recorder", description=__doc__)
    parser.add_argument("--out", type=Path, default=FOLDER, help="where to write (default: over the data)")
    out = parser.parse_args().out
    (out / "checkpoints").mkdir(parents=True, exist_ok=True)

    paddle = import_paddle()
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):  # Paddle prints op tables and overflow notices
        flags.write(paddle, FOLDER.parents[1] / "minitensor/base" if out == FOLDER else out)
        write_rows(out / "paddle_corners.json", corners.rows(paddle))  # first, while Paddle is untouched
        write_rows(out / "paddle_dtype_flow.json", dtypes.rows(paddle))
        write_rows(out / "paddle_scaler.json", scaler.rows(paddle))
        write_rows(out / "checkpoints/expected.json", checkpoints.rows(paddle, out / "checkpoints"))
        paddle.set_device("cpu")  # optimizer arithmetic comes from the stock kernels alone
        write_rows(out / "paddle_optimizers.json", optimizers.rows(paddle))


if __name__ == "__main__":
    main()
