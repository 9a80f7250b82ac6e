"""Read the blocks of records that one split owns."""

import dataclasses
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

from etl.errors import EtlError
from etl.files.csv.dialect import Dialect, Expected, sniff
from etl.files.csv.options import CsvOptions
from etl.files.csv.records import Block, Flaw, align, blocks, too_long
from etl.files.options import FileOptions
from etl.files.splits import FileSplit
from etl.files.stream import chunks, transcode

HEAD = 64 << 10
LOOK_BACK = 64 << 10
_LONG_HEAD = 1 << 20
_ENOUGH_LINES = 5


@dataclass(frozen=True)
class Model:
    """The first file's layout, and its bytes up to the first row. Other files are held to it."""

    path: str
    dialect: Dialect
    heading: bytes


@dataclass(frozen=True)
class Reader:
    """Opens splits. `model` is None until a first file has been seen."""

    open: Callable[[FileSplit], AbstractContextManager[BinaryIO]]
    file_options: FileOptions
    options: CsvOptions
    expected: Expected
    model: Model | None

    @contextmanager
    def span(
        self, split: FileSplit, first: int | None = None, most: int | None = None
    ) -> Iterator["Span"]:
        """Open a split at the offset of its `first` record, or else where that seems to be.

        With `most`, the span ends with the record that crosses so many bytes.
        """
        with self.open(split) as stream:
            pieces = self._pieces(stream, split)
            head, dialect = self._head(pieces)
            stop = None if split.stop is None else split.stop + 1
            if dialect is None:
                yield Span(None, b"", 0, 0, iter(()))
                return
            limit = self.file_options.max_record_size
            if split.start == 0:
                first, pieces = dialect.body, chain([head[dialect.body :]], pieces)
            else:
                if first is None:
                    first = _guess_first(stream, dialect, split.start + 1, limit)
                stream.seek(first)
                pieces = chunks(stream, split.end - first)
            records = blocks(pieces, dialect.syntax, first, first + most if most else stop, limit)
            yield Span(dialect, head[: dialect.body], first, first, records)

    def locate(self, split: FileSplit, flaw: Flaw) -> EtlError:
        """Count the lines up to a flaw, and make the error that reports it."""
        line, left, last = 1, flaw.offset, b""
        with self.open(split) as stream:
            pieces = self._pieces(stream, dataclasses.replace(split, start=0, length=split.size))
            while left and (piece := next(pieces, None)) is not None:
                piece = piece[:left]
                line += piece.count(b"\n") + piece.count(b"\r") - (last + piece).count(b"\r\n")
                left, last = left - len(piece), piece[-1:] or last
        column = "" if flaw.column is None else f', column "{flaw.column}"'
        skip = ' To set such rows aside, pass on_error="skip".' if flaw.record else ""
        return EtlError(f"{split.path}, line {line}{column}: {flaw.reason}{skip}")

    def _pieces(self, stream: BinaryIO, split: FileSplit) -> Iterator[bytes]:
        rest = chunks(stream, None if split.stop is None else max(split.end - HEAD, 0))
        pieces = chain([stream.read(HEAD)], rest)
        if self.options.encoding == "utf-8":
            return pieces
        skip = self.file_options.on_error == "skip"
        return transcode(pieces, self.options.encoding, split.path, skip)

    def _head(self, pieces: Iterator[bytes]) -> tuple[bytes, Dialect | None]:
        """Read enough of a file to know its layout. There is none if it has no rows at all."""
        limit = self.file_options.max_record_size
        head, ended = b"", False
        for size in (HEAD, _LONG_HEAD, _LONG_HEAD + limit):
            held, count = [head], len(head)
            while count < size and not ended:
                piece = next(pieces, None)
                ended = piece is None
                held.append(piece or b"")
                count += len(held[-1])
            head = b"".join(held)
            if dialect := self._like_model(head):
                return head, dialect
            part = head[:size]
            lines = part.count(b"\n") + part.count(b"\r")
            if not ended and lines < (_ENOUGH_LINES if size == HEAD else 1):
                continue
            if (dialect := self._sniff(part, ended)) or ended:
                return head, dialect
        raise too_long(0, limit)

    def _like_model(self, head: bytes) -> Dialect | None:
        if self.model is None or not head.startswith(heading := self.model.heading):
            return None
        dialect = self.model.dialect
        if dialect.header:
            whole = heading.endswith(b"\n") or head[len(heading) :][:1] not in b"\n"
            return dialect if whole and heading.endswith((b"\n", b"\r")) else None
        other_ends = dialect.syntax.lf_only and b"\r" in head
        marked = not heading and head.startswith(BOM_UTF8)
        return None if self.options.skip_rows or other_ends or marked else dialect

    def _sniff(self, head: bytes, complete: bool) -> Dialect | None:
        if self.model is None:
            return sniff(head, complete, self.options, self.expected)
        model = self.model.dialect
        options = dataclasses.replace(self.options, header=model.header)
        return sniff(head, complete, options, Expected(model.names, True))


@dataclass
class Span:
    """The records from offset `first`. Iterating moves `last` to where the next split begins."""

    dialect: Dialect | None
    heading: bytes
    first: int
    last: int
    _blocks: Iterator[Block]

    def __iter__(self) -> Iterator[Block]:
        for block in self._blocks:
            self.last = block.offset + len(block.data)
            yield block


def _guess_first(stream: BinaryIO, dialect: Dialect, least: int, limit: int) -> int:
    """Find the first record at or after `least`: for certain near the top of the file."""
    start = max(dialect.body, least - LOOK_BACK)
    if start >= least:
        return start
    stream.seek(start)
    window = stream.read(least - start)
    if start > dialect.body:
        window = align(window, dialect.syntax)
    first = least - len(window)
    for block in blocks(chain([window], chunks(stream, 0)), dialect.syntax, first, least, limit):
        first += len(block.data)
    return first
