"""Read the delimited records that a split owns, by the rules of Hadoop's LineRecordReader."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import BinaryIO, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from etl.attempt import Rejected
from etl.formats.compression import Bzip2Text
from etl.formats.decoding import HEAD_SIZE, KEEP_INVALID, TextFile, undecodable
from etl.formats.delimiters import Delimiter, can_find_undecoded
from etl.formats.options import FileOptions
from etl.formats.splits import FileSplit
from etl.formats.stream import CHUNK, bad_record, chunks, limit_decoded_size, too_long
from etl.values.arrays import Positions, from_offsets, to_arrow
from etl.values.strings import is_utf8


@dataclass(frozen=True)
class Records:
    """Records that lie in `data` from `starts` to `ends`, and in their file at `offsets`."""

    data: memoryview
    starts: Positions
    ends: Positions
    offsets: Positions

    def __len__(self) -> int:
        return len(self.starts)

    def pick(self, which: slice | NDArray[np.bool_] | Positions) -> "Records":
        """Return some of the records, without copying their bytes."""
        return Records(self.data, self.starts[which], self.ends[which], self.offsets[which])

    def span(self) -> memoryview:
        """The bytes from the first record to the last."""
        return self.data[self.starts[0] : self.ends[-1]]

    def each(self) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and bytes of each record. This is the slow way through them."""
        bounds = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return zip(self.offsets.tolist(), (bytes(self.data[a:b]) for a, b in bounds), strict=True)

    def strings(self) -> pa.Array:
        """Copy the records into an array, leaving out the delimiters between them."""
        bounds = np.empty(2 * len(self), np.int64)
        bounds[0::2], bounds[1::2] = self.starts, self.ends
        spans = from_offsets(pa.string(), bounds, self.data)
        return spans.take(to_arrow(np.arange(0, len(bounds), 2)))


def read_records(
    stream: BinaryIO,
    split: FileSplit,
    options: FileOptions,
    encoding: str,
    delimiter: str | None = None,
) -> Iterator[Records]:
    """Yield a split's records as valid UTF-8, in batches that are never empty.

    Unless the delimiter is `can_find_undecoded`, the split must be a whole file. In a later split
    of bzip2, offsets are not those in the file.
    """
    head = stream.read(HEAD_SIZE)
    file = TextFile.of(split.path, head, encoding)
    cutter = _Cutter(file, split, options, delimiter)
    if isinstance(stream, Bzip2Text) and not split.whole:
        return filter(len, cutter.cut_blocks(stream, head))
    cut = (
        cutter.cut_undecoded if can_find_undecoded(delimiter, file.encoding) else cutter.cut_decoded
    )
    return filter(len, cut(stream, head))


def read_raw_lines(
    stream: BinaryIO, split: FileSplit, options: FileOptions, encoding: str
) -> tuple[TextFile, str, Iterator[Records]]:
    """Like `read_records`, without `as_utf8`. Return the file, the lines' encoding, and those."""
    head = stream.read(HEAD_SIZE)
    file = TextFile.of(split.path, head, encoding)
    cutter = _Cutter(file, split, options, None, converts=False)
    if can_find_undecoded(None, file.encoding):
        return file, file.encoding, cutter.cut_undecoded(stream, head)
    return file, "utf-8", cutter.cut_decoded(stream, head)


