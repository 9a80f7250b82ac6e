"""Find the cells in a sheet's XML, or the strings in a workbook's table of them, as it streams by.

The libraries that are quick at this drop the cells' number formats and hold the whole sheet. The
one that keeps the formats takes ten times as long.
"""

# In a kernel, NumPy's integers and booleans are the same as Python's.
# mypy: disable-error-code="arg-type, assignment, return-value, no-any-return"

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from etl.formats.excel.cells import (
    BOOLEAN,
    FORMULA,
    MOST_COLUMNS,
    MOST_ROWS,
    NUMBER,
    SHARED,
    TEXT,
    UNCOMPUTED,
    Cells,
    DamageError,
)
from etl.formats.jsonl.tokens import HEX, put_utf8
from etl.kernels import kernel
from etl.kernels.instructions import bytes_equal, copy, load64, store8, trailing_zeros
from etl.values.arrays import Vector, from_offsets
from etl.values.plain import PADDING, Bytes, byte_at
from etl.values.strings import is_utf8


def _packed(*names: bytes) -> list[int]:
    """Turn names into the words that `_name` makes of their last eight bytes."""
    return [int.from_bytes(name[-8:]) for name in names]


_ROW, _C, _V, _T, _F, _SI, _PHONETIC = _packed(b"row", b"c", b"v", b"t", b"f", b"si", b"rPh")
_SHEET_DATA, _STRINGS, _R, _S, _B, _N = _packed(b"sheetData", b"sst", b"r", b"s", b"b", b"n")
_AMP, _LT, _GT, _QUOT, _APOS = _packed(b"amp", b"lt", b"gt", b"quot", b"apos")
_OPEN, _CLOSE, _SLASH, _COLON, _EQUALS, _SPACE, _BANG, _ASK, _DASH, _BRACKET = b"<>/:= !?-]"
_AMPERSAND, _SEMICOLON, _HASH, _UNDERSCORE, _X, _CR, _LF, _QUOTE, _APOSTROPHE = b"&;#_x\r\n\"'"
_ZERO, _NINE, _A, _Z = b"09AZ"
_CDATA = int.from_bytes(b"![CDATA[", "little")
_MORE, _ENDED, _BROKEN = range(3)
_SHORTEST_CELL = len("<si/>")


class _Found(NamedTuple):
    """Room for cells. The text of cell `n` lies in `text` from `offsets[n]` on."""

    rows: Vector
    columns: Vector
    kinds: Vector
    styles: Vector
    offsets: Vector
    text: Bytes


