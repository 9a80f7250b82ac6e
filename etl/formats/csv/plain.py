"""Read plain CSV straight into typed columns, with a compiled kernel.

Plain means RFC 4180's quoting, rows of one length, and numbers and dates in their simplest
spelling. Anything else is declined, block by block and column by column, and so is everything in
an install that had no C compiler. The general reader then gives the same values, or the error.
"""

import importlib
import importlib.util
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from etl.formats.csv.syntax import CR, LF, Syntax
from etl.values.strings import try_arrow

_NAME = "etl.formats.csv._plain"
KERNEL = importlib.import_module(_NAME) if importlib.util.find_spec(_NAME) else None

_TEXT, _INTEGER, _FLOAT, _DECIMAL, _DATE = range(5)
_DIGITS = 18  # So many always fit 64 bits.
_OVERRUN = 32  # The kernel writes past the end of what it fills.
_LONGEST = 1 << 30
_STRING = pa.string()


@dataclass(frozen=True)
class Grid:
    """Records of `width` fields. Field `i` lies between `bounds[i]` and `bounds[i + 1]`."""

    data: bytes
    syntax: Syntax
    width: int
    bounds: NDArray[np.int32]

    @staticmethod
    def of(data: bytes, syntax: Syntax, room: int = _LONGEST) -> "Grid | None":
        """Take the records that begin within `room` bytes and that an LF ends, if all are plain."""
        odd = syntax.escape or syntax.padded or syntax.lf_only
        if KERNEL is None or odd or len(data) > _LONGEST:
            return None
        bounds = np.empty(len(data) + _OVERRUN, np.int32)
        bounds[0] = -1
        marks = syntax.delimiter[0], _quote(syntax)
        size, fields, lines = KERNEL.find_fields(data, *marks, bounds[1:])
        if not lines:
            return None
        fields = int(bounds[: fields + 1].searchsorted(np.int32(size - 1)))
        width, remainder = divmod(fields, lines)
        ends = bounds[width : fields + 1 : width]
        if remainder or (_bytes_at(data, ends) != LF).any():
            return None
        rows = lines if room >= size else int(ends.searchsorted(room - 1)) + 1
        return Grid(data[: ends[rows - 1] + 1], syntax, width, bounds[: rows * width + 1])

    @property
    def rows(self) -> int:
        return (len(self.bounds) - 1) // self.width

    def has_empty_row(self) -> bool:
        """Whether some record is nothing but delimiters."""
        ends = self.bounds[:: self.width]
        extra = np.diff(ends) - self.width
        return 0 in extra or CR in _bytes_at(self.data, ends[1:][extra == 1] - 1)

    def column(self, place: int, kind: pa.DataType = _STRING, mark: str = ".") -> pa.Array:
        """Read numbers with this decimal mark, or dates, if all are plain; else read text.

        An empty field is NULL unless it is quoted.
        """
        if (values := self._typed(place, kind, mark)) is None:
            spans = self.bounds[place + 1 :: self.width] - self.bounds[place : -1 : self.width]
            values = self._read(place, _STRING, (_TEXT, 0, _DIGITS, 0), int(spans.sum()) + _OVERRUN)
        return values

    def _typed(self, place: int, kind: pa.DataType, mark: str) -> pa.Array | None:
        if pa.types.is_integer(kind):
            integers = self._read(place, pa.int64(), (_INTEGER, 0, _DIGITS, 0))
            return None if integers is None else try_arrow(integers, kind)
        if kind == pa.float64():
            return self._read(place, kind, (_FLOAT, ord(mark), _DIGITS, 0))
        if pa.types.is_decimal128(kind) and kind.scale >= 0:
            precision = min(kind.precision, _DIGITS)
            return self._read(place, kind, (_DECIMAL, ord(mark), precision, kind.scale))
        return self._read(place, kind, (_DATE, 0, _DIGITS, 0)) if kind == pa.date32() else None

    def _read(
        self, place: int, kind: pa.DataType, how: tuple[int, int, int, int], text_size: int = 0
    ) -> pa.Array | None:
        assert KERNEL
        rows = self.rows
        size = 4 * (rows + 1) if text_size else kind.byte_width * rows
        valid, values, text = map(pa.allocate_buffer, ((rows + 7) // 8, size, text_size))
        nulls = KERNEL.read_column(
            self.data, self.bounds, valid, values, text, self.width, place, _quote(self.syntax), how
        )
        if nulls < 0:
            return None
        buffers = [valid if nulls else None, values, *([text] if text_size else [])]
        return pa.Array.from_buffers(kind, rows, buffers, nulls)


def _bytes_at(data: bytes, places: NDArray[np.int32]) -> NDArray[np.uint8]:
    return np.frombuffer(data, np.uint8).take(places)


def _quote(syntax: Syntax) -> int:
    return syntax.quote[0] if syntax.quote else -1
