"""Find where records end, by the same rules as Arrow's parser but without parsing fields."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etl.attempt import Rejected
from etl.formats.csv.plain import Grid
from etl.formats.csv.syntax import CR, LF, Syntax
from etl.values.arrays import Positions

_MOST_FIELDS = 1_000_000
NOWHERE: Positions = np.empty(0, np.int64)


@dataclass
class BadRecord(Exception):
    """What is wrong with the record at `offset`, before its line is known."""

    offset: int
    reason: str
    column: str | None = None
    record: bytes = b""

    def __reduce__(self) -> tuple[Any, ...]:
        return BadRecord, astuple(self)

    def rejected(self, path: str) -> Rejected:
        """Describe the record as one that is set aside."""
        column = "" if self.column is None else f'column "{self.column}": '
        return Rejected(path, self.offset, column + self.reason, self.record)


class Scan:
    """The structure of bytes that begin at the start of a record.

    Attributes
    ----------
    masked
        The bytes, with whatever an escape protects turned into letters.
    edges
        Where quoted text begins and ends, in turn.
    early_closes
        The closing quotes that more text follows.
    """

    def __init__(self, data: bytes, syntax: Syntax) -> None:
        self.syntax = syntax
        if syntax.escape and syntax.escape in data:
            for special in filter(
                None, (syntax.escape, syntax.delimiter, syntax.quote, b"\n", b"\r")
            ):
                data = data.replace(syntax.escape + special, b"\xfe\xfe")
        self.masked = data.replace(b"\r", b"\xfd") if syntax.lf_only else data
        self.bytes = np.frombuffer(self.masked, np.uint8)
        self.edges = self.early_closes = NOWHERE
        if syntax.quote and syntax.quote in self.masked:
            self.edges, self.early_closes = self._quoting()

    @property
    def unfinished(self) -> bool:
        """Whether the bytes end inside quotes, or with an escape."""
        escape = self.syntax.escape
        return bool(len(self.edges) % 2 or (escape and self.masked.endswith(escape)))

    def unquoted(self, byte: int) -> Positions:
        """Find a byte wherever it is neither quoted nor escaped."""
        if byte not in self.masked:
            return NOWHERE
        found = np.flatnonzero(self.bytes == byte)
        return found[np.searchsorted(self.edges, found) & 1 == 0] if len(self.edges) else found

    @cached_property
    def records(self) -> tuple[Positions, Positions]:
        """Where each record starts, and where its line end does. The last may lack one."""
        stops, returns = self.unquoted(LF), self.unquoted(CR)
        ends = stops + 1
        if len(returns):
            alone = returns[self.bytes.take(returns + 1, mode="clip") != LF]
            ends = np.sort(np.concatenate([ends, alone + 1]))
            stops = ends - 1
            stops -= (self.bytes[stops] == LF) & (self.bytes.take(stops - 1, mode="clip") == CR)
        starts = np.append(0, ends)
        if starts[-1] == len(self.masked):
            return starts[:-1], stops
        return starts, np.append(stops, len(self.masked))

    def whole(self) -> int:
        """Count the bytes in the records that are complete whatever comes next."""
        end = self.masked.rfind(b"\n") + 1
        if end and np.searchsorted(self.edges, end) % 2 == 0:
            return end
        return int(self.records[0][-1]) if self.masked else 0

    def _quoting(self) -> tuple[Positions, Positions]:
        delimiter, quote = self.syntax.delimiter, self.syntax.quote[0]
        breaks = bytes([delimiter[0], quote, LF, CR])
        before = after = self.bytes
        if self.syntax.padded:
            before = np.frombuffer(self.masked.replace(delimiter + b" ", delimiter * 2), np.uint8)

        # Clipping makes a quote at either end its own neighbour, which counts as a break.
        quotes = np.flatnonzero(self.bytes == quote)
        outside = (
            before.take(quotes[::2] - 1, mode="clip"),
            after.take(quotes[1::2] + 1, mode="clip"),
        )
        if not any(each.tobytes().translate(None, breaks) for each in outside):
            return quotes, NOWHERE

        def is_break(data: NDArray[np.uint8], at: Positions) -> NDArray[np.bool_]:
            return np.isin(data.take(at, mode="clip"), list(breaks))

        # Counting fails where a quote is literal. Of each run of quotes only its parity matters:
        # an odd run after a break flips the state, and any other odd run leaves the quotes.
        heads = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        first, last = quotes[heads], quotes[np.append(heads[1:], len(quotes)) - 1]
        odd, at_break = (last - first) % 2 == 0, is_break(before, first - 1)
        flips = np.cumsum(odd & at_break)
        inside = (flips - np.maximum.accumulate(np.where(odd & ~at_break, flips, 0))) % 2 == 1
        was_inside = np.append(False, inside[:-1])
        closing = last[~inside & (was_inside | at_break)]
        return first[inside != was_inside], closing[~is_break(after, closing + 1)]


@dataclass(frozen=True)
class Block:
    """Whole records, and their offset. If `irregular`, the quoting of some is broken.

    Plain records come with a `grid` of their fields.
    """

    offset: int
    data: bytes
    irregular: bool
    grid: Grid | None


def blocks(
    pieces: Iterable[bytes], syntax: Syntax, offset: int, stop: int | None, limit: int
) -> Iterator[Block]:
    """Regroup the bytes from a record's `offset` into the records that begin before `stop`.

    Raises `BadRecord` for a record longer than `limit`, having held little more than that.
    """
    if stop is not None and offset >= stop:
        return
    held: list[bytes] = []
    size = scanned = 0
    for piece in chain(pieces, [None]):
        if piece is not None:
            held.append(piece)
            size += len(piece)
            # A long record is scanned again only when it has doubled, which keeps the time linear.
            if size < 2 * scanned and size <= limit:
                continue
        if piece is not None and not any(LF in each or CR in each for each in held):
            # Spare the scan, which is costly on one endless line full of quotes, such as JSON.
            if size > limit:
                raise too_long(offset, limit)
            held, scanned = [b"".join(held)], size
            require_few_fields(held[0], syntax.delimiter, syntax.quote, offset)
            continue
        room = size + 1 if stop is None else stop - offset
        block = _take_block(held, syntax, offset, room, limit, final=piece is None)
        cut = len(block.data)
        if cut:
            yield block
        del block  # A long record must not stay while the next is read.
        if cut >= room:
            return
        offset, size = offset + cut, size - cut
        scanned = size


def _take_block(
    held: list[bytes], syntax: Syntax, offset: int, room: int, limit: int, final: bool
) -> Block:
    """Take out of `held` the whole records that begin within `room` bytes."""
    size = sum(map(len, held))
    if not final and size <= limit and (grid := Grid.of(held, syntax, room)):
        held.clear()
        data, rest = grid.cut(size)
        held.append(rest)
        return Block(offset, data, False, grid)
    data = b"".join(held)
    held.clear()
    scan = Scan(data, syntax)
    cut = size if final else scan.whole()
    if size > room:
        starts = scan.records[0]
        cut = int(next(iter(starts[starts >= room]), cut))
    if size > limit:
        _require_short(scan, offset, cut if cut >= room else size, limit)
    broken = bool((scan.early_closes < cut).any()) or (cut == size and scan.unfinished)
    held.append(data[cut:])
    data = data[:cut]
    del scan
    ended = [data] if data.endswith(b"\n") else [data, b"\n"]
    grid = None if broken or not cut else Grid.of(ended, syntax)
    return Block(offset, data, broken, grid)


def too_long(offset: int, limit: int) -> BadRecord:
    """Describe a record over the size limit."""
    return BadRecord(
        offset,
        f"the record is longer than the limit of {limit:,} bytes. Look for a quote that is never "
        "closed, or raise max_record_size.",
    )


def require_few_fields(line: bytes, delimiters: bytes, quote: bytes, offset: int) -> None:
    """Raise `BadRecord` for the beginning of a record whose fields alone would fill the memory."""
    end = line.find(quote) if quote and quote in line else len(line)
    if end >= _MOST_FIELDS and any(line.count(each, 0, end) >= _MOST_FIELDS for each in delimiters):
        raise BadRecord(
            offset,
            f"the record has more than the limit of {_MOST_FIELDS:,} fields. Check the delimiter "
            "and the line ends, or cut the lines yourself after etl.read_text.",
        )


def _require_short(scan: Scan, offset: int, before: int, limit: int) -> None:
    starts, stops = scan.records
    for start in starts[(stops - starts > limit) & (starts < before)][:1]:
        raise too_long(offset + int(start), limit)


def align(window: bytes, syntax: Syntax) -> bytes:
    """Guess how bytes from the middle of a file would end if they began with a record.

    The guess is nearly always right: scanning from a wrong state falls into step at the first
    quoted field that ends in a letter, and where none does, it meets misplaced quotes.
    """
    lines = window[window.find(b"\n") + 1 :]
    misplaced = len(Scan(lines, syntax).early_closes)
    if misplaced and len(Scan(syntax.quote + lines, syntax).early_closes) < misplaced:
        return syntax.quote + lines
    return lines
