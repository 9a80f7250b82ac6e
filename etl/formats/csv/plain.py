"""Find the fields of plain CSV with kernels, so that its columns can be read straight into types.

Plain means RFC 4180's quoting, and rows of one length. Any other block is declined, and the general
reader then gives the same values, or the error.
"""

# In a kernel, NumPy's integers and booleans are the same as Python's.
# mypy: disable-error-code="arg-type, assignment, return-value"

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from etl.formats.csv.syntax import CR, LF, Syntax
from etl.kernels import kernel
from etl.kernels.instructions import (
    bytes_below,
    bytes_equal,
    compare,
    count_ones,
    store8,
    store32,
    trailing_zeros,
)
from etl.values.arrays import Positions, offsets_of
from etl.values.cells import Cells, Target, kernels_pay, padded, to_arrays
from etl.values.plain import PADDING, Bytes, byte_at

_LONGEST = 1 << 29
_NO_QUOTE = -1
_AT_ONCE = 8


@dataclass(frozen=True)
class Grid:
    """Records of `width` fields. Field `i` lies between `bounds[i]` and `bounds[i + 1]` in `text`.

    `text` is `padded`, so a bound is also the number of bytes up to the next field.
    """

    text: Bytes
    syntax: Syntax
    width: int
    bounds: NDArray[np.int32]
    is_ascii: bool

    @staticmethod
    def of(pieces: bytes | Sequence[bytes], syntax: Syntax, room: int = _LONGEST) -> "Grid | None":
        """Take the records that begin within `room` bytes and that an LF ends, if all are plain."""
        pieces = [pieces] if isinstance(pieces, bytes) else pieces
        odd, size = syntax.escape or syntax.padded or syntax.lf_only, sum(map(len, pieces))
        if odd or size > _LONGEST or not kernels_pay(size):
            return None
        text, bounds = padded(pieces), np.empty(size + PADDING, np.int32)
        marks = syntax.delimiter[0], _quote(syntax)
        rows, width, is_ascii = _find_bounds(text, size, min(room, size), *marks, bounds)
        return (
            Grid(text, syntax, width, bounds[: rows * width + 1], bool(is_ascii)) if rows else None
        )

    def cut(self, size: int) -> tuple[bytes, bytes]:
        """Part the `size` bytes that were given into the records and the rest."""
        end = self.bounds[-1] + 1
        return self.text[1:end].tobytes(), self.text[end : size + 1].tobytes()

    @property
    def rows(self) -> int:
        return (len(self.bounds) - 1) // self.width

    def has_empty_row(self) -> bool:
        """Whether some record is nothing but delimiters."""
        ends = self.bounds[:: self.width]
        extra = np.diff(ends) - self.width
        return 0 in extra or CR in self.text.take(ends[1:][extra == 1] - 1)

    def columns(
        self, places: Sequence[int], targets: Sequence[Target], null: Sequence[str] = ("",)
    ) -> list[pa.Array]:
        """Read columns as their targets where all values are plain, and else as text.

        A field is NULL if it is one of `null` and not quoted.
        """
        rows, words = self.rows, [each.encode() for each in null]
        sizes = list(map(len, words))
        markers = _Markers(padded(words)[1:], offsets_of(np.array(sizes, np.int64)))
        cells = Cells(self.text, *np.empty((2, len(places) * rows), np.int32))
        chosen = np.array(places, np.int64)
        if _find_cells(self.bounds, self.width, chosen, _quote(self.syntax), markers, cells):
            # A marker in quotes is text in a column of text, but NULL in any other.
            targets = [Target()] * len(places)
        return to_arrays(cells, [(i * rows, rows, each) for i, each in enumerate(targets)])


class _Markers(NamedTuple):
    """The spellings of NULL, end to end."""

    text: Bytes
    offsets: Positions


def _quote(syntax: Syntax) -> int:
    return syntax.quote[0] if syntax.quote else _NO_QUOTE


