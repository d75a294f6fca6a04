"""Recordings of real Paddle, and the scenarios that produced them. See README.md."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
CHECKPOINTS = FOLDER / "checkpoints"


def read_rows(file):
    return json.loads((FOLDER / file).read_text(encoding="utf-8"))
