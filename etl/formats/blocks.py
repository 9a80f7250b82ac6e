"""Blocks that are compressed whole, and the framing that Hadoop gives those of Snappy and LZ4.

A frame is its text's length, and then chunks, each after its own length, until the text is whole.
All these lengths are big-endian and of four bytes. There is no checksum.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from zlib_ng import zlib_ng

from etl.formats.binary import Cursor

BARE_DEFLATE = -15
FRAMED = ("snappy", "lz4")
LZ4_MAGIC = b"\x04\x22\x4d\x18"
LZ4_START, LZ4_END = LZ4_MAGIC + b"\x60\x70\x73", bytes(4)
"""What makes a standard LZ4 frame of independent blocks, each after its little-endian length."""

_SNAPPY_STREAM = b"\xff\x06\0\0"
_FRAME_BYTES = 128 << 10  # Even if it grows, it fits Hadoop's buffer of 256 KiB.
_LARGEST_CHUNK = 64 << 20
_SNAPPY_RATIO = 22  # Three bytes copy at most 64.


def inflate(block: Any, window_bits: int = BARE_DEFLATE) -> bytes:
    """Decompress one stream of deflate. As in zlib, `window_bits` tells what header it has."""
    try:
        return zlib_ng.decompress(block, window_bits)
    except zlib_ng.error as error:  # type: ignore[misc]
        raise OSError(error) from None


def unsnappy(block: Any) -> bytes:
    """Decompress a bare Snappy block, which starts with its text's length."""
    size = Cursor(io.BytesIO(block[:10]), min(len(block), 10)).varint()
    if size > _SNAPPY_RATIO * len(block):
        raise OSError("a Snappy block has a wrong length")
    return bytes(pa.decompress(block, size, "snappy", asbytes=True))


def unlz4(block: Any) -> bytes:
    """Decompress a bare LZ4 block. Only as a frame does Arrow take one of unknown length."""
    return unstream(b"".join([LZ4_START, struct.pack("<I", len(block)), block, LZ4_END]), "lz4")


def unstream(data: Any, codec: str) -> bytes:
    """Decompress whole streams of one of Arrow's codecs."""
    return bytes(pa.CompressedInputStream(pa.BufferReader(data), codec).read())


def unframe(stream: BinaryIO, codec: str) -> Iterator[bytes]:
    """Yield the text of Hadoop's frames, chunk by chunk."""

    def take(count: int) -> bytes:
        if count > _LARGEST_CHUNK:
            raise OSError("a chunk has a wrong length")
        if len(data := stream.read(count)) < count:
            raise EOFError("it ends in the middle of a block")
        return data

    decompress = unsnappy if codec == "snappy" else unlz4
    while first := stream.read(1):
        if (header := first + take(3)) == _SNAPPY_STREAM:
            raise OSError("it has Snappy's own framing, where only Hadoop's is read")
        lacking = int.from_bytes(header)
        while lacking:
            text = decompress(take(int.from_bytes(take(4))))
            if not 0 < len(text) <= lacking:
                raise OSError("a block has a wrong length")
            lacking -= len(text)
            yield text


class FrameWriter(io.RawIOBase):
    """Writes Hadoop's frames. None is empty, since Hadoop would take that for the file's end."""

    def __init__(self, sink: BinaryIO, codec: str) -> None:
        self._sink, self._codec = sink, pa.Codec("lz4_raw" if codec == "lz4" else codec)

    def write(self, data: Any) -> int:
        text, frames = memoryview(data), list[Any]()
        for at in range(0, len(text), _FRAME_BYTES):
            piece = text[at : at + _FRAME_BYTES]
            chunk = self._codec.compress(piece)
            frames += struct.pack(">II", len(piece), len(chunk)), chunk
        self._sink.write(b"".join(frames))
        return len(text)
