"""The layout of an Avro data file: a header, then blocks that each end in the sync marker."""

import bz2
import lzma
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
from zlib_ng import zlib_ng

from etl.errors import EtlError
from etl.formats.binary import MARKER_BYTES, Cursor, signed, to_varint
from etl.formats.blocks import BARE_DEFLATE, inflate, unsnappy, unstream

_MAGIC = b"Obj\x01"
_CHECKSUM_BYTES = 4


def _checksum(data: Any) -> bytes:
    return zlib_ng.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _unsnappy(block: bytes) -> bytes:
    data = unsnappy(memoryview(block)[:-_CHECKSUM_BYTES])
    if _checksum(data) != block[-_CHECKSUM_BYTES:]:
        raise OSError("a block does not match its checksum")
    return data


_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": inflate,
    "snappy": _unsnappy,
    "zstandard": partial(unstream, codec="zstd"),
    "bzip2": partial(unstream, codec="bz2"),
    "xz": lzma.decompress,
}
_COMPRESS: dict[str, Callable[[Any], bytes]] = {
    "null": bytes,
    "deflate": partial(zlib_ng.compress, level=4, wbits=BARE_DEFLATE),
    "snappy": lambda data: pa.compress(data, "snappy", asbytes=True) + _checksum(data),
    "zstandard": partial(pa.compress, codec="zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": partial(lzma.compress, preset=2),
}


class Container:
    """An open file. A block belongs to the byte range in which the marker before it begins."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._cursor = cursor = Cursor(stream, size)
        if cursor.take(len(_MAGIC)) != _MAGIC:
            raise OSError("it does not start as one")
        self.metadata: dict[bytes, bytes] = {}
        while count := self._long():
            if count < 0:
                self._long()  # The entries' size in bytes.
            for _ in range(abs(count)):
                key = cursor.take(self._long())
                self.metadata[key] = cursor.take(self._long())
        self._first_marker = cursor.at
        self._marker = cursor.take(MARKER_BYTES)
        self.schema = self.metadata.get(b"avro.schema", b"")
        self.codec = self.metadata.get(b"avro.codec", b"null").decode()
        if self.codec not in _DECOMPRESS:
            raise EtlError(f'its codec is "{self.codec}". Those read are {", ".join(_DECOMPRESS)}.')

    def blocks(self, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        """Yield each block's number of records, and its bytes as stored."""
        cursor = self._cursor
        if not cursor.find_marker(self._marker, max(start, self._first_marker), end):
            return
        while cursor.at < min(end + MARKER_BYTES, cursor.size):
            count, block = self._long(), cursor.take(self._long())
            cursor.pass_marker(self._marker)
            if not 0 <= count < 2**31:
                raise OSError(f"the block before byte {cursor.at:,} has a wrong count")
            yield count, block

    def decompress(self, block: bytes) -> bytes:
        return _DECOMPRESS[self.codec](block)

    def _long(self) -> int:
        return int(signed(self._cursor.varint()))


class ContainerWriter:
    """Writes a header, and then blocks. The marker is random, so that no value can hold it."""

    def __init__(self, sink: BinaryIO, schema: bytes, codec: str, more: dict[bytes, bytes]) -> None:
        self._sink, self._marker = sink, os.urandom(MARKER_BYTES)
        self.schema, self.codec, self.compress = schema, codec, _COMPRESS[codec]
        metadata = {b"avro.schema": schema, b"avro.codec": codec.encode(), **more}
        entries = (_count(len(each)) + each for entry in metadata.items() for each in entry)
        sink.write(b"".join([_MAGIC, _count(len(metadata)), *entries, _count(0), self._marker]))

    def write(self, count: int, block: bytes) -> None:
        """Add a block that is already compressed."""
        self._sink.write(b"".join([_count(count), _count(len(block)), block, self._marker]))


def _count(value: int) -> bytes:
    return to_varint(2 * value)
