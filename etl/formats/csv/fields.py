"""Turn a block of records into columns, and set aside the records that are malformed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from etl.formats.csv.records import BadRecord, Block, Scan
from etl.formats.csv.structure import Structure
from etl.formats.csv.syntax import LF
from etl.formats.decoding import undecodable
from etl.values.arrays import Positions
from etl.values.cells import Target
from etl.values.strings import is_utf8

_TEXT = Target()
_NULL = 0xFF  # No UTF-8 text holds this byte.
_ESCAPED_CR = 0xFD  # What `Scan.masked` shows for a CR that is data.


@dataclass(frozen=True)
class Triage:
    """The records of a block, and which of them are rows."""

    block: Block
    starts: Positions
    stops: Positions
    rows: Positions
    bad_records: list[BadRecord]
    empty_rows: int

    def bad_value(self, row: int, reason: str, column: str) -> BadRecord:
        """Describe a row that has a bad value."""
        start, stop = self.starts[self.rows[row]], self.stops[self.rows[row]]
        return BadRecord(
            self.block.offset + int(start), reason, column, self.block.data[start:stop]
        )

    def clean(self) -> bytes:
        """Return the rows alone, each ended by LF."""
        data = np.append(np.frombuffer(self.block.data, np.uint8), np.uint8(LF))
        starts, stops = self.starts[self.rows], self.stops[self.rows]
        data[stops] = LF
        return data[_within(len(data), starts, stops + 1)].tobytes()


TypeHints = Mapping[str, Target]
"""The types of the columns whose text is of no further use."""


def parse(
    block: Block,
    structure: Structure,
    null: Sequence[str],
    columns: Sequence[str],
    hints: TypeHints,
) -> tuple[pa.Table, Triage | None]:
    """Return some columns of a block's good rows, and their triage if that was needed.

    A column is text, or may already be of the type that `hints` gives it.
    """
    data, grid, width = block.data, block.grid, len(structure.names)
    if not (block.irregular or structure.trailing) and ((grid and grid.is_ascii) or is_utf8(data)):
        if grid and grid.width == width and not (structure.skip_empty and grid.has_empty_row()):
            places = [structure.places[name] for name in columns]
            arrays = grid.columns(places, [hints.get(name, _TEXT) for name in columns], null)
            return pa.Table.from_arrays(arrays, list(columns)), None
        if not (structure.skip_empty and structure.syntax.delimiter * (width - 1) in data):
            with suppress(pa.ArrowInvalid):
                return _read(data, structure, null, columns), None
    triaged = triage(block, structure)
    return _read(triaged.clean(), structure, null, columns), triaged


def triage(block: Block, structure: Structure) -> Triage:
    """Sort a block's records into rows, empty rows and bad ones."""
    scan = Scan(block.data, structure.syntax)
    starts, stops = scan.records
    delimiters = scan.unquoted(structure.syntax.delimiter[0])
    counts = np.searchsorted(delimiters, stops) - np.searchsorted(delimiters, starts) + 1
    bare = stops - starts == counts - 1
    ragged = counts != structure.width
    if structure.trailing:
        ragged |= ~np.isin(stops - 1, delimiters)
    empty = bare & (counts >= min(structure.width, 2)) & structure.skip_empty
    blank = empty | (bare & (counts == 1) & ragged)

    problems: dict[int, tuple[str, int | None]] = {}
    for at, reason in _broken_text(block.data, scan):
        record = int(np.searchsorted(starts, at, "right")) - 1
        field = np.searchsorted(delimiters, at) - np.searchsorted(delimiters, starts[record])
        problems.setdefault(record, (reason, int(field)))
    for record in np.flatnonzero(ragged & ~blank).tolist():
        if counts[record] == 1 and block.data[starts[record] : stops[record]].isspace():
            blank[record] = True
        else:
            problems.setdefault(record, (_ragged(int(counts[record]), structure), None))

    bad_records = []
    for record, (reason, index) in sorted(problems.items()):
        column = structure.names[index] if index is not None and structure.names[index:] else None
        text = block.data[starts[record] : stops[record]]
        bad_records.append(BadRecord(block.offset + int(starts[record]), reason, column, text))
        blank[record] = True
    return Triage(block, starts, stops, np.flatnonzero(~blank), bad_records, int(empty.sum()))


def joined_rows(block: Block, structure: Structure) -> int:
    """Count the lines that would be rows of their own if quotes were ordinary characters."""
    data, syntax = block.data, structure.syntax
    if not (syntax.quote and syntax.quote in data and structure.names[1:]):
        return 0
    if block.grid and block.grid.rows >= data.count(LF):
        return 0
    scan = Scan(data, syntax)
    starts, stops = scan.records

    def in_each_record(byte: int) -> Positions:
        places = np.flatnonzero(scan.bytes == byte)
        return places.searchsorted(stops) - places.searchsorted(starts)

    breaks, width = in_each_record(LF), structure.width
    return int(breaks[in_each_record(syntax.delimiter[0]) == (breaks + 1) * (width - 1)].sum())


