"""Read the records that a split owns, less a file's header and trailer."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import BinaryIO

import numpy as np

from etl import counters
from etl.attempt import Attempt
from etl.errors import EtlError
from etl.formats.csv.head import fold
from etl.formats.csv.options import CsvOptions
from etl.formats.csv.records import BadRecord
from etl.formats.decoding import HEAD_SIZE, TextFile
from etl.formats.fixed_width.layout import Layout
from etl.formats.options import FileOptions
from etl.formats.records import Records, as_utf8, read_raw_lines, valid_records
from etl.formats.splits import FileSplit
from etl.formats.stream import CHUNK, too_long

_WINDOW = 8 << 10
_GROWTH = 16
_HEADER_LINES = 12


@dataclass(frozen=True)
class Batch:
    """Records in UTF-8, and their file's encoding. Unless `ended`, the last may be cut off."""

    records: Records
    encoding: str
    ended: bool


@dataclass(frozen=True)
class RecordFiles:
    """Opens splits of files that have one layout."""

    open_file: Callable[[FileSplit], AbstractContextManager[BinaryIO]]
    splittable: Callable[[FileSplit], bool]
    file_options: FileOptions
    options: CsvOptions
    layout: Layout

    @contextmanager
    def open(self, split: FileSplit) -> Iterator[Iterator[Batch]]:
        """Give a split's batches, none of them empty. A `BadRecord` leaves as an error."""
        with Attempt().active():  # Bad records are counted when their own split is read.
            bounds = self._body_start(split), self._footer_start(split)
        try:
            with self._raw(split) as (file, encoding, batches):
                bodies = filter(len, (_within(each, *bounds) for each in batches))
                converted = (self._converted(each, file, encoding) for each in bodies)
                yield (batch for batch in converted if len(batch.records))
        except BadRecord as bad:
            raise self._locate(split, bad) from None

    @contextmanager
    def _raw(self, split: FileSplit) -> Iterator[tuple[TextFile, str, Iterator[Records]]]:
        with self.open_file(split) as stream:
            if self.layout.lines:
                yield read_raw_lines(stream, split, self.file_options, self.options.encoding)
            else:
                head = stream.read(HEAD_SIZE)
                file = TextFile.of(split.path, head, self.options.encoding)
                yield file, file.encoding, self._unended(stream, head, split, file)

    def _unended(
        self, stream: BinaryIO, head: bytes, split: FileSplit, file: TextFile
    ) -> Iterator[Records]:
        """Cut records that follow each other directly, and put a line end after each."""
        size, line_end = self.layout.width, np.frombuffer("\n".encode(file.encoding), np.uint8)
        if size > self.file_options.max_record_size:
            raise too_long(split.path, 0, self.file_options)
        position, held = file.start, head[file.start :]
        if split.start > position:
            position, held = stream.seek(split.start + (position - split.start) % size), b""
        while position < (stop := split.stop or sys.maxsize):
            wanted = size * min(max(CHUNK // (size + 64), 1), -((position - stop) // size))
            data = held[:wanted] + stream.read(max(wanted - len(held), 0))
            held, count = held[wanted:], len(data) // size
            if len(data) % size:
                raise EtlError(
                    f"{split.path}, byte {position + count * size}: the last record has "
                    f"{len(data) % size} of its {size} bytes. The file is cut off, or widths= "
                    "does not name every field."
                )
            if not count:
                return
            table = np.frombuffer(data, np.uint8).reshape(count, size)
            lines = np.hstack([table, np.tile(line_end, (count, 1))])
            index = np.arange(count)
            starts = index * lines.shape[1]
            yield Records(lines.ravel().data, starts, starts + size, position + index * size)
            position += len(data)

    def _converted(self, raw: Records, file: TextFile, encoding: str) -> Batch:
        line_end = None if self.layout.lines else "\n"
        records = as_utf8(raw, encoding, file.path, self.file_options, line_end)
        if len(records) != len(records.offsets):  # Some record holds a line end of its own.
            records = valid_records(raw, encoding, file.path, self.file_options)
        is_last = raw.offsets[-1] in records.offsets[-1:]
        return Batch(records, file.encoding, not is_last or raw.ends[-1] < len(raw.data))

    def _body_start(self, split: FileSplit) -> int:
        """Return an offset between the start of the last line to pass over, and the next."""
        if self.options.skip_rows is None:
            return self._after_names(split) if split.start < _WINDOW else 0
        window = _WINDOW if self.splittable(split) else split.size
        while left := self.options.skip_rows:
            top = replace(split, start=0, length=min(window, split.size))
            with self._raw(top) as (_, _, batches):
                for records in batches:
                    if left <= len(records):
                        return int(records.offsets[left - 1]) + 1
                    left -= len(records)
            if top.whole:
                return sys.maxsize
            window *= _GROWTH
        return 0

    def _after_names(self, split: FileSplit) -> int:
        """Find a line with most of the columns' names, under any title and over any dashes."""
        top = replace(split, start=0, length=min(_WINDOW, split.size))
        names = set(map(fold, self.layout.names))
        end = 0
        with self._raw(top) as (_, encoding, batches):
            lines = chain.from_iterable(each.pick(slice(_HEADER_LINES)).each() for each in batches)
            for _, (offset, line) in zip(range(_HEADER_LINES), lines, strict=False):
                text = line.decode(encoding, "replace")
                if offset >= _WINDOW or (end and text.strip("-= ")):
                    break
                if end:
                    return offset + 1 if text.strip() else end
                fields = self._fields(text)
                if 2 * len(names.intersection(fields)) > len(names) or names == set(
                    fold(text).split()
                ):
                    end = offset + 1
                elif len(text) > self.layout.width - self.layout.widths[-1]:
                    break  # It may be a row, and then so may the lines below, whatever they say.
        return end

    def _fields(self, line: str) -> list[str]:
        ends = np.cumsum(self.layout.widths).tolist()
        return [fold(line[a:b]) for a, b in zip([0, *ends], ends, strict=False)]

    def _footer_start(self, split: FileSplit) -> int:
        """Return the offset of the first line of the trailer. Only records are counted."""
        if not (count := self.options.skip_footer):
            return sys.maxsize
        window = _WINDOW if self.splittable(split) else split.size
        while True:
            length, offsets = min(window, split.size), list[int]()
            tail = replace(split, start=split.size - length, length=length)
            with self._raw(tail) as (_, encoding, batches):
                for each in batches:
                    offsets = (offsets + self._last_offsets(each, encoding, count))[-count:]
            if len(offsets) == count or tail.whole:
                return offsets[0] if offsets else 0
            window *= _GROWTH

    def _last_offsets(self, lines: Records, encoding: str, count: int) -> list[int]:
        """Find the last few records, which neither a short blank line nor DOS's Ctrl-Z is."""
        found: list[int] = []
        for place in np.flatnonzero(lines.ends > lines.starts)[::-1]:
            ((offset, line),) = lines.pick(slice(place, place + 1)).each()
            text = line.decode(encoding, "replace")
            size = len(line) if self.layout.in_bytes else len(text)
            if text != "\x1a" and (text.strip(" ") or size >= self.layout.width):
                found.append(offset)
            if len(found) == count:
                break
        return found[::-1]

    def _locate(self, split: FileSplit, bad: BadRecord) -> EtlError:
        number = 1
        with Attempt().active(), self._raw(replace(split, start=0, length=split.size)) as raw:
            for records in raw[2]:
                number += (before := int(records.offsets.searchsorted(bad.offset)))
                if before < len(records):
                    break
        column = "" if bad.column is None else f', column "{bad.column}"'
        return EtlError(
            f"{split.path}, {'line' if self.layout.lines else 'record'} {number}{column}: "
            f'{bad.reason} To set such rows aside, pass on_error="skip".'
        )


def _within(records: Records, start: int, stop: int) -> Records:
    """Keep the records that begin between two offsets, and count the others."""
    first, last = records.offsets.searchsorted([start, max(start, stop)]).tolist()
    if first:
        counters.counter(counters.TITLE_ROWS_SKIPPED, first)
    if footer := int((records.ends > records.starts)[last:].sum()):
        counters.counter(counters.FOOTER_ROWS_SKIPPED, footer)
    return records.pick(slice(first, last))
