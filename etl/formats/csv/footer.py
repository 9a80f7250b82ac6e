"""The last rows of a file: leave out those of a footer, and notice one that was not declared."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from etl.formats.csv.records import BadRecord, Block, Scan
from etl.formats.csv.structure import Structure
from etl.formats.csv.syntax import Syntax
from etl.values.arrays import Positions

TAIL = 4 << 10
"""How many bytes at the end of a file are searched for a footer."""

_LABELS = "(?:(?:Grand|GRAND) )?(?:Totals?|TOTALS?)|Grand total|Summe|Gesamt|合计|总计|TRAILER|TRL"

_END_OF_FILE = b"\x1a"


class Footer(NamedTuple):
    """So many rows of a footer, not counting blank lines, which end at the offset `end`."""

    rows: int
    end: int


def cut_footer(
    blocks: Iterable[Block], syntax: Syntax, count: int, stop: int | None
) -> Iterator[Block | Footer]:
    """Sort the records that begin before `stop` into rows, and the file's last `count`.

    `blocks` goes on to the end of the file, and is read only until `count` more records show that
    the split has no part in the footer. Blank lines at the very end are not counted, nor is the
    Ctrl-Z with which DOS ends a file.
    """
    held: deque[tuple[Block, int, Positions, Positions]] = deque()
    seen = rows = 0
    for block in blocks:
        starts, stops = Scan(block.data, syntax).records
        filled = np.flatnonzero(stops > starts)
        if len(filled) and block.data[starts[filled[-1]] : stops[filled[-1]]] == _END_OF_FILE:
            filled = filled[:-1]
        owned = len(starts) if stop is None else int(starts.searchsorted(stop - block.offset))
        if owned:
            held.append((block, seen, np.append(starts, len(block.data))[: owned + 1], filled))
        if len(filled):
            rows = seen + int(filled[-1]) + 1 - count
        seen += len(starts)
        while held and held[0][1] + len(held[0][2]) - 1 <= rows:
            first, _, bounds, _ = held.popleft()
            yield _shortened(first, int(bounds[-1]))
        if owned < len(starts) and not held:
            return
    for block, before, bounds, filled in held:
        kept = max(rows - before, 0)
        if kept:
            yield _shortened(block, int(bounds[kept]))
        dropped = (filled >= kept) & (filled < len(bounds) - 1)
        yield Footer(int(dropped.sum()), block.offset + int(bounds[-1]))


def _shortened(block: Block, size: int) -> Block:
    if size == len(block.data):
        return block
    return Block(block.offset, block.data[:size], block.irregular, None)


class Total(BadRecord):
    """A last row that would read as data, but looks like a footer."""


def without_notes(data: bytes, delimiter: bytes) -> bytes:
    """Cut off the last rows that are empty, or hold only some words, such as "Source: ONS,,"."""
    mark = re.escape(delimiter)
    note = re.compile(rb'(?:(?=.* )(?:"[^"]*"|[^"%b]*)%b)?%b*' % (mark, mark, mark))
    lines = data.splitlines(keepends=True)
    while lines and note.fullmatch(lines[-1].rstrip(b"\r\n")):
        lines.pop()
    return b"".join(lines)


def find_total(data: bytes, end: int, delimiter: bytes) -> Total | None:
    """Find a last row of a label such as "Total" and numbers, in records up to the offset `end`."""
    tail = data[-TAIL:]
    rows = without_notes(tail, delimiter)
    line = (rows.rstrip(b"\r\n" + delimiter).splitlines() or [b""])[-1]
    mark = re.escape(delimiter.decode())
    pattern = rf'[{mark}" ]*({_LABELS}):?"? *{mark}(?=.*\d)[\W\d]*'
    match = re.fullmatch(pattern, line.decode(errors="replace"))
    if not match or line.count(b'"') % 2:
        return None
    return Total(end - len(tail) + rows.rindex(line), f'the last row begins with "{match[1]}".')


def footer_advice(before: bytes, rest: bytes, structure: Structure, skipped: int) -> str:
    """Name `skip_footer` for a bad record between these bytes, unless a whole row follows it."""
    delimiter, lines = structure.syntax.delimiter, rest.rstrip(b"\r\n").splitlines()
    below = lines[1 : max(len(lines) - skipped, 0)]
    later = (line for line in below if without_notes(line, delimiter))
    if len(rest) >= TAIL or any(
        each.count(delimiter) >= len(structure.names) - 1 for each in later
    ):
        return ""
    total = find_total(before, len(before), delimiter)
    count = len(lines) + (len(before[total.offset :].splitlines()) if total else 0)
    return f" If the last {count} row(s) are a footer, pass skip_footer={count}."
