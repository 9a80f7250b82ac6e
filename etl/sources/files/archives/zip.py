"""Zip archives, in which each member is compressed by itself."""

import stat
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import BinaryIO, cast

from etl.errors import EtlError
from etl.formats.zips import (
    MEMBER_START,
    ZIP_DAMAGE,
    check_entry,
    is_encrypted,
    name_of,
    open_member,
)
from etl.sources.files.archives.archive import Archive, MemberStream
from etl.sources.files.archives.unpacked_copy import UnpackedCopy

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


class Zip(Archive[zipfile.ZipInfo]):
    """A member is read in order, so that its checksum is checked, or else is unpacked whole."""

    kind = "zip"
    damage = ZIP_DAMAGE

    def _list(self, stream: BinaryIO) -> Iterator[tuple[str, int, zipfile.ZipInfo]]:
        members = zipfile.ZipFile(stream).infolist()
        stream.seek(0)
        # Of two archives that were joined end to end, only the last one's directory is found.
        is_first_listed = any(member.header_offset == 0 for member in members)
        if not is_first_listed and stream.read(len(MEMBER_START)) == MEMBER_START:
            raise zipfile.BadZipFile("its directory does not list its first member")
        for member in members:
            check_entry(stream, member)
            if not (name := name_of(member)).endswith("/"):
                yield name, member.file_size, member

    def open(self, name: str) -> BinaryIO:
        member, url = self.members[name], f"{self.url}/{name}"
        if is_encrypted(member):
            raise EtlError(f"{url} is protected by a password. Unpack it first.")
        if stat.S_ISLNK(member.external_attr >> 16):  # Its bytes are the name of its target.
            raise EtlError(
                f"{url} is a symbolic link. Unpack the archive first, or leave the member out "
                "with a glob."
            )
        if member.compress_type not in _METHODS:
            raise EtlError(
                f"{url} is packed with the zip method {member.compress_type}, which cannot be "
                "read. Unpack it first."
            )
        resources, reached = ExitStack(), 0
        unpacked = partial(self._unpacked, member)
        with self.faults(name):
            in_order, copy = resources.enter_context(unpacked()), None

        def read(start: int, length: int) -> bytes:
            nonlocal reached, copy
            with self.faults(name):
                if copy is None and start != reached:
                    copy = UnpackedCopy(unpacked, url)
                    copy.read(member.file_size, 1)
                data = copy.read(start, length) if copy else in_order.read(length)
                if len(data) < length:
                    raise EOFError("the member is shorter than the directory says")
            reached = start + length
            return data

        return cast(BinaryIO, MemberStream(read, member.file_size, resources))

    @contextmanager
    def _unpacked(self, member: zipfile.ZipInfo) -> Iterator[BinaryIO]:
        with self.store.open(self.status.path) as stream:
            yield open_member(stream, member)
