"""Read SequenceFiles. Records belong to the byte range in which the marker before them begins."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from etl.errors import EtlError
from etl.formats.binary import MARKER_BYTES, Cursor
from etl.formats.described import Columns, DescribedFile, DescribedReader
from etl.formats.sequencefile import writables
from etl.formats.sequencefile.codecs import codec_named, decompress, decompress_values
from etl.formats.sequencefile.writables import Cells, read_length
from etl.kernels import kernel
from etl.kernels.instructions import compare, load_big32
from etl.values.arrays import Vector, offsets_of
from etl.values.batches import BATCH_BYTES
from etl.values.spelling import is_binary

_ESCAPE = b"\xff\xff\xff\xff"  # In the place of a record's length, it says that a marker follows.
_LENGTHS_BYTES = 8
_USUAL_EXPANSION = 3
_NEEDS_MORE, _FINISHED, _DAMAGED = range(3)

Records = tuple[int, dict[str, Cells]]
"""A number of records, with those of their "key" and "value" that are wanted."""


class SequenceFile(DescribedFile):
    """One file. The columns that are `as_bytes` may hold a Writable of any class."""

    def __init__(self, stream: BinaryIO, size: int, as_bytes: Container[str]) -> None:
        self._cursor = cursor = Cursor(stream, size)
        self._as_bytes = as_bytes
        if cursor.take(3) != b"SEQ":
            raise OSError("it does not start as one")
        if (version := cursor.take(1)[0]) != 6:
            raise EtlError(f"it has version {version}, and only 6 is read, which Hadoop writes.")
        self._classes = {"key": self._text().decode(), "value": self._text().decode()}
        is_compressed, self._has_blocks = cursor.take(2)
        self._codec = codec_named(self._text().decode()) if is_compressed else None
        for _ in range(2 * int.from_bytes(cursor.take(4))):  # The metadata's names and values.
            self._text()
        self._first_marker = cursor.at
        self._marker = cursor.take(MARKER_BYTES)
        self.fields = [
            pa.field(name, writables.TYPES.get(writable, pa.binary()))
            for name, writable in self._classes.items()
            if writable != writables.NULL
        ]
        self.decoded_bytes = size * (_USUAL_EXPANSION if is_compressed else 1)

    def columns(self, start: int, end: int, wanted: Mapping[int, pa.Field]) -> Iterator[Columns]:
        names = [self.fields[position].name for position in wanted]
        for name in names:
            if self._classes[name] not in writables.TYPES and name not in self._as_bytes:
                raise EtlError(
                    f"each {name} is a {self._classes[name]}, which only its Java class can "
                    f'decode. For its bytes, pass schema={{"{name}": pa.binary()}}. Or leave it '
                    "out with columns=."
                )
        cursor = self._cursor
        if not cursor.find_marker(self._marker, max(start, self._first_marker), end):
            return
        first = cursor.at
        for count, cells in (self._blocks if self._has_blocks else self._records)(end, names):
            yield count, [writables.decode(self._classes[name], cells[name]) for name in names]
        self.bytes_read += cursor.at - first

    def _text(self) -> bytes:
        return self._cursor.take(read_length(self._cursor))

    def _blocks(self, end: int, names: list[str]) -> Iterator[Records]:
        """Each block is a count, the keys' lengths, the keys, and the same for the values."""
        cursor = self._cursor
        if self._codec is None:
            raise OSError("it has blocks, but no codec")
        # Every block has a marker before it, the first one besides that of the header.
        needs_marker = cursor.at == self._first_marker + MARKER_BYTES
        while cursor.at < cursor.size:
            if needs_marker:
                if cursor.take(len(_ESCAPE)) != _ESCAPE:
                    raise OSError(f"there is no sync marker before byte {cursor.at:,}")
                cursor.pass_marker(self._marker)
                if cursor.at - MARKER_BYTES >= end:
                    return
            count, cells, needs_marker = read_length(cursor), {}, True
            for name in self._classes:
                streams = [self._text(), self._text()]
                if name in names:
                    lengths, data = decompress(self._codec, streams)
                    cells[name] = Cells.end_to_end(
                        data, offsets_of(writables.vlongs(lengths, count))
                    )
            yield count, cells
        if not needs_marker:
            raise EOFError("it ends where a block should start")

    def _records(self, end: int, names: list[str]) -> Iterator[Records]:
        """Each record is its length, its key's length, the key and the value."""
        cursor, marker = self._cursor, np.frombuffer(self._marker, np.uint8)
        rest, state, lacking = b"", _NEEDS_MORE, 0
        while state == _NEEDS_MORE and (rest or cursor.at < cursor.size):
            base = cursor.at - len(rest)
            usual = min(BATCH_BYTES, cursor.size - cursor.at, max(end - base, 0) + (128 << 10))
            data = np.frombuffer(rest + cursor.take(max(usual, lacking)), np.uint8)
            bounds = np.empty((3, len(data) // _LENGTHS_BYTES), np.int64)
            state, count, at, lacking = _find_records(data, marker, end - base, bounds)
            if state == _DAMAGED:
                raise OSError(f"there is no record or sync marker at byte {base + at:,}")
            rest, (starts, middles, ends) = data[at:].tobytes(), bounds[:, :count]
            values = Cells(data, middles, ends)
            is_compressed = self._codec is not None and "value" in names
            first = 0
            for some in decompress_values(str(self._codec), values) if is_compressed else [values]:
                rows = slice(first, first := first + len(some.starts))
                keys = Cells(data, starts[rows], middles[rows])
                yield len(some.starts), {"key": keys, "value": some}


@kernel
def _find_records(
    data: Vector, marker: Vector, end: int, bounds: Vector
) -> tuple[int, int, int, int]:
    """Note the bounds of keys and values, up to a marker that begins at `end` or later.

    Return the state, the number of records, where they end, and how many bytes the next one lacks.
    """
    at = count = 0
    while len(data) - at >= _LENGTHS_BYTES:
        length, key_length = load_big32(data, at), load_big32(data, at + 4)
        if length != -1 and not 0 <= key_length <= length:
            return _DAMAGED, count, at, 0
        after = at + (4 + MARKER_BYTES if length == -1 else _LENGTHS_BYTES + length)
        if after > len(data):
            return _NEEDS_MORE, count, at, after - len(data)
        if length != -1:
            bounds[0, count], bounds[1, count] = after - length, after - length + key_length
            bounds[2, count] = after
            count += 1
        elif compare(data, at + 4, marker, 0, MARKER_BYTES):
            return _DAMAGED, count, at, 0
        elif at + 4 >= end:
            return _FINISHED, count, at, 0
        at = after
    return _NEEDS_MORE, count, at, 1


@dataclass(frozen=True)
class SequenceFileReader(DescribedReader):
    """The reader behind `etl.read_sequencefile`."""

    name = "sequencefile"
    title = "a SequenceFile"

    def file(self, stream: BinaryIO, size: int) -> SequenceFile:
        return SequenceFile(
            stream, size, [each.name for each in self.given if is_binary(each.type)]
        )
