"""`python -m minitensor`, which is the `minitensor` command."""

from .compat import main

if __name__ == "__main__":
    raise SystemExit(main())
