"""Read one member of a zip archive whose directory has been read before."""

import lzma
import struct
import zipfile
import zlib
from typing import BinaryIO, cast

ZIP_DAMAGE = (
    zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error,
    EOFError, OSError, UnicodeError, NotImplementedError, OverflowError,
)  # fmt: skip
"""What reading raises for an archive that is cut off or corrupt, or has an unknown method."""

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 1


def is_encrypted(member: zipfile.ZipInfo) -> bool:
    """Whether a member needs a password."""
    return bool(member.flag_bits & _ENCRYPTED)


def open_member(archive: BinaryIO, member: zipfile.ZipInfo) -> BinaryIO:
    """Open a member, whose checksum is checked at its end. Several may share the stream.

    `ZipFile.open` would need the directory again, which for many members takes quadratic time.
    """
    packed = _Cursor(archive, member.header_offset)
    signature, *lengths = _LOCAL_HEADER.unpack(packed.read(_LOCAL_HEADER.size))
    if signature != b"PK\x03\x04":
        raise zipfile.BadZipFile(f"no member begins at byte {member.header_offset}")
    packed.read(sum(lengths))
    return cast(BinaryIO, zipfile.ZipExtFile(packed, "r", member))


class _Cursor:
    """Reads on from its own place in a stream."""

    def __init__(self, stream: BinaryIO, position: int) -> None:
        self._stream, self._position = stream, position

    def read(self, size: int) -> bytes:
        self._stream.seek(self._position)
        self._position += len(data := self._stream.read(size))
        return data

    def seekable(self) -> bool:
        return False
