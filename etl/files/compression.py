"""Choose a codec by a file's name, as Hadoop does, and stream what it decompresses."""

import gzip
import io
import lzma
import zlib
from posixpath import splitext
from typing import Any, BinaryIO, cast

import pyarrow as pa

from etl.errors import EtlError
from etl.files.options import Compression

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowInvalid)
"""What the decompressors raise for an archive that is cut off or corrupt."""

_CODECS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bzip2",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".xz": "xz",
    ".deflate": "deflate",
}
_UNREADABLE = (".zip", ".7z", ".tar", ".tgz", ".tar.gz", ".snappy", ".lz4", ".lzo")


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
    """Decompress every stream in a file, one after the other."""
    if codec == "gzip":
        return cast(BinaryIO, gzip.GzipFile(fileobj=stream))
    if codec == "xz":
        return io.BufferedReader(_XzStreams(stream))
    # Arrow's "gzip" also reads the bare zlib stream of Hadoop's default codec.
    name = {"bzip2": "bz2", "deflate": "gzip"}.get(codec, codec)
    return cast(BinaryIO, pa.CompressedInputStream(pa.PythonFile(stream, "r"), name))


class _XzStreams(io.RawIOBase):
    """`lzma.open` stops without a word at padding or damage between streams, which loses rows."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._decoder = lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            data = b""
            if self._decoder.eof:
                data = self._decoder.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := self._stream.read(1 << 16)):
                        return 0
                self._decoder = lzma.LZMADecompressor()
            elif self._decoder.needs_input and not (data := self._stream.read(1 << 16)):
                raise EOFError("it ends in the middle of a stream")
            if output := self._decoder.decompress(data, len(buffer)):
                buffer[: len(output)] = output
                return len(output)
