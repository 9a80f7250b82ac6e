"""A sheet as a stream of CSV, with one record for each of its rows."""

# In a kernel, NumPy's integers and booleans are the same as Python's.
# mypy: disable-error-code="arg-type, assignment, no-any-return, return-value"

import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.formats.csv.options import CsvOptions
from etl.formats.excel.cells import (
    BOOLEAN,
    MOST_COLUMNS,
    NUMBER,
    SHARED,
    UNCOMPUTED,
    Cells,
    DamageError,
    Workbook,
    column_letters,
)
from etl.formats.stream import CHUNK
from etl.kernels import kernel
from etl.kernels.instructions import store8
from etl.values.arrays import (
    Positions,
    Vector,
    from_offsets,
    is_true,
    offsets_and_bytes,
    to_arrow,
    to_numpy,
)
from etl.values.plain import Bytes, byte_at
from etl.values.strings import texts, try_arrow

NO_RESULT = b"\xff"
"""Stands for a formula without a result. No UTF-8 holds it, so its record is a bad one."""

_COMMA, _QUOTE, _SPACE, _LF, _CR, _BOM_START = b',"\x20\n\r\xef'
_CONSTANTS = pa.concat_arrays(
    [texts(["false", "true"]), from_offsets(pa.string(), np.array([0, 1]), NO_RESULT)]
)
_TRUE = texts(["1", "true"])
_EXACT_INTEGERS = 2**53
_WIDEST_GAP, _MOST_EMPTY = 100, 1000  # empty columns


class _Strings(NamedTuple):
    offsets: Positions
    content: Bytes


