"""Choose a codec by a file's name, as Hadoop does, and stream what it decompresses."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from posixpath import splitext
from typing import Any, BinaryIO, cast

import pyarrow as pa

from etl.errors import EtlError
from etl.formats.options import Compression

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
_DECODERS = {"bzip2": bz2.BZ2Decompressor, "xz": lzma.LZMADecompressor}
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
    if codec in _DECODERS:
        return io.BufferedReader(_Streams(stream, _DECODERS[codec]))
    # Arrow's "gzip" also reads the bare zlib stream of Hadoop's default codec.
    name = "gzip" if codec == "deflate" else codec
    return cast(BinaryIO, pa.CompressedInputStream(pa.PythonFile(stream, "r"), name))


class _Streams(io.RawIOBase):
    """`bz2.open` and `lzma.open` stop silently at padding or damage between streams."""

    def __init__(self, stream: BinaryIO, new_decoder: Callable[[], Any]) -> None:
        self._new_decoder = new_decoder
        self._stream = stream
        self._decoder = new_decoder()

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
                self._decoder = self._new_decoder()
            elif self._decoder.needs_input and not (data := self._stream.read(1 << 16)):
                raise EOFError("it ends in the middle of a stream")
            if output := self._decoder.decompress(data, len(buffer)):
                buffer[: len(output)] = output
                return len(output)