def scan(pieces: Iterable[bytes], longest: int) -> Iterator[Cells]:
    """Yield the cells that have a value, or one for each shared string, from XML in UTF-8."""
    held, row, state = b"", -1, _MORE
    for piece in pieces:
        if state == _ENDED:
            continue  # An archive checks its member's checksum only at the end.
        if len(held) > longest:
            raise DamageError(f"a row is longer than max_record_size, {longest:,} bytes")
        size = len(held) + len(piece)
        xml = np.frombuffer(b"".join([held, piece, bytes(2 * PADDING)]), np.uint8)
        rows, columns, kinds, styles, offsets = np.empty((5, size // _SHORTEST_CELL + 2), np.int32)
        found = _Found(rows, columns, kinds, styles, offsets, np.empty(len(xml), np.uint8))
        count, used, row, state = _scan(xml, size, row, found)
        text = found.text[: found.offsets[count]]
        if state == _BROKEN or not is_utf8(text.data):
            raise DamageError(f"its XML is not valid after row {row + 1}")
        held = xml[used:size].tobytes()
        if count:
            texts = from_offsets(pa.string(), found.offsets[: count + 1].copy(), text.copy())
            rows, columns, kinds, styles = (each[:count].copy() for each in found[:4])
            yield Cells(rows, columns, kinds, styles, texts)
    if state != _ENDED:
        raise DamageError("its XML ends too soon")


@kernel
def _scan(xml: Bytes, size: int, row: int, found: _Found) -> tuple[int, int, int, int]:
    """Take the whole rows, or strings. Return their cells, their bytes, the last row, and a state.

    `row` is the one before, since a row or a cell need not say where it is.
    """
    at = count = end = used = whole_count = kind = style = 0
    whole_row, column, found.offsets[0] = row, -1, 0
    inside = in_cell = in_value = in_phonetic = has_formula = False
    while True:
        tag = _find(xml, at, size, _OPEN)
        if tag == size:
            break
        if in_value:
            end = _unescape(xml, at, tag, found.text, end)
            if end < 0:
                return whole_count, used, whole_row, _BROKEN
        first = byte_at(xml, tag + 1)
        if first in (_BANG, _ASK):
            is_text = np.int64(load64(xml, tag + 1)) == _CDATA
            at = _end_of_aside(xml, tag, size, _BRACKET if is_text else byte_at(xml, tag + 2))
            if at > size:
                break
            if is_text and in_value:
                copy(found.text, end, xml, tag + 9, at - tag - 12)
                end += at - tag - 12
            continue
        closing = first == _SLASH
        name, at = _name(xml, tag + 1 + closing)
        at, place_row, place_column, own_kind, own_style = _attributes(xml, at, size)
        if at > size:
            break
        if not closing:
            if name in (_C, _SI):
                if in_cell or inside != (name == _C):
                    return whole_count, used, whole_row, _BROKEN
                column = place_column if place_column >= 0 else column + 1
                kind, style, has_formula = own_kind, own_style, False
                inside = in_cell = True
            elif name == _ROW:
                row = place_row if place_row >= 0 else row + 1
                column, inside = -1, True
            in_phonetic |= name == _PHONETIC
            has_formula |= name == _F
            in_value = in_cell and not in_phonetic and name in (_V, _T)
        if closing or byte_at(xml, at - 2) == _SLASH:
            in_value, in_phonetic = False, in_phonetic and name != _PHONETIC
            if name in (_C, _SI) and in_cell:
                is_empty, in_cell = end == found.offsets[count], False
                if is_empty and has_formula and kind != TEXT:
                    kind, is_empty = UNCOMPUTED, False
                elif has_formula and kind == NUMBER:
                    kind = FORMULA
                if name == _C and not (0 <= row < MOST_ROWS and column < MOST_COLUMNS):
                    return whole_count, used, whole_row, _BROKEN
                if name == _SI or not is_empty:
                    found.rows[count], found.columns[count] = row, column
                    found.kinds[count], found.styles[count] = kind, style
                    count += 1
                    found.offsets[count] = end
            if name in (_ROW, _SI):
                inside = False
            if not inside and in_cell:
                return whole_count, used, whole_row, _BROKEN
            if name in (_SHEET_DATA, _STRINGS):
                return whole_count, at, whole_row, _BROKEN if inside else _ENDED
        if not inside:
            whole_count, used, whole_row = count, at, row
    return whole_count, used, whole_row, _MORE


def _find(xml: Bytes, at: int, size: int, byte: int) -> int:
    while at < size:
        run = trailing_zeros(bytes_equal(xml, at, byte))
        at += run
        if run < 64:
            break
    return min(at, size)


def _end_of_aside(xml: Bytes, at: int, size: int, mark: int) -> int:
    """Pass a comment, CDATA or a declaration. The first two end with two of `mark` and a ">"."""
    while True:
        at = _find(xml, at + 1, size, _CLOSE)
        is_marked = byte_at(xml, at - 1) == mark and byte_at(xml, max(at - 2, 0)) == mark
        if at == size or is_marked or mark not in (_DASH, _BRACKET):
            return at + 1


def _name(xml: Bytes, at: int) -> tuple[int, int]:
    """Return a name without its prefix, and its end. The zeros after the XML end it too."""
    name = 0
    while True:
        byte = byte_at(xml, at)
        if byte <= _SPACE or byte in (_SLASH, _CLOSE, _EQUALS, _SEMICOLON):
            return name, at
        name, at = 0 if byte == _COLON else name << 8 | byte, at + 1


def _attributes(xml: Bytes, at: int, size: int) -> tuple[int, int, int, int, int]:
    """Return the end of a tag, and the row, column, kind and style that it names."""
    row, column, kind, style = -1, -1, NUMBER, 0
    while at < size:
        byte = byte_at(xml, at)
        if byte == _CLOSE:
            return at + 1, row, column, kind, style
        if byte <= _SPACE or byte == _SLASH:
            at += 1
            continue
        name, at = _name(xml, at)
        while at < size and byte_at(xml, at) not in (_QUOTE, _APOSTROPHE):
            at += 1
        stop = _find(xml, at + 1, size, byte_at(xml, at))
        if name == _R:
            column, row = _letters_and_digits(xml, at + 1, stop)
            column, row = column - 1, row - 1
        elif name == _S:
            style = _letters_and_digits(xml, at + 1, stop)[1]
        elif name == _T:
            value = byte_at(xml, at + 1) if stop == at + 2 else 0
            kind = (
                SHARED
                if value == _S
                else BOOLEAN
                if value == _B
                else NUMBER
                if value == _N
                else TEXT
            )
        at = stop + 1
    return size + 1, row, column, kind, style


def _letters_and_digits(xml: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Read a place such as AB12. What is too large for a sheet stays too large."""
    letters = digits = 0
    for place in range(at, stop):
        byte = byte_at(xml, place)
        if _ZERO <= byte <= _NINE:
            digits = min(10 * digits + byte - _ZERO, 2 * MOST_ROWS)
        elif _A <= byte & ~0x20 <= _Z:
            letters = min(26 * letters + (byte & 0x1F), 2 * MOST_COLUMNS)
    return letters, digits


def _unescape(xml: Bytes, at: int, stop: int, text: Bytes, to: int) -> int:
    """Copy text without XML's escapes and Excel's own. Return its end, or -1 for a bad escape."""
    while at < stop:
        special = bytes_equal(xml, at, _AMPERSAND) | bytes_equal(xml, at, _UNDERSCORE)
        run = min(trailing_zeros(special | bytes_equal(xml, at, _CR)), stop - at)
        copy(text, to, xml, at, 64)
        at, to = at + run, to + run
        if at == stop or run == 64:
            continue
        byte = byte_at(xml, at)
        if byte == _CR:
            store8(text, to, _LF)
            at, to = at + 1 + (byte_at(xml, at + 1) == _LF), to + 1
            continue
        character, at = _entity(xml, at, stop) if byte == _AMPERSAND else _excel_escape(xml, at)
        if character < 0:
            return -1
        to = put_utf8(text, to, character)
    return to


def _entity(xml: Bytes, at: int, stop: int) -> tuple[int, int]:
    name, end = _name(xml, at + 1)
    if end >= stop or byte_at(xml, end) != _SEMICOLON:
        return -1, stop
    if byte_at(xml, at + 1) == _HASH:
        is_hex = byte_at(xml, at + 2) == _X
        character = 0
        for place in range(at + 2 + is_hex, end):
            digit = HEX[byte_at(xml, place)]
            character = character * (16 if is_hex else 10) + digit
            if digit < 0 or character > 0x10FFFF:
                return -1, stop
        return character, end + 1
    for known, character in (
        (_AMP, _AMPERSAND), (_LT, _OPEN), (_GT, _CLOSE), (_QUOT, _QUOTE), (_APOS, _APOSTROPHE),
    ):  # fmt: skip
        if name == known:
            return character, end + 1
    return -1, stop


def _excel_escape(xml: Bytes, at: int) -> tuple[int, int]:
    """Read _x000D_, which is how Excel writes what XML cannot hold, or a plain underscore."""
    high, low = _code_unit(xml, at), _code_unit(xml, at + 7)
    if 0xD800 <= high < 0xDC00 <= low < 0xE000:
        return 0x10000 + (high - 0xD800 << 10) + low - 0xDC00, at + 14
    return (_UNDERSCORE, at + 1) if high < 0 or 0xD800 <= high < 0xE000 else (high, at + 7)


def _code_unit(xml: Bytes, at: int) -> int:
    is_framed = byte_at(xml, at) == _UNDERSCORE == byte_at(xml, at + 6)
    unit = 0 if is_framed and byte_at(xml, at + 1) == _X else -1
    for place in range(at + 2, at + 6):
        unit = unit << 4 | HEX[byte_at(xml, place)]
    return unit
