"""`python -m minitensor`, which is the `minitensor` command."""

from minitensor.compat._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