@dataclass(frozen=True)
class _Cutter:
    """Cuts one split into records, from a stream whose `head` has been read."""

    file: TextFile
    split: FileSplit
    options: FileOptions
    delimiter: str | None
    converts: bool = True

    def cut_undecoded(self, stream: BinaryIO, head: bytes) -> Iterator[Records]:
        marker, position = Delimiter.of(self.delimiter, self.file.encoding), 0
        if self.split.start:
            head, position = b"", stream.seek(marker.before(stream, self.split.start))
        rest = chunks(stream, self.split.end - position - len(head))
        data, split = chain([head + next(rest, b"")], rest), self.split
        batches = self._cut(
            data, position, marker, self.file.start, split.start, lambda: split.stop
        )
        # Unlike a loop, map keeps no batch while the next is read.
        return map(partial(self._as_utf8, encoding=self.file.encoding), batches)

    def cut_blocks(self, stream: Bzip2Text, head: bytes) -> Iterator[Records]:
        """Keep the records whose preceding delimiter begins in one of the split's blocks."""
        split, encoding = self.split, self.file.encoding
        marker = Delimiter.of(self.delimiter, encoding)
        if marker.needs_context:  # The first split then reads the whole file.
            whole = replace(self, split=replace(split, length=split.size))
            return iter(()) if split.start else whole.cut_undecoded(cast(BinaryIO, stream), head)
        blocks, data = stream.skip_to(split, CHUNK)
        overlap = len(marker.pattern or b"\n") - 1

        def stop() -> int | None:
            return None if blocks.size is None else split.start + blocks.size + overlap

        after = split.start and split.start + overlap
        batches = self._cut(data, split.start, marker, self.file.start, after, stop)
        return map(partial(self._as_utf8, encoding=encoding), batches)

    def cut_decoded(self, stream: BinaryIO, head: bytes) -> Iterator[Records]:
        file, skip = self.file, self.options.on_error == "skip"
        data = file.transcode(chain([head[file.start :]], chunks(stream)), skip)
        encode = codecs.getincrementalencoder(file.encoding)(KEEP_INVALID).encode
        position, first = file.start, 0
        for records in self._cut(
            data, 0, Delimiter.of(self.delimiter, "utf-8"), 0, 0, lambda: None
        ):
            # Offsets count the file's own bytes, which only encoding each record again gives back.
            bounds = pairwise([0, *records.starts[1:].tolist(), len(records.data)])
            pieces = (str(records.data[a:b], errors="surrogateescape") for a, b in bounds)
            offsets = np.cumsum([position, *(len(encode(piece)) for piece in pieces)])
            offsets[0] = first
            position = first = offsets[-1]
            yield self._as_utf8(replace(records, offsets=offsets[:-1]), "utf-8")

    def _cut(
        self,
        data: Iterable[bytes],
        position: int,
        delimiter: Delimiter,
        text_start: int,
        start: int,
        end: Callable[[], int | None],
    ) -> Iterator[Records]:
        """Cut the bytes from `position` on into records, and keep those after `start`.

        The last of them begins at or before `end`, which may only show as the bytes are read.
        The file's first record has the offset 0, as in Hadoop, though it begins at `text_start`.
        """
        split, options = self.split, self.options
        after = start or -1
        limit = options.max_record_size
        pending: list[bytes] = []
        held = searched = 0
        data = limit_decoded_size(filter(None, data), delimiter.ends, b"", split.path)
        for chunk in chain(data, [b""]):
            pending.append(chunk)
            if not (held := held + len(chunk)):
                return
            # Searching a long record only each time it doubles keeps the work linear.
            if chunk and held < 2 * searched and held <= limit:
                continue
            buffer = b"".join(pending)
            pending.clear()
            ends, nexts = delimiter.find(buffer, final=not chunk)
            used = int(nexts[-1]) if len(nexts) else 0
            first = text_start if position == 0 else 0
            if not chunk and held > max(used, first):
                ends, nexts, used = np.append(ends, held), np.append(nexts, held), held
            starts = np.append(0, nexts)[:-1]
            offsets = starts + position
            starts[:1] = first
            stop = np.inf if (known := end()) is None else known
            owned = slice(*np.searchsorted(offsets, [after, stop], side="right"))
            records = Records(memoryview(buffer)[:used], starts, ends, offsets).pick(owned)
            if held > limit and (over := records.ends - records.starts > limit).any():
                raise too_long(split.path, records.offsets[over][0], options)
            if len(records):
                yield records
            if position + used <= after:
                # An earlier split owns this record: keep only what may begin its delimiter.
                passed = held - held % delimiter.unit.itemsize - delimiter.size
                used = max(used, passed)
                after = max(after, position + used)
            position += used
            if position > stop:
                return
            pending = [buffer[used:]]
            del buffer, records  # A long record must not stay while the next is read.
            held = searched = held - used
            if held > limit + text_start + 2 * delimiter.size:
                raise too_long(split.path, position, options)

    def _as_utf8(self, records: Records, encoding: str) -> Records:
        if not self.converts:
            return records
        return as_utf8(records, encoding, self.split.path, self.options, self.delimiter)


def as_utf8(
    records: Records, encoding: str, path: str, options: FileOptions, delimiter: str | None = None
) -> Records:
    """Convert a batch of neighbouring records in one go, unless some of its bytes are not valid."""
    if encoding == "utf-8" and is_utf8(records.span()):
        return records
    try:
        data = str(records.span(), encoding).encode()
    except UnicodeDecodeError:
        return valid_records(records, encoding, path, options)
    ends, nexts = Delimiter.of(delimiter, "utf-8").find(data, final=True)
    starts, ends = np.append(0, nexts), np.append(ends, len(data))
    return Records(memoryview(data), starts, ends, records.offsets)


def valid_records(records: Records, encoding: str, path: str, options: FileOptions) -> Records:
    """Convert record by record, to find the ones that are not valid."""
    kept, offsets = [], []
    for offset, record in records.each():
        try:
            kept.append(record.decode(encoding).encode())
            offsets.append(offset)
        except UnicodeDecodeError as error:
            reason = f"at byte {error.start} of this record, {undecodable(error, encoding)}"
            bad_record(Rejected(path, offset, reason, record), options)
    lengths = np.array([len(record) for record in kept], np.int64)
    ends = np.cumsum(lengths + 1) - 1
    return Records(memoryview(b"\n".join(kept)), ends - lengths, ends, np.array(offsets, np.int64))
