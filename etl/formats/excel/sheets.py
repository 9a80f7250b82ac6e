"""Choose the sheet to read."""

import numpy as np

from etl.errors import EtlError, UsageError, unknown
from etl.formats.excel.cells import Cells, Workbook

_LONGEST_COVER = 50  # rows


def choose_sheet(book: Workbook, wanted: str | int | None, path: str) -> int:
    """Return the place of a sheet: by its name, by its place, or the first that is not hidden."""
    names = book.names
    if not names:
        raise EtlError(f"{path} has no sheet of cells.")
    if wanted is None:
        return _first(book, path)
    if isinstance(wanted, int):
        if wanted < len(names):
            return wanted
    else:
        # Excel itself tells no two names apart by case, and nobody sees a space at the end.
        folded = [name.strip().casefold() for name in names]
        if wanted in names:
            return names.index(wanted)
        if folded.count(wanted.strip().casefold()) == 1:
            return folded.index(wanted.strip().casefold())
    message = unknown("sheet", str(wanted), names)
    listed = "" if "Choose from" in message else f" It has: {', '.join(names[:20])}."
    raise UsageError(f"{path}: {message}{listed}")


def _first(book: Workbook, path: str) -> int:
    """Raise if the first sheet seems to be only a cover for a wider table on another."""
    first, *others = [place for place, visible in enumerate(book.visible) if visible] or [0]
    if not others or not _may_be_cover(cells := next(book.cells(first), None)):
        return first
    for other in others:
        if _width(next(book.cells(other), None)) > _width(cells):
            raise UsageError(
                f'{path}: the first sheet, "{book.names[first]}", seems to hold no table, but '
                f'"{book.names[other]}" does. Pass sheet="{book.names[other]}", or the name of '
                "another."
            )
    return first


def _may_be_cover(cells: Cells | None) -> bool:
    """Whether a sheet is empty, or has a few lines of text, or labels and values under a title."""
    if cells is None:
        return True
    has_title = np.count_nonzero(cells.rows == cells.rows[0]) == 1
    return bool(has_title and _width(cells) <= 2 and cells.rows[-1] < _LONGEST_COVER)


def _width(cells: Cells | None) -> int:
    return 0 if cells is None else int(np.bincount(cells.rows - cells.rows.min()).max())
