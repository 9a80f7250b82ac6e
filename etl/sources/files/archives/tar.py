"""Tar archives, plain or compressed as a whole."""

import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import BinaryIO, Self, cast

from etl.errors import EtlError
from etl.formats.compression import DAMAGE, decompress
from etl.formats.stream import CHUNK
from etl.sources.files.archives.archive import Archive, MemberStream, relative
from etl.sources.files.archives.unpacked_copy import UnpackedCopy
from etl.storage.base import Status, Store

_MOST_LINKS = 8
_BUFFER = 64 << 10


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tarfile_: tarfile.TarFile) -> Self:
        """Raise for a header that is cut off or corrupt, which `tarfile` would take for the end."""
        try:
            return super().fromtarfile(tarfile_)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(error) from None


class Tar(Archive[tarfile.TarInfo]):
    """A compressed one is unpacked to a temporary file once, as far as its members are read."""

    kind = "tar"
    damage = (tarfile.TarError, *DAMAGE)

    def __init__(self, store: Store, status: Status, codec: str | None) -> None:
        self._codec = codec
        self._copy: UnpackedCopy | None = None
        super().__init__(store, status)

    @property
    def splittable(self) -> bool:
        return self._codec is None

    def release(self) -> None:
        self._copy = None

    def _list(self, stream: BinaryIO) -> Iterator[tuple[str, int, tarfile.TarInfo]]:
        with (
            decompress(stream, self._codec) if self._codec else nullcontext(stream) as plain,
            tarfile.open(
                None, "r|" if self._codec else "r:", plain, _BUFFER, tarinfo=_Header
            ) as archive,
        ):
            members = [each for each in archive if not (each.isdir() or each.isdev())]
            # This also takes a codec to its checksum.
            while rest := archive.fileobj.read(CHUNK):
                if rest.strip(b"\0"):
                    raise tarfile.ReadError("more follows the mark of its end")
        named = {relative(each.name): each for each in members}
        for member in members:
            target = _followed(member, named)
            yield member.name, target.size, target

    def open(self, name: str) -> BinaryIO:
        member, resources = self.members[name], ExitStack()
        if not member.isreg() or member.issparse():
            raise EtlError(
                f"{self.url}/{name} is a sparse file, or a link to no file in the archive. "
                "Unpack the archive first, or leave the member out with a glob."
            )
        if self._codec:
            opener = partial(_decompressed, self.store, self.status.path, self._codec)
            self._copy = copy = self._copy or UnpackedCopy(opener, self.url)
            read_at = copy.read
        else:
            read_at = partial(_read_at, resources.enter_context(self.store.open(self.status.path)))

        def read(start: int, length: int) -> bytes:
            with self.faults(name):
                if len(data := read_at(member.offset_data + start, length)) < length:
                    raise EOFError("it ends inside the member")
            return data

        return cast(BinaryIO, MemberStream(read, member.size, resources))


def _followed(member: tarfile.TarInfo, named: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo:
    """Return the member that holds the bytes of a link, as far as the archive has one."""
    for _ in range(_MOST_LINKS):
        if member.issym() or member.islnk():
            folder = posixpath.dirname(member.name) if member.issym() else ""
            member = named.get(relative(posixpath.join(folder, member.linkname)), member)
    return member


def _read_at(stream: BinaryIO, start: int, length: int) -> bytes:
    stream.seek(start)
    return stream.read(length)


@contextmanager
def _decompressed(store: Store, path: str, codec: str) -> Iterator[BinaryIO]:
    with store.open(path) as stream, decompress(stream, codec) as plain:
        yield plain
