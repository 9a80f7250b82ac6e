"""Cut Sqoop's text into fields, by the rules of its RecordParser."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from etl.formats.text.sqoop import SqoopText
from etl.kernels import kernel
from etl.values.arrays import Vector, from_offsets

_LF, _CR, _N = b"\n\rN"
_START, _BARE, _ENCLOSED, _CLOSED = range(4)
_NONE = -1


class Marks(NamedTuple):
    """The characters that give text its structure, each as the number that its UTF-8 spells.

    Attributes
    ----------
    has_bare_null
        Whether the escape and N, as a whole field, are NULL. Hive does not escape its marker.
    skips_breaks
        Whether line breaks after a terminator are no data. Sqoop reads one record from each line.
    """

    delimiter: int
    terminator: int
    quote: int
    escape: int
    has_bare_null: bool
    skips_breaks: bool

    @classmethod
    def of(cls, style: SqoopText, skips_breaks: bool) -> "Marks":
        quote, escape = style.enclosed_by or style.optionally_enclosed_by, style.escaped_by
        marks = style.fields_terminated_by, style.lines_terminated_by, quote, escape
        delimiter, terminator, opening, escaping = (
            int.from_bytes(each.encode()) if each else _NONE for each in marks
        )
        has_bare_null = bool(escape) and f"{escape}N" in (style.null_string, style.null_non_string)
        skips_breaks &= terminator != _LF and delimiter not in (_LF, _CR)
        return cls(delimiter, terminator, opening, escaping, has_bare_null, skips_breaks)


@dataclass(frozen=True)
class Fields:
    """The whole records at the start of some text.

    Attributes
    ----------
    values
        The fields of all records in turn, without enclosers and escapes. A bare null is NULL.
    firsts, starts
        For each record and for the rest of the text: its first field, and its first byte.
    malformed
        Whether the record that follows them has text after a closing encloser.
    """

    values: pa.Array
    firsts: Vector
    starts: Vector
    malformed: bool


def cut(text: bytes, marks: Marks) -> Fields:
    """Cut valid UTF-8 that begins with a record. A last one without a terminator is left."""
    size = len(text)
    content = np.empty(size, np.uint8)
    ends, firsts, starts = np.empty((3, size + 1), np.int32)
    nulls, source = np.zeros(size + 1, np.uint8), np.frombuffer(text, np.uint8)
    records, malformed = _cut(source, marks, content, ends, nulls, firsts, starts)
    count = firsts[records]
    values = from_offsets(pa.string(), ends[: count + 1], content, nulls[:count] == 0)
    return Fields(values, firsts[: records + 1], starts[: records + 1], bool(malformed))


@kernel
def _cut(
    text: Vector,
    marks: Marks,
    content: Vector,
    ends: Vector,
    nulls: Vector,
    firsts: Vector,
    starts: Vector,
) -> tuple[int, int]:
    """Count the whole records. No byte yields more than one byte, field and record."""
    ends[0] = firsts[0] = starts[0] = 0
    at = size = fields = records = 0
    state = _START
    while at < len(text):
        character, after = _character(text, at)
        if state == _ENCLOSED and character == marks.quote:
            state, at = _CLOSED, after
            continue
        if state != _ENCLOSED:
            if character == marks.delimiter or _ends_record(character, marks):
                fields, state = fields + 1, _START
                ends[fields] = size
                if character != marks.delimiter:
                    after = _next_record(text, character, after, marks)
                    records += 1
                    firsts[records], starts[records] = fields, after
                at = after
                continue
            if state == _START and character == marks.quote:
                state, at = _ENCLOSED, after
                continue
            if state == _CLOSED:
                if character != marks.quote:
                    return records, 1
                state = _ENCLOSED  # Sqoop never doubles an encloser, but other tools do.
        if character == marks.escape:
            if after == len(text):
                break
            if state == _START and _is_null(text, after, marks):
                nulls[fields] = 1
            at, after = after, _character(text, after)[1]
        if state == _START:
            state = _BARE
        while at < after:
            content[np.uint64(size)] = text[np.uint64(at)]
            at, size = at + 1, size + 1
    return records, 0


def _character(text: Vector, at: int) -> tuple[Any, int]:
    """Return the character at a position, and where the next begins."""
    character, after = np.int64(text[np.uint64(at)]), at + 1
    if character >= 0x80:
        while after < len(text) and text[after] & 0xC0 == 0x80:
            character, after = character << 8 | np.int64(text[after]), after + 1
    return character, after


def _ends_record(character: int, marks: Marks) -> bool:
    # Hadoop ends a line at a CR too.
    return character == marks.terminator or (character == _CR and marks.terminator == _LF)


def _next_record(text: Vector, ending: int, at: int, marks: Marks) -> int:
    if ending != marks.terminator:
        return at + 1 if at < len(text) and text[at] == _LF else at
    while marks.skips_breaks and at < len(text) and (text[at] == _LF or text[at] == _CR):
        at += 1
    return at


def _is_null(text: Vector, at: int, marks: Marks) -> bool:
    if not (marks.has_bare_null and at + 1 < len(text) and text[at] == _N):
        return False
    following = _character(text, at + 1)[0]
    return following == marks.delimiter or _ends_record(following, marks)