def _ragged(count: int, structure: Structure) -> str:
    delimiter, width = structure.syntax.delimiter.decode(), len(structure.names)
    ending = f" and a closing {delimiter!r}" if structure.trailing else ""
    title = ", or skip_rows= if the file begins with a title" if width < count else ""
    return (
        f"the row has {count} field{'s' * (count != 1)}, but should have {width}{ending}. "
        f"Correct it, or pass delimiter= if that is not {delimiter!r}{title}."
    )


def _broken_text(data: bytes, scan: Scan) -> Iterator[tuple[int, str]]:
    if not is_utf8(data):
        for start, stop in zip(*(each.tolist() for each in scan.records), strict=True):
            try:
                data[start:stop].decode()
            except UnicodeDecodeError as error:
                yield start + error.start, undecodable(error, "utf-8")
    advice = "Correct it, or pass escape= or quote=None if the file does not double its quotes."
    for at in scan.early_closes.tolist():
        yield at, f"a quote is not closed, or text follows the closing quote. {advice}"
    if len(scan.edges) % 2:
        yield (
            int(scan.edges[-1]),
            f"a quote is never closed. The file may be cut off. {advice}",
        )
    elif scan.unfinished:
        yield len(data) - 1, "the file ends in an escape character. It may be cut off."


def _read(
    data: bytes, structure: Structure, null: Sequence[str], columns: Sequence[str]
) -> pa.Table:
    syntax = structure.syntax
    markers = [marker.encode() for marker in null]
    if not data:
        return pa.table({name: pa.nulls(0, pa.string()) for name in columns})
    if not data.endswith((b"\n", b"\r")):
        data += b"\n"  # Else Arrow takes an empty last field after a quoted one for quoted too.
    if syntax.padded:
        scan = Scan(data, syntax)
        after = scan.unquoted(syntax.delimiter[0]) + 1
        spaces = after[scan.bytes.take(after, mode="clip") == ord(" ")]
        data = np.delete(np.frombuffer(data, np.uint8), spaces).tobytes()
    if syntax.escape:
        data, markers = _mark_nulls(data, structure, markers), [bytes([_NULL])]
    data = b"-\n" + data  # Arrow would take U+FEFF at the front of its input for no part of it.
    chosen = [str(structure.places[name]) for name in columns]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        # One block, because Arrow drops the LF of a quoted CRLF that straddles two.
        pyarrow.csv.ReadOptions(
            use_threads=False,
            skip_rows=1,
            block_size=len(data) + 1,
            column_names=list(map(str, range(structure.width))),
        ),
        pyarrow.csv.ParseOptions(
            delimiter=syntax.delimiter.decode(),
            quote_char=syntax.quote.decode() or False,
            escape_char=syntax.escape.decode() or False,
            ignore_empty_lines=structure.width > 1,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(chosen, pa.string()),
            include_columns=chosen,
            null_values=markers,
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return table.rename_columns(list(columns))


def _mark_nulls(data: bytes, structure: Structure, markers: Sequence[bytes]) -> bytes:
    r"""Rewrite what only the escaped text can tell: Arrow would see `\N` and `N` alike."""
    syntax = structure.syntax
    scan = Scan(data, syntax)
    raw = np.frombuffer(data, np.uint8)
    delimiters = scan.unquoted(syntax.delimiter[0])
    starts, stops = scan.records
    if structure.width > 1:
        starts, stops = starts[starts < stops], stops[starts < stops]
    starts = np.sort(np.concatenate([starts, delimiters + 1]), kind="stable")
    stops = np.sort(np.concatenate([stops, delimiters]), kind="stable")

    def fields_equal(text: bytes) -> Positions:
        found = np.flatnonzero(stops - starts == len(text))
        for index, byte in enumerate(text):
            found = found[raw[starts[found] + index] == byte]
        return found

    # Sqoop encloses its marker like any value.
    spellings = {*markers, *(syntax.quote + each + syntax.quote for each in markers if each)}
    nulls = np.concatenate([np.empty(0, np.int64), *map(fields_equal, spellings)])
    emptied = np.union1d(nulls, fields_equal(syntax.escape + b" ")) if structure.unload else nulls
    kept = ~_within(len(raw), starts[emptied], stops[emptied])
    returns = np.flatnonzero(scan.bytes == _ESCAPED_CR)
    places = np.concatenate([starts[nulls], returns])
    added = np.repeat(np.array([_NULL, syntax.escape[0]], np.uint8), [len(nulls), len(returns)])
    return np.insert(raw, places, added)[np.insert(kept, places, True)].tobytes()


def _within(size: int, starts: Positions, stops: Positions) -> NDArray[np.bool_]:
    """Mark the bytes in ranges that do not overlap."""
    bounds = np.concatenate([[0], np.sort(np.concatenate([starts, stops]), kind="stable"), [size]])
    return np.repeat(np.arange(len(bounds) - 1) % 2 == 1, np.diff(bounds))
