"""Read one member of a zip archive whose directory has been read before."""

import bz2
import copy
import lzma
import struct
import zipfile
from contextlib import suppress
from typing import BinaryIO, cast

from isal import isal_zlib

ZIP_DAMAGE: tuple[type[Exception], ...] = (
    zipfile.BadZipFile, lzma.LZMAError, struct.error,
    EOFError, OSError, UnicodeError, NotImplementedError, OverflowError,
    cast(type[Exception], isal_zlib.error),
)  # fmt: skip
"""What reading raises for an archive that is cut off or corrupt, or has an unknown method."""

MEMBER_START = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<4s2xH18xHH")
_LZMA_HEADER = struct.Struct("<4xBI")
_ENCRYPTED, _UTF8 = 1, 1 << 11


def is_encrypted(member: zipfile.ZipInfo) -> bool:
    """Whether a member needs a password."""
    return bool(member.flag_bits & _ENCRYPTED)


def name_of(member: zipfile.ZipInfo) -> str:
    """Return a member's name. Info-ZIP and macOS write UTF-8 without the flag that says so."""
    name = member.filename
    if not member.flag_bits & _UTF8:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    # Some programs for Windows write its separator, against the specification.
    return name.replace("\\", "/")


def check_entry(archive: BinaryIO, member: zipfile.ZipInfo) -> None:
    """Raise for damage to the directory, which has no checksum, that could hide some rows."""
    _past_header(archive, member)
    holds_next_entry = b"PK\x01\x02" in member.extra + member.comment
    if holds_next_entry or (member.CRC and not member.file_size):
        raise zipfile.BadZipFile(f"the directory's entry for {member.filename!r} is corrupt")


def open_member(archive: BinaryIO, member: zipfile.ZipInfo) -> BinaryIO:
    """Open a member, whose checksum is checked at its end. Several may share the stream.

    `ZipFile.open` would need the directory again, which for many members takes quadratic time.
    """
    packed = cast(BinaryIO, _past_header(archive, member))
    if member.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        # With these methods `zipfile` would hold all that a read of packed bytes unpacks to.
        is_lzma = member.compress_type == zipfile.ZIP_LZMA
        packed = cast(BinaryIO, _lzma_file(packed) if is_lzma else bz2.BZ2File(packed))
        member = copy.copy(member)
        member.compress_type, member.compress_size = zipfile.ZIP_STORED, member.file_size
    file = zipfile.ZipExtFile(packed, "r", member)
    if member.compress_type == zipfile.ZIP_DEFLATED:  # ISA-L takes under half of zlib's time.
        vars(file)["_decompressor"] = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS)
    return cast(BinaryIO, file)


def _lzma_file(packed: BinaryIO) -> lzma.LZMAFile:
    settings, window = _LZMA_HEADER.unpack(packed.read(_LZMA_HEADER.size))
    bits = {"lc": settings % 9, "lp": settings // 9 % 5, "pb": settings // 45}
    filters = [{"id": lzma.FILTER_LZMA1, "dict_size": window, **bits}]
    return lzma.LZMAFile(packed, format=lzma.FORMAT_RAW, filters=filters)


def _past_header(archive: BinaryIO, member: zipfile.ZipInfo) -> "_Cursor":
    packed = _Cursor(archive, member.header_offset)
    signature, flags, name_size, extra_size = _LOCAL_HEADER.unpack(packed.read(_LOCAL_HEADER.size))
    name = packed.read(name_size + extra_size)[:name_size]
    encoding = "utf-8" if flags & _UTF8 else "cp437"
    if signature != MEMBER_START or name.decode(encoding) != member.orig_filename:
        raise zipfile.BadZipFile(f"{member.filename!r} is not where the directory says")
    return packed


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
