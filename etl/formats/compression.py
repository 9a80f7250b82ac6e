"""Choose a codec by a file's name, as Hadoop does, and stream what it decompresses."""

import io
import lzma
import sys
from collections.abc import Callable, Generator, Iterator
from functools import partial
from posixpath import splitext
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

import pyarrow as pa

from etl.errors import EtlError
from etl.formats.blocks import FRAMED, LZ4_MAGIC, unframe
from etl.formats.bzip2 import Blocks
from etl.formats.options import Compression
from etl.formats.splits import FileSplit
from etl.spreading import ahead

DAMAGE = (OSError, EOFError, lzma.LZMAError, pa.ArrowInvalid)
"""What the decompressors raise for an archive that is cut off or corrupt."""

_CODECS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bzip2",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".xz": "xz",
    ".deflate": "deflate",
    ".snappy": "snappy",
    ".lz4": "lz4",
}
_READ = 1 << 18
_PIECE = 1 << 20
_PIECES_AHEAD = 12
_UNREADABLE = (".zip", ".7z", ".tar", ".tgz", ".tar.gz", ".lzo")


def codec_of(path: str, compression: Compression | None) -> str | None:
    """Name the codec of a file, or return None if it is not compressed."""
    if compression != "infer":
        return compression
    name = path.lower()
    if name.endswith(_UNREADABLE):
        raise EtlError(
            f"{path} is packed in a way that cannot be read. Unpack it first, or compress it "
            "with gzip, bzip2, zstd or xz."
        )
    return _CODECS.get(splitext(name)[1])


def decompress(stream: BinaryIO, codec: str) -> BinaryIO:
    """Decompress every stream in a file, one after the other. Closing it leaves the file open."""
    if codec == "bzip2":
        return cast(BinaryIO, Bzip2Text(stream))
    return cast(BinaryIO, _Pieces(ahead(_decompressed(stream, codec), _PIECES_AHEAD)))


class _Pieces(io.BufferedIOBase):
    """A stream of the bytes that a generator yields."""

    def __init__(self, pieces: Generator[bytes, None, None]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        parts, lacking = [], sys.maxsize if size is None or size < 0 else size
        while True:
            parts.append(part := self._rest[:lacking])
            self._rest, lacking = self._rest[len(part) :], lacking - len(part)
            if not lacking or (piece := next(self._pieces, None)) is None:
                return b"".join(parts)
            self._rest = memoryview(piece)

    def close(self) -> None:
        self._pieces.close()


class Bzip2Text(_Pieces):
    """The text of a bzip2 file, which can go on from the blocks of a split."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(Blocks(stream).chunks(1))
        self._stream = stream

    def skip_to(self, split: FileSplit, size: int) -> tuple[Blocks, Iterator[bytes]]:
        """Return a split's blocks, and the text from the first of them on, in chunks of a size."""
        self.close()
        blocks = Blocks(self._stream, split.path, split.start, split.stop)
        self._pieces = blocks.chunks(size)
        return blocks, self._pieces


def _decompressed(stream: BinaryIO, codec: str) -> Generator[bytes, None, None]:
    # Hadoop and the lz4 command give the same ending to different framings.
    is_standard_lz4 = codec == "lz4" and _starts_with(stream, LZ4_MAGIC)
    if codec == "xz":
        yield from _streams(stream, lzma.LZMADecompressor)
    elif codec == "zstd" or is_standard_lz4:
        # Arrow would close the file, and take the GIL for every 64 kB of it.
        borrowed = SimpleNamespace(read=stream.read, closed=False, close=lambda: None)
        packed = pa.BufferedInputStream(pa.PythonFile(borrowed, "r"), _READ)
        yield from iter(partial(pa.CompressedInputStream(packed, codec).read, _PIECE), b"")
    elif codec in FRAMED:
        yield from unframe(stream, codec)
    else:
        yield from _inflated(stream, codec)


def _starts_with(stream: BinaryIO, magic: bytes) -> bool:
    found = stream.read(len(magic))
    stream.seek(0)
    return found == magic


def _inflated(stream: BinaryIO, codec: str) -> Iterator[bytes]:
    from isal import igzip, igzip_lib

    # Hadoop's default codec writes bare zlib streams, but others give gzip the same ending.
    is_gzip = codec == "gzip" or _starts_with(stream, b"\x1f\x8b")
    try:
        if is_gzip:
            file = igzip.open(stream)  # type: ignore[no-untyped-call]
            yield from iter(partial(file.read, _PIECE), b"")
        else:
            yield from _streams(stream, partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_ZLIB))
    except igzip_lib.IsalError as error:  # type: ignore[misc]
        raise OSError(error) from None


def _streams(stream: BinaryIO, new_decoder: Callable[[], Any]) -> Iterator[bytes]:
    """Decode stream after stream. `lzma.open` would stop silently at padding or damage."""
    decoder = new_decoder()
    while True:
        data = b""
        if decoder.eof:
            data = decoder.unused_data
            while not (data := data.lstrip(b"\0")):
                if not (data := stream.read(_READ)):
                    return
            decoder = new_decoder()
        elif decoder.needs_input and not (data := stream.read(_READ)):
            raise EOFError("it ends in the middle of a stream")
        yield decoder.decompress(data, _PIECE)
