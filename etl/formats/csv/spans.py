"""Read the blocks of records that one split owns."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import BinaryIO

from etl.errors import EtlError
from etl.formats.csv import notes
from etl.formats.csv.footer import (
    TAIL,
    Footer,
    Total,
    cut_footer,
    find_total,
    footer_advice,
    without_notes,
)
from etl.formats.csv.options import CsvOptions
from etl.formats.csv.records import BadRecord, Block, align, blocks, require_few_fields, too_long
from etl.formats.csv.structure import DELIMITERS, Expected, Structure, sniff
from etl.formats.decoding import TextFile
from etl.formats.options import FileOptions
from etl.formats.splits import FileSplit
from etl.formats.stream import chunks, limit_decoded_size

HEAD = 64 << 10
LOOK_BACK = 64 << 10
_LONG_HEAD = 1 << 20
_LONGER = (4 << 20, 16 << 20)
_ENOUGH_LINES = 5


@dataclass(frozen=True)
class FirstFile:
    """The first file's structure, and its text up to the first row. Other files are held to it."""

    path: str
    structure: Structure
    heading: bytes
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Spans:
    """Opens splits. Until there is a `first_file`, the `expected` names help to find a header."""

    open_file: Callable[[FileSplit], AbstractContextManager[BinaryIO]]
    file_options: FileOptions
    options: CsvOptions
    first_file: FirstFile | None
    expected: Expected = field(default_factory=Expected)

    @contextmanager
    def open(
        self, split: FileSplit, first: int | None, most: int | None = None
    ) -> Iterator["Span"]:
        """Open a split at the offset of its `first` record, or else where that seems to be.

        With `most`, the span ends with the record that crosses so many bytes.
        """
        with self.open_file(split) as stream:
            pieces, start, seekable = self._pieces(stream, split)
            if not seekable and not split.whole:
                # The plan took the file for UTF-8. It can only be read from its first byte.
                split = replace(split, length=split.size - split.start)
            head, structure = (
                self._head(pieces, start) if seekable or not split.start else (b"", None)
            )
            if structure is None:
                yield Span(None, b"", first or 0, first or 0, iter(()))
                return
            limit = self.file_options.max_record_size
            if split.start == 0:
                # A sample comes as one block, since inference has a price for each column of each.
                more = next(pieces, b"") if most and len(head) < most else b""
                first, pieces = structure.body, chain([head[structure.body :] + more], pieces)
            else:
                if first is None:
                    first = _guess_first(stream, structure, split.start + 1, limit)
                stream.seek(first)
                pieces = chunks(stream, split.end - first)
            syntax, footer = structure.syntax, self.options.skip_footer
            pieces = limit_decoded_size(pieces, b"\r\n", syntax.delimiter, split.path)
            stop = first + most if most else None if split.stop is None else split.stop + 1
            records = blocks(pieces, syntax, first, None if footer else stop, limit)
            rows = cut_footer(records, syntax, footer, stop) if footer else records
            span = Span(structure, head[start : structure.body], first, first, rows)
            span.restate = partial(self._restated, stream)
            span.notes = partial(self._notes, stream, structure)
            yield span
            undeclared = footer is None and not self.options.written
            if undeclared and span.total and span.total.offset > structure.body:
                ended = stop is None or span.last < stop
                if ended or (not most and _only_notes_from(stream, span.last, syntax.delimiter)):
                    raise span.total

    @contextmanager
    def from_top(self, split: FileSplit, most: int | None = None) -> Iterator["Span"]:
        """Open a split at the top of its file, where no bad record can come from a guess."""
        try:
            with self.open(split, None, most) as span:
                yield span
        except BadRecord as bad:
            raise self.locate(split, bad) from None

    def as_first_file(self, file: FileSplit, most: int) -> FirstFile | None:
        """Describe a file from a sample of it, or return None if it has no rows."""
        with self.from_top(file, most) as span:
            if span.structure is None:
                return None
            options, said = self.options, span.notes()
            for block in () if options.written else span:
                said += notes.on_records(block, span.structure, options.empty_rows)
            span.total = None
        if options.skip_footer:
            said.append(f"{options.skip_footer} row(s) at the end are passed over.")
        return FirstFile(file.path, span.structure, span.heading, tuple(dict.fromkeys(said)))

    def locate(self, split: FileSplit, bad: BadRecord) -> EtlError:
        """Count the lines up to a bad record, and make the error that reports it."""
        line, left, before, rest = 1, bad.offset, b"", b""
        with self.open_file(split) as stream:
            whole = replace(split, start=0, length=split.size)
            for piece in self._pieces(stream, whole)[0]:
                piece, rest = piece[:left], rest + piece[left : left + TAIL]
                pairs = (before[-1:] + piece).count(b"\r\n")
                line += piece.count(b"\n") + piece.count(b"\r") - pairs
                left, before = left - len(piece), (before + piece[-TAIL:])[-TAIL:]
                if len(rest) >= TAIL:
                    break
            place, reason = self._place(stream, bad, line), self._restated(stream, bad).reason
        column = "" if bad.column is None else f', column "{bad.column}"'
        advice = ' To set such rows aside, pass on_error="skip".' if bad.record else ""
        if isinstance(bad, Total):
            advice = " If it is data, pass skip_footer=0."
        if advice and self.first_file:
            skipped = self.options.skip_footer or 0
            advice = footer_advice(before, rest, self.first_file.structure, skipped) + advice
        return EtlError(f"{split.path}, {place}{column}: {reason}{advice}")

    # These three differ for text that stands for another kind of file.

    def _notes(self, stream: BinaryIO, structure: Structure) -> list[str]:
        return notes.on_structure(structure)

    def _place(self, stream: BinaryIO, bad: BadRecord, line: int) -> str:
        """Say where to look for a record that the stream has passed."""
        return f"line {line}"

    def _restated(self, stream: BinaryIO, bad: BadRecord) -> BadRecord:
        """Describe a record that the stream has passed in the terms of its file."""
        return bad

    def _pieces(self, stream: BinaryIO, split: FileSplit) -> tuple[Iterator[bytes], int, bool]:
        """Return a file as UTF-8, where its text starts, and whether those are its own bytes."""
        head = stream.read(HEAD)
        # This package writes no mark, so whatever its files begin with is a value.
        path, encoding = split.path, self.options.encoding
        file = (
            TextFile(path, encoding, 0)
            if self.options.written
            else TextFile.of(path, head, encoding)
        )
        if file.encoding == "utf-8":
            rest = chunks(stream, None if split.stop is None else max(split.end - HEAD, 0))
            return chain([head], rest), file.start, True
        pieces = chain([head[file.start :]], chunks(stream))
        return file.transcode(pieces, self.file_options.on_error == "skip"), 0, False

    def _head(self, pieces: Iterator[bytes], start: int) -> tuple[bytes, Structure | None]:
        """Read enough of a file to know its structure. There is none if it has no rows at all."""
        limit = self.file_options.max_record_size
        head, ended = b"", False
        longer = (size for size in _LONGER if size < limit)
        for size in (HEAD, _LONG_HEAD, *longer, _LONG_HEAD + limit):
            held, count = [head], len(head)
            while count < size and not ended:
                piece = next(pieces, None)
                ended = piece is None
                held.append(piece or b"")
                count += len(held[-1])
            head = b"".join(held)
            if structure := self._like_first_file(head, start):
                return head, structure
            part = head[:size]
            lines = part.count(b"\n") + part.count(b"\r")
            if not lines:
                delimiters = (self.options.delimiter or "".join(DELIMITERS)).encode()
                require_few_fields(part, delimiters, b"", 0)
            if not ended and lines < (_ENOUGH_LINES if size == HEAD else 1):
                continue
            if (structure := self._sniff(part, start, ended)) or ended:
                return head, structure
        raise too_long(0, limit)

    def _like_first_file(self, head: bytes, start: int) -> Structure | None:
        """Return the first file's structure, if this one begins with the same text."""
        first = self.first_file
        if first is None or not head.startswith(heading := first.heading, start):
            return None
        structure = replace(first.structure, body=(body := start + len(heading)))
        if structure.header:
            whole = heading.endswith(b"\n") or head[body : body + 1] not in b"\n"
            return structure if whole and heading.endswith((b"\n", b"\r")) else None
        other_ends = structure.syntax.lf_only and b"\r" in head
        return None if self.options.skip_rows or other_ends else structure

    def _sniff(self, head: bytes, start: int, complete: bool) -> Structure | None:
        if self.first_file is None:
            return sniff(head, start, complete, self.options, self.expected)
        first = self.first_file.structure
        options = replace(self.options, header=first.header)
        return sniff(head, start, complete, options, Expected(first.names, True))