class SheetText(io.RawIOBase):
    """The columns from the first that has a value to the last, less any wide gap among them.

    Without a header, only its place tells a column, so then all are kept from A on.
    Finding those may take a pass over the sheet. They are then noted in `extent`, for next time.
    A read may be short anywhere.
    """

    def __init__(self, book: Workbook, sheet: int, options: CsvOptions, extent: list[int]) -> None:
        self._known_extent = extent
        self.book, self.sheet, self._options = book, sheet, options
        self._row_ends: list[Positions] = []
        self._pieces, self._rest = self._text(), b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        piece = self._rest or next(self._pieces, b"")
        size = len(piece) if size < 0 else size
        self._rest = piece[size:]
        return piece[:size]

    def row_at(self, offset: int) -> int:
        """Return the number, from 1, of the row that holds a byte which has been read."""
        return 1 + sum(int(ends.searchsorted(offset, "right")) for ends in self._row_ends)

    def _text(self) -> Iterator[bytes]:
        batches = filter(
            lambda cells: len(cells.rows), map(self._filled, self.book.cells(self.sheet))
        )
        if not (head := list(islice(batches, 2))):
            return
        kept = self._known_extent or self._extent(head)
        if self._options.header is False:
            if kept[-1] - len(kept) > _MOST_EMPTY:
                raise EtlError(
                    f"The sheet has a value in column {column_letters(kept[-1])}, beyond more "
                    f"than {_MOST_EMPTY:,} empty columns, which without a header would all be "
                    "read. Clear that cell, or give the sheet a header."
                )
            kept = list(range(max(kept[-1] + 1, len(self._options.names or ()))))
        in_text = np.full(MOST_COLUMNS, -1, np.int32)
        in_text[kept] = np.arange(len(kept))
        # The row and column that the text has reached, the first row with a value, and the width.
        cursor = np.array([0, 0, head[0].rows[0], len(kept)], np.int64)
        position, reached = 0, -1
        for cells in chain(head, batches):
            places = cells.rows.astype(np.int64) * MOST_COLUMNS + cells.columns
            if (np.diff(places, prepend=reached) <= 0).any():
                raise DamageError("its cells are out of order")
            if (columns := in_text[cells.columns]).min() < 0:
                raise DamageError("a cell lies outside the columns that its sheet says it uses")
            reached = places[-1]
            for piece, ends in self._laid_out(cells, columns, cursor):
                self._row_ends.append(ends + position)
                position += len(piece)
                yield piece

    def _extent(self, head: list[Cells]) -> list[int]:
        """List the columns to keep. Cells with only a style count in what a sheet says it uses."""
        kept = _kept_columns(head)
        first, last = self.book.columns(self.sheet) or (0, -1)
        if head[1:] and kept != list(range(first, last + 1)):
            kept = _kept_columns(map(self._filled, self.book.cells(self.sheet)))
            self._known_extent[:] = kept
        return kept

    def _filled(self, cells: Cells) -> Cells:
        """Leave out what looks like no cells at all: empty text, and rows of nothing but spaces."""
        shared, indexes = self._shared(cells)
        is_empty, is_blank = _blanks(_strings(cells.texts), np.arange(len(cells.rows)))
        is_empty[shared], is_blank[shared] = _blanks(self._table(indexes), indexes)
        is_formula = cells.kinds == UNCOMPUTED
        kept = ~is_empty | is_formula
        if self._options.empty_rows == "skip" and (is_blank & ~is_empty).any():
            kept &= np.isin(cells.rows, cells.rows[~is_blank | is_formula])
        if kept.all():
            return cells
        numbers = (cells.rows, cells.columns, cells.kinds, cells.styles)
        rows, columns, kinds, styles = (each[kept] for each in numbers)
        return Cells(rows, columns, kinds, styles, cells.texts.filter(to_arrow(kept)))

    def _shared(self, cells: Cells) -> tuple[Positions, Positions]:
        """Return the places of the cells with a shared string, and those strings' indexes."""
        places = np.flatnonzero(cells.kinds == SHARED)
        return places, _parsed(cells.texts, places, pa.uint32()).astype(np.int64)

    def _table(self, indexes: Positions) -> _Strings:
        return _strings(self.book.strings(int(indexes.max(initial=-1)) + 1))

    def _laid_out(
        self, cells: Cells, columns: Vector, cursor: Positions
    ) -> Iterator[tuple[bytes, Positions]]:
        """Yield pieces of text, each with the ends of its rows."""
        own, choices = self._spelt(cells)
        shared, indexes = self._shared(cells)
        choices[shared] = -1 - indexes
        table = self._table(indexes)
        longest = max(
            np.diff(own.offsets).max(),
            (table.offsets[indexes + 1] - table.offsets[indexes]).max(initial=0),
        )
        text = np.empty(CHUNK + 2 * (int(longest) + MOST_COLUMNS + 2), np.uint8)
        ends = np.empty(cells.rows[-1] + 1 - cursor[0], np.int64)
        cell = 0
        while cell < len(choices):
            arguments = cells.rows[cell:], columns[cell:], choices[cell:], own, table
            done, size, rows = _lay_out(*arguments, cursor, text, ends)
            cell += done
            yield text[:size].tobytes(), ends[:rows]

    def _spelt(self, cells: Cells) -> tuple[_Strings, Positions]:
        """Return texts, and which of them each cell shows."""
        count = len(cells.kinds)
        choices, pool = np.arange(count), [cells.texts, _CONSTANTS]
        if (is_boolean := cells.kinds == BOOLEAN).any():
            flags = pc.is_in(cells.texts.filter(to_arrow(is_boolean)), _TRUE)
            choices[is_boolean] = count + is_true(flags)
        choices[cells.kinds == UNCOMPUTED] = count + 2
        places = np.flatnonzero(cells.kinds == NUMBER)
        numbers = _parsed(cells.texts, places, pa.float64())
        if len(large := np.flatnonzero(abs(numbers) >= _EXACT_INTEGERS)):
            # A program may have stored more digits than a float holds. Those stay as they are.
            digits = pc.ascii_ltrim(cells.texts.take(to_arrow(places[large])), "-")
            exact = large[is_true(pc.ascii_is_decimal(digits))]
            places, numbers = np.delete(places, exact), np.delete(numbers, exact)
        count += len(_CONSTANTS)
        mark = self._options.decimal or "."
        for some, spelt in self.book.formats.spell(numbers, cells.styles[places], mark):
            choices[places[some]] = np.arange(count, count := count + len(spelt))
            pool.append(spelt)
        return _strings(pa.concat_arrays(pool).cast(pa.large_string())), choices


