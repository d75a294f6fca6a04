"""`python -m paddle.distributed.fleet.launch`, the launcher's older name."""

from minitensor.distributed.launch import _main

__all__: list[str] = []

if __name__ == "__main__":
    raise SystemExit(_main())
