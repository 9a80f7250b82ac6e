"""Open a workbook of Excel 97 to 2003, with xlrd. A sheet has at most 65,536 rows."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from etl.errors import EtlError
from etl.formats.excel.cells import BOOLEAN, NUMBER, TEXT, Cells, DamageError
from etl.formats.excel.number_formats import NumberFormats
from etl.values.strings import texts

_ROWS_AT_ONCE = 4096
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


class Xls:
    """A workbook, all of which is in memory."""

    def __init__(self, stream: BinaryIO, path: str) -> None:
        data = stream.read()
        if _ENCRYPTED in data:
            raise EtlError(f"{path} is protected by a password. Save a copy without one.")
        try:
            import xlrd
        except ImportError:
            raise EtlError(
                f"{path} is an xls workbook, which needs xlrd. "
                'Run: pip install xlrd (the extra "dask-etl[excel]" includes it).'
            ) from None
        try:
            _refuse_loops(xlrd.compdoc.CompDoc(data, io.StringIO()).SSAT)
            book = xlrd.open_workbook(
                file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
            )
        except Exception as error:  # Bad bytes lead xlrd to errors of every kind.
            raise DamageError(error) from None
        self.names, self._sheets = book.sheet_names(), book.sheets()
        self.visible = [not each.visibility for each in self._sheets]
        codes = {key: each.format_str for key, each in book.format_map.items() if each.format_str}
        of_styles = [each.format_key for each in book.xf_list]
        self.formats = NumberFormats(of_styles, codes, bool(book.datemode))
        self._spellings = {
            xlrd.XL_CELL_TEXT: (TEXT, str),
            xlrd.XL_CELL_NUMBER: (NUMBER, repr),
            xlrd.XL_CELL_DATE: (NUMBER, repr),
            xlrd.XL_CELL_BOOLEAN: (BOOLEAN, str),
            xlrd.XL_CELL_ERROR: (TEXT, lambda code: xlrd.error_text_from_code.get(code, "#N/A")),
        }

    def cells(self, sheet: int) -> Iterator[Cells]:
        table = self._sheets[sheet]
        for first in range(0, table.nrows, _ROWS_AT_ONCE):
            found = [
                (row, column, *self._described(cell))
                for row in range(first, min(first + _ROWS_AT_ONCE, table.nrows))
                for column, cell in enumerate(table.row(row))
                if cell.ctype in self._spellings
            ]
            if found:
                *numbers, values = zip(*found, strict=True)
                rows, columns, kinds, styles = np.array(numbers, np.int32)
                yield Cells(rows, columns, kinds, styles, texts(values))

    def columns(self, sheet: int) -> tuple[int, int] | None:
        return None

    def strings(self, count: int) -> pa.Array:
        return pa.nulls(0, pa.large_string())

    def _described(self, cell: Any) -> tuple[int, int, str]:
        kind, spell = self._spellings[cell.ctype]
        return kind, cell.xf_index, spell(cell.value)


def _refuse_loops(following: list[int]) -> None:
    """Raise if a chain of the file's short sectors has no end. xlrd would follow it for ever."""
    first_seen_from: dict[int, int] = {}
    for start in range(len(following)):
        if (sector := start) in first_seen_from:
            continue
        while 0 <= sector < len(following) and sector not in first_seen_from:
            first_seen_from[sector], sector = start, following[sector]
        if first_seen_from.get(sector) == start:
            raise ValueError("a chain of its sectors has no end")