def _kept_columns(batches: Iterable[Cells]) -> list[int]:
    """Without the wide gaps, a stray value in the far corner costs one column and not 16,384."""
    is_used = np.zeros(MOST_COLUMNS, bool)
    for cells in batches:
        is_used[cells.columns] = True
    used = np.flatnonzero(is_used)
    runs = np.split(used, np.flatnonzero(np.diff(used) > _WIDEST_GAP + 1) + 1)
    return [column for run in runs for column in range(run[0], run[-1] + 1)]


def _strings(array: pa.Array) -> _Strings:
    offsets, content = offsets_and_bytes(array)
    return _Strings(offsets.astype(np.int64, copy=False), content)


def _blanks(strings: _Strings, indexes: Positions) -> tuple[Vector, Vector]:
    """Tell which of some strings are empty, and which have nothing but spaces."""
    is_blank = np.empty(len(indexes), bool)
    _find_blanks(strings, indexes, is_blank)
    return strings.offsets[indexes] == strings.offsets[indexes + 1], is_blank


@kernel
def _find_blanks(strings: _Strings, indexes: Positions, is_blank: Vector) -> None:
    for cell in range(len(indexes)):
        at, stop = strings.offsets[indexes[cell]], strings.offsets[indexes[cell] + 1]
        while at < stop and byte_at(strings.content, at) == _SPACE:
            at += 1
        is_blank[cell] = at == stop


def _parsed(values: pa.Array, places: Positions, kind: pa.DataType) -> Vector:
    chosen = values.take(to_arrow(places))
    numbers = try_arrow(chosen, kind)
    if numbers is None and (numbers := try_arrow(pc.ascii_trim_whitespace(chosen), kind)) is None:
        raise DamageError("a cell that should hold a number holds other text")
    return to_numpy(numbers, np.float64 if kind == pa.float64() else np.uint32)


@kernel
def _lay_out(
    rows: Vector,
    columns: Vector,
    choices: Positions,
    own: _Strings,
    shared: _Strings,
    cursor: Positions,
    text: Bytes,
    ends: Positions,
) -> tuple[int, int, int]:
    """Write cells until the text is a chunk long. Return how many, its size, and its rows.

    A negative choice is a shared string. The last cell ends its row.
    """
    row, column, top, width = cursor[0], cursor[1], cursor[2], cursor[3]
    cell = at = count = 0
    while at < CHUNK:
        if cell < len(rows) and rows[cell] == row:
            at, column = _commas(text, at, columns[cell] - column), columns[cell]
            if choices[cell] < 0:
                at = _field(text, at, shared, -1 - choices[cell])
            else:
                at = _field(text, at, own, choices[cell])
            cell += 1
            if cell < len(rows):
                continue
        # Above the first value come blank lines, since a header may follow any number of those.
        at = _commas(text, at, width - 1 - column if row >= top else 0)
        store8(text, at, _LF)
        at, row, column = at + 1, row + 1, 0
        ends[count], count = at, count + 1
        if cell == len(rows):
            break
    cursor[0], cursor[1] = row, column
    return cell, at, count


def _commas(text: Bytes, at: int, count: int) -> int:
    for place in range(at, at + count):
        store8(text, place, _COMMA)
    return at + count


def _field(text: Bytes, to: int, strings: _Strings, index: int) -> int:
    """Write a value, in quotes if it could else be taken for padding, a mark or more fields."""
    start, stop, content = strings.offsets[index], strings.offsets[index + 1], strings.content
    quoted = start < stop and byte_at(content, start) in (_SPACE, _BOM_START)
    for place in range(start, stop):
        byte = byte_at(content, place)
        store8(text, to + place - start, byte)
        quoted |= (byte == _COMMA) | (byte == _QUOTE) | (byte == _LF) | (byte == _CR)
    if not quoted:
        return to + stop - start
    store8(text, to, _QUOTE)
    for place in range(start, stop):
        byte = byte_at(content, place)
        store8(text, to + 1, byte)
        store8(text, to + 2, _QUOTE)
        to += 1 + (byte == _QUOTE)
    store8(text, to + 1, _QUOTE)
    return to + 2
