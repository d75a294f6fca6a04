"""`python -m torch.distributed.launch`: torchrun's forerunner, which gives the script `--local-rank`."""

from collections.abc import Sequence

from torch.distributed.run import _run


def main(args: Sequence[str] | None = None) -> None:
    """Run the ranks. If the job fails, exit with its status."""
    _run(args, legacy=True)


if __name__ == "__main__":
    main()
