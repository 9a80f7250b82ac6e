"""A view of a store in which each archive is a folder, as in /in/may.zip/orders.csv."""

import re
import threading
from collections import deque
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, BinaryIO

from etl.storage.base import MissingPathError, Status, Store

if TYPE_CHECKING:
    from etl.sources.files.archives.archive import Archive

_TAR_CODECS = {
    ".tar": None,
    **dict.fromkeys([".tar.gz", ".tgz"], "gzip"),
    **dict.fromkeys([".tar.bz2", ".tbz2"], "bzip2"),
    **dict.fromkeys([".tar.xz", ".txz"], "xz"),
    **dict.fromkeys([".tar.zst", ".tzst"], "zstd"),
}
_ENDINGS = (".zip", *_TAR_CODECS)
_ARCHIVE_FOLDER = re.compile(f"(?:{'|'.join(map(re.escape, _ENDINGS))})(?=/)", re.I | re.ASCII)
_KEPT_UNPACKED = 2


def is_archive_name(path: str) -> bool:
    """Whether a file of this name is an archive."""
    return path.lower().endswith(_ENDINGS)


@dataclass(frozen=True)
class ArchiveStore(Store):
    """The members of the archives on `outer`. It keeps their lists, each while it is current.

    `stat` gives an archive itself as the file that it is, and `listdir` lists it all the same.
    """

    outer: Store
    _known: dict[str, "Archive[Any]"] = field(default_factory=dict, compare=False, repr=False)
    _opened: deque["Archive[Any]"] = field(default_factory=deque, compare=False, repr=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArchiveStore, (self.outer,)

    def url(self, path: str) -> str:
        return self.outer.url(path)

    def identify(self, path: str) -> tuple[str, str]:
        return self.outer.identify(path)

    def stat(self, path: str) -> Status | None:
        archive, name = self._find(path)
        return self._status(archive, name) if archive else self.outer.stat(path)

    def listdir(self, path: str) -> list[Status]:
        archive, name = self._find(f"{path}/")
        if archive is None:
            return self.outer.listdir(path)
        names = sorted(archive.folders.get(name, ()))
        return list(filter(None, (self._status(archive, each) for each in names)))

    def open(self, path: str) -> BinaryIO:
        archive, name = self._find(path)
        if archive is None:
            return self.outer.open(path)
        if name not in archive.members:
            raise MissingPathError(f"Cannot read {self.url(path)}: there is no such member.")
        with self._lock:
            if archive not in self._opened:
                self._opened.append(archive)
            if len(self._opened) > _KEPT_UNPACKED:
                self._opened.popleft().release()
        return archive.open(name)

    def is_member(self, path: str) -> bool:
        """Whether a path lies in an archive that has been listed."""
        return any(path[:end] in self._known for end in _archive_ends(path))

    def splittable(self, path: str) -> bool:
        archive, _ = self._find(path)
        return archive is None or archive.splittable

    def _find(self, path: str) -> tuple["Archive[Any] | None", str]:
        """Return the archive that a path leads into, if any, and the name within it."""
        for end in _archive_ends(path):
            status = self.outer.stat(path[:end])
            if status and not status.is_dir:
                with self._lock:
                    known = self._known.get(status.path)
                    if known is None or known.status != status:
                        known = self._known[status.path] = self._read(status)
                return known, path[end:].strip("/")
            self._known.pop(path[:end], None)
        return None, ""

    def _read(self, status: Status) -> "Archive[Any]":
        # These are imported here so that a job without archives does not pay for them.
        from etl.sources.files.archives.tar import Tar
        from etl.sources.files.archives.zip import Zip

        for ending, codec in _TAR_CODECS.items():
            if status.path.lower().endswith(ending):
                return Tar(self.outer, status, codec)
        return Zip(self.outer, status)

    def _status(self, archive: "Archive[Any]", name: str) -> Status | None:
        if name not in archive.members and name not in archive.folders:
            return None
        return replace(
            archive.status,
            path=f"{archive.status.path}/{name}".rstrip("/"),
            is_dir=name not in archive.members,
            size=archive.sizes.get(name, 0),
        )


def _archive_ends(path: str) -> list[int]:
    """Find where each folder ends whose name is that of an archive."""
    return [folder.end() for folder in _ARCHIVE_FOLDER.finditer(path)]