@kernel
def _find_bounds(
    text: Bytes, size: int, room: int, delimiter: int, quote: int, bounds: NDArray[np.int32]
) -> tuple[int, int, int]:
    """Note where each field ends. Return the number of records, their width, and if all is ASCII.

    It takes 64 bytes at a time, with a bit for each. A quote in the middle of a field, a CR that
    no LF follows, or a record of another width makes it find no records.
    """
    bounds[0], count, rows, width, low = 0, 0, 0, 0, -1
    was_quoted, was_break, was_closing, was_return = 0, 1, 0, 0
    for at in range(1, size + 1, 64):
        real = -1 if size + 1 - at >= 64 else (1 << size + 1 - at) - 1
        quotes = 0 if quote == _NO_QUOTE else np.int64(bytes_equal(text, at, quote)) & real
        quoted = quotes  # Each quote flips all later bits, which leaves those inside quotes set.
        for shift in (1, 2, 4, 8, 16, 32):
            quoted ^= quoted << shift
        quoted ^= was_quoted
        feeds = np.int64(bytes_equal(text, at, LF)) & ~quoted
        returns = np.int64(bytes_equal(text, at, CR)) & ~quoted
        stops = np.int64(bytes_equal(text, at, delimiter)) & ~quoted & real | feeds
        breaks, closing = stops | returns | quotes, quotes & ~quoted
        opens_late = quotes & quoted & ~(breaks << 1 | was_break)
        closes_early = (closing << 1 | was_closing) & ~breaks
        lone_return = (returns << 1 | was_return) & ~feeds
        if (opens_late | closes_early | lone_return) & real:
            return 0, 0, 0
        was_quoted, was_break = quoted >> 63, breaks >> 63 & 1
        was_closing, was_return = closing >> 63 & 1, returns >> 63 & 1
        low &= np.int64(bytes_below(text, at, 0x80))
        # Several at once, wanted or not: a loop that ends with the bits is mispredicted.
        slot, left = count, stops
        while left:
            for _ in range(_AT_ONCE):
                store32(bounds, 4 * slot + 4, at + trailing_zeros(left))
                slot, left = slot + 1, left & left - 1
        while feeds:
            fields = count + count_ones(stops & (feeds ^ feeds - 1))
            rows, width = rows + 1, width if rows else fields
            if fields != rows * width:
                return 0, 0, 0
            if at + trailing_zeros(feeds) >= room:
                return rows, width, low == -1
            feeds &= feeds - 1
        count += count_ones(stops)
    return rows, width, low == -1


@kernel
def _find_cells(
    bounds: NDArray[np.int32],
    width: int,
    places: Positions,
    quote: int,
    markers: _Markers,
    cells: Cells,
) -> bool:
    """Note the values of some columns, column after column. Tell whether one is a quoted marker."""
    text, rows, quoted_marker = cells.text, (len(bounds) - 1) // width, False
    lengths = 0  # A bit for each marker's length rules out most fields.
    for marker in range(len(markers.offsets) - 1):
        lengths |= 1 << (markers.offsets[marker + 1] - markers.offsets[marker] & 63)
    for row in range(rows):
        for column in range(len(places)):
            field = row * width + places[column]
            at, stop = bounds[np.uint64(field)] + 1, np.int64(bounds[np.uint64(field + 1)])
            stop -= byte_at(text, stop - 1) == CR
            quoted = byte_at(text, at) == quote
            if quoted:
                at, stop = _unquote(text, at + 1, stop - 1, quote)
            if lengths >> (stop - at & 63) & 1 and _is_marker(markers, text, at, stop - at):
                quoted_marker |= quoted and at < stop
                if not quoted:
                    at = stop = 0
            cell = np.uint64(column * rows + row)
            cells.starts[cell], cells.lengths[cell] = at, stop - at
    return quoted_marker


def _unquote(text: Bytes, at: int, stop: int, quote: int) -> tuple[int, int]:
    """Return the span of what is between quotes. If it has doubled ones, that is a new copy."""
    first = at
    while not bytes_equal(text, first, quote):  # The closing quote ends this.
        first += 64
    if first + trailing_zeros(bytes_equal(text, first, quote)) == stop:
        return at, stop
    start = end = at + len(text) // 2
    is_second = False
    for place in range(at, stop):
        store8(text, end, byte_at(text, place))
        end += not is_second
        is_second = (byte_at(text, place) == quote) & (not is_second)
    return start, end


def _is_marker(markers: _Markers, text: Bytes, at: int, length: int) -> bool:
    for marker in range(len(markers.offsets) - 1):
        start = markers.offsets[marker]
        if markers.offsets[marker + 1] - start == length and not (
            length and compare(markers.text, start, text, at, length)
        ):
            return True
    return False
