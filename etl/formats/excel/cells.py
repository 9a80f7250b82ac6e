"""The cells of a sheet as a workbook stores them, whatever the workbook's format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from etl.formats.excel.number_formats import NumberFormats
from etl.values.arrays import Vector

MOST_ROWS, MOST_COLUMNS = 1 << 20, 1 << 14

NUMBER, SHARED, TEXT, BOOLEAN, UNCOMPUTED, FORMULA = range(6)
"""What a cell's text is. A shared one is an index in the workbook's table of strings.

A formula's is the number that was saved for it. A `Workbook` gives it as a number or as uncomputed.
"""


@dataclass(frozen=True)
class Cells:
    """Cells in reading order. Rows and columns count from 0, and `styles` index number formats."""

    rows: Vector
    columns: Vector
    kinds: Vector
    styles: Vector
    texts: pa.Array


class Workbook(Protocol):
    """An open workbook. Its sheets of cells go by their places among the `names`."""

    names: list[str]
    visible: list[bool]
    formats: NumberFormats

    def cells(self, sheet: int) -> Iterator[Cells]:
        """Yield all cells of a sheet that have a value, from the top."""

    def columns(self, sheet: int) -> tuple[int, int] | None:
        """Return the first and last column that a sheet says it uses, once it has given cells."""

    def strings(self, count: int) -> pa.Array:
        """Return at least the first so many of the shared strings."""


class DamageError(Exception):
    """A workbook is not as its format says. The one who opened it adds its name."""


def column_letters(column: int) -> str:
    """Name a column as Excel does: 0 is A, and 26 is AA."""
    before, last = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)