@dataclass
class Span:
    """The rows from offset `first`. Iterating moves `last` to where the next split begins.

    `total` describes the last row so far, if it looks like a footer. Leaving `Spans.open` raises
    it if that row is the file's last. `restate` and `notes` describe a bad record and the layout.
    """

    structure: Structure | None
    heading: bytes
    first: int
    last: int
    _blocks: Iterator[Block | Footer]
    footer_rows: int = 0
    joined_rows: int = 0
    total: Total | None = None
    restate: Callable[[BadRecord], BadRecord] = field(default=lambda bad: bad)
    notes: Callable[[], list[str]] = list

    def __iter__(self) -> Iterator[Block]:
        for block in self._blocks:
            if isinstance(block, Footer):
                self.last, self.footer_rows = block.end, self.footer_rows + block.rows
                continue
            assert self.structure is not None
            self.last = block.offset + len(block.data)
            if without_notes(block.data[-TAIL:], self.structure.syntax.delimiter):
                self.total = find_total(block.data, self.last, self.structure.syntax.delimiter)
            yield block


def _only_notes_from(stream: BinaryIO, offset: int, delimiter: bytes) -> bool:
    stream.seek(offset)
    rest = stream.read(TAIL)
    return len(rest) < TAIL and not without_notes(rest, delimiter)


def _guess_first(stream: BinaryIO, structure: Structure, least: int, limit: int) -> int:
    """Find the first record at or after `least`: for certain near the top of the file."""
    start = max(structure.body, least - LOOK_BACK)
    if start >= least:
        return start
    stream.seek(start)
    window = stream.read(least - start)
    if start > structure.body:
        window = align(window, structure.syntax)
    first = least - len(window)
    records = blocks(chain([window], chunks(stream, 0)), structure.syntax, first, least, limit)
    return first + sum(len(block.data) for block in records)
