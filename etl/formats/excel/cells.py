"""The cells of a sheet as a workbook stores them, whatever the workbook's format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from etl.errors import EtlError, UsageError, unknown
from etl.formats.excel.number_formats import NumberFormats
from etl.values.arrays import Vector

MOST_ROWS, MOST_COLUMNS = 1 << 20, 1 << 14

NUMBER, SHARED, TEXT, BOOLEAN, UNCOMPUTED = range(5)
"""What a cell's text is. A shared one is an index in the workbook's table of strings."""


@dataclass(frozen=True)
class Cells:
    """Cells in reading order. Rows and columns count from 0, and `styles` index number formats."""

    rows: Vector
    columns: Vector
    kinds: Vector
    styles: Vector
    texts: pa.Array


class Sheet(Protocol):
    """An open sheet. `columns` are the first and last that it says it uses, which may be wrong."""

    name: str
    others: list[str]
    formats: NumberFormats
    columns: tuple[int, int] | None

    def cells(self) -> Iterator[Cells]:
        """Yield all cells that have a value, from the top."""

    def strings(self, count: int) -> pa.Array:
        """Return at least the first so many of the shared strings."""


class DamageError(Exception):
    """A workbook is not as its format says. The one who opened it adds its name."""


def choose_sheet(path: str, names: list[str], visible: list[bool], wanted: str | int | None) -> int:
    """Return the place of a sheet: by its name, by its place, or the first that is not hidden."""
    if not names:
        raise EtlError(f"{path} has no sheet of cells.")
    if wanted is None:
        return visible.index(True) if any(visible) else 0
    if isinstance(wanted, int):
        if wanted < len(names):
            return wanted
    elif wanted in names:
        return names.index(wanted)
    else:
        # Excel itself tells no two names apart by case, and nobody sees a space at the end.
        folded = [name.strip().casefold() for name in names]
        if folded.count(wanted.strip().casefold()) == 1:
            return folded.index(wanted.strip().casefold())
    message = unknown("sheet", str(wanted), names)
    listed = "" if "Choose from" in message else f" It has: {', '.join(names[:20])}."
    raise UsageError(f"{path}: {message}{listed}")


def column_letters(column: int) -> str:
    """Name a column as Excel does: 0 is A, and 26 is AA."""
    before, last = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)
