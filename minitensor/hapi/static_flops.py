"""The table that `flops` prints, where Paddle keeps it: codebases print their own counts with it."""

from collections.abc import Sequence

__all__ = ["Table"]


class Table:
    """Rows of text in a frame."""

    def __init__(self, table_heads: Sequence[str]) -> None:
        self._rows = [list(table_heads)]

    def add_row(self, row_str: Sequence[object]) -> None:
        """Add a value for each column."""
        self._rows.append([*map(str, row_str)])

    def print_table(self) -> None:
        """Print the heads and the rows."""
        widths = [max(map(len, column)) + 2 for column in zip(*self._rows, strict=True)]
        heads, *rows = (f"|{'|'.join(map(str.center, row, widths))}|" for row in self._rows)
        rule = f"+{'+'.join('-' * width for width in widths)}+"
        print(rule, heads, rule, *rows, rule, sep="\n")
