"""Write the fields and defaults of real Paddle's DistributedStrategy, for ours to read.

usage: python tools/record_strategy.py
"""

import json
from pathlib import Path

FILE = Path(__file__).resolve().parents[1] / "minitensor" / "distributed" / "fleet" / "strategy.json"


def plain(value):
    """What has no plain form, such as the options of the static compiler, becomes None."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if hasattr(value, "DESCRIPTOR") and "nccl" not in type(value).__name__.lower():
        return {field.name: plain(getattr(value, field.name)) for field in value.DESCRIPTOR.fields}
    if isinstance(value, int | float | str):
        return value
    return list(value) if hasattr(value, "append") else None


def fields():
    from paddle.distributed import fleet

    strategy = fleet.DistributedStrategy()
    found = {name: getattr(strategy, name) for name in dir(strategy) if name[0] != "_" and name != "strategy"}
    return plain({name: value for name, value in found.items() if not callable(value)})


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in fields().items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
