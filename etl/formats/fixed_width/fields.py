"""Cut records into their fields, and set aside those that do not have the layout."""

# In a kernel, NumPy's integers and booleans are the same as Python's.
# mypy: disable-error-code="arg-type, assignment, return-value"

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from etl.errors import plural
from etl.formats.csv.records import BadRecord
from etl.formats.fixed_width.layout import Layout
from etl.formats.records import Records
from etl.kernels import kernel
from etl.kernels.instructions import bytes_below, trailing_zeros
from etl.values.arrays import Positions
from etl.values.cells import Cells, Target, padded, to_arrays
from etl.values.plain import Bytes, byte_at

# What a record is: the first three are rows.
_FULL, _TRIMMED, _SHORT, _BLANK, _LONG, _SPLIT_CHARACTER, _TABBED = range(7)
_SPACE, _TAB, _END_OF_FILE = b" \t\x1a"
_BEYOND_BMP = 0x10000
_ONE_EACH = np.ones(_BEYOND_BMP + 1, np.uint8)


@dataclass(frozen=True)
class Fields:
    """The fields of the `rows` among some records, column after column, and the bad records."""

    records: Records
    rows: Positions
    cells: Cells
    bad_records: list[BadRecord]

    @classmethod
    def of(
        cls, records: Records, layout: Layout, encoding: str, names: Sequence[str], ended: bool
    ) -> "Fields":
        """Find the named fields in records of UTF-8, which their file has in `encoding`.

        Unless `ended`, the last record is the file's last, and no line end follows it.
        """
        count, shift = len(records), 1 - records.starts[0]
        slots = {name: slot for slot, name in enumerate(names)}
        places = np.array([slots.get(name, -1) for name in layout.names])
        spans = np.zeros((2, len(names), count), np.int32)
        cells = Cells(padded([records.span()]), *spans.reshape(2, -1))
        states = np.empty(count, np.uint8)
        sizes = _byte_sizes(encoding) if layout.in_bytes else _ONE_EACH
        bounds = records.starts + shift, records.ends + shift
        _find_fields(*bounds, np.array(layout.widths), places, sizes, cells, states)

        if not layout.pad:
            if not ended and states[-1] == _TRIMMED:
                states[-1] = _SHORT
            if not layout.in_bytes:
                _doubt_unit(records, states, layout, encoding)
        is_row = states <= (_SHORT if layout.pad else _TRIMMED)
        is_bad = ~is_row & (states != _BLANK)
        last = None if ended else int(records.offsets[-1])
        bad_records = [
            BadRecord(at, _fault(state, line.decode(), layout, encoding, at == last), None, line)
            for state, (at, line) in zip(states[is_bad], records.pick(is_bad).each(), strict=True)
        ]
        if not is_row.all():
            cells = Cells(cells.text, *spans.compress(is_row, axis=2).reshape(2, -1))
        return cls(records, np.flatnonzero(is_row), cells, bad_records)

    def columns(self, targets: Sequence[Target]) -> list[pa.Array]:
        """Read columns as their targets where all values are plain, and else as text."""
        count = len(self.rows)
        if not count:
            return [pa.nulls(0, pa.string())] * len(targets)
        return to_arrays(self.cells, [(i * count, count, each) for i, each in enumerate(targets)])

    def bad_value(self, row: int, reason: str, column: str) -> BadRecord:
        """Describe a row that has a bad value."""
        ((offset, record),) = self.records.pick(self.rows[row : row + 1]).each()
        return BadRecord(offset, reason, column, record)


@cache
def _byte_sizes(encoding: str) -> Bytes:
    """List the bytes that each character takes. The last entry is for all that follow."""
    characters = map(chr, range(_BEYOND_BMP + 1))
    return np.array([len(each.encode(encoding, "replace")) for each in characters], np.uint8)


def _doubt_unit(records: Records, states: Bytes, layout: Layout, encoding: str) -> None:
    """Take no line for a trimmed one that has the full width in bytes."""
    in_utf8 = records.ends - records.starts
    could_be = in_utf8 == layout.width if encoding == "utf-8" else in_utf8 * 2 >= layout.width
    rows = np.flatnonzero((states == _TRIMMED) & could_be)
    if len(rows):
        text, sizes = np.frombuffer(records.data, np.uint8), np.empty(len(rows), np.int64)
        _measure(text, records.starts[rows], records.ends[rows], _byte_sizes(encoding), sizes)
        states[rows[sizes == layout.width]] = _SHORT


def _fault(state: int, line: str, layout: Layout, encoding: str, is_cut: bool) -> str:
    size = len(line.encode(encoding, "replace"))
    own, other = (size, len(line)) if layout.in_bytes else (len(line), size)
    fault = f"the record has {plural(own, layout.unit)}, but the widths add up to {layout.width}."
    if state == _SPLIT_CHARACTER:
        fault = "a field ends in the middle of a character."
    if other == layout.width != own and layout.lines:
        unit = "characters" if layout.in_bytes else "bytes"
        return f'{fault} It has {other} {unit}: if the widths count those, pass unit="{unit}".'
    if state == _TABBED:
        return f"{fault} If its tabs stand for spaces, put those back, as `expand` does."
    if state == _SHORT:
        cut = " No line end follows, so the file may be cut off." * is_cut
        return (
            f"{fault}{cut} Pass pad=True if what is missing is blank, or skip_rows= or "
            "skip_footer= if this is a header or a trailer."
        )
    if state == _LONG and is_cut and size % layout.width == 0:
        return f"{fault} If no line ends stand between the records, pass lines=False."
    return f"{fault} Check widths=, which must name every field, and encoding=."


@kernel
def _find_fields(
    starts: Positions,
    ends: Positions,
    widths: Positions,
    places: Positions,
    sizes: Bytes,
    cells: Cells,
    states: Bytes,
) -> None:
    """Note the values without the spaces around them, and what each record is.

    A short line is `_TRIMMED` if dropping the spaces at the end of its last field could give it.
    """
    text, rows, last = cells.text, len(starts), len(widths) - 1
    for row in range(rows):
        at, end, state = starts[row], ends[row], _FULL
        is_simple = sizes[_SPACE] == 1 and _is_ascii(text, at, end)
        is_blank, last_start = True, at
        for column in range(len(widths)):
            last_start = at
            stop = min(at + widths[column], end)
            lacking = widths[column] - (stop - at)
            if not is_simple:
                stop, lacking = _advance(text, at, end, widths[column], sizes)
            if lacking and state == _FULL:
                state = _SPLIT_CHARACTER if lacking < 0 else _SHORT
                # A value that begins with a space stands at the right, so its end is lost.
                is_whole = at == stop or byte_at(text, at) != _SPACE
                if lacking > 0 and is_whole and column + (at < stop) >= last:
                    state = _TRIMMED
            first, at = at, stop
            while first < stop and byte_at(text, first) == _SPACE:
                first += 1
            while first < stop and byte_at(text, stop - 1) == _SPACE:
                stop -= 1
            if first < stop:
                is_blank = False
                if places[column] >= 0:
                    cell = np.uint64(places[column] * rows + row)
                    cells.starts[cell], cells.lengths[cell] = first, stop - first
        while at < end and byte_at(text, at) == _SPACE:
            at += 1
        if at < end and state == _FULL:
            state = _LONG
        if state in (_TRIMMED, _SHORT):
            for place in range(starts[row], last_start):
                if byte_at(text, place) == _TAB:
                    state = _TABBED
        # DOS ends a file with Ctrl-Z.
        is_mark = end - starts[row] == 1 and byte_at(text, end - 1) == _END_OF_FILE
        states[row] = _BLANK if is_mark or (is_blank and state in (_TRIMMED, _SHORT)) else state


@kernel
def _measure(text: Bytes, starts: Positions, ends: Positions, sizes: Bytes, out: Positions) -> None:
    plenty = 1 << 40
    for row in range(len(starts)):
        out[row] = plenty - _advance(text, starts[row], ends[row], plenty, sizes)[1]


def _is_ascii(text: Bytes, at: int, end: int) -> bool:
    while at < end:
        run = trailing_zeros(~bytes_below(text, at, 0x80))
        if run < min(64, end - at):
            return False
        at += 64
    return True


def _advance(text: Bytes, at: int, end: int, width: int, sizes: Bytes) -> tuple[int, int]:
    """Pass characters of valid UTF-8 until their sizes fill a width. Return what is left of it."""
    while width > 0 and at < end:
        character = byte_at(text, at)
        more = (character >= 0xC0) + (character >= 0xE0) + (character >= 0xF0)
        if more:
            character &= 0x3F >> more
            for place in range(at + 1, at + 1 + more):
                character = character << 6 | byte_at(text, place) & 0x3F
        at, width = at + 1 + more, width - np.int64(sizes[min(character, _BEYOND_BMP)])
    return at, width
