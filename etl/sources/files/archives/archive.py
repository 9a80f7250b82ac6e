"""What an archive holds, and how one of its members is opened."""

import io
import posixpath
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, ClassVar, Generic, TypeVar

from etl.errors import EtlError
from etl.formats.stream import damaged
from etl.storage.base import Status, Store

Member = TypeVar("Member")
_IF_MISNAMED = (
    " If its ending is wrong, rename it, or pass compression= to read it as a single file."
)


class Archive(ABC, Generic[Member]):
    """One version of an archive. `sizes` has its files and `folders` the names in each folder.

    Names are relative, and that of the archive's top is "".
    """

    kind: ClassVar[str]
    damage: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, store: Store, status: Status) -> None:
        self.store, self.status, self.url = store, status, store.url(status.path)
        self.members: dict[str, Member] = {}
        self.sizes: dict[str, int] = {}
        self.folders: dict[str, set[str]] = defaultdict(set, {"": set()})
        with store.open(status.path) as stream, self.faults(advice=_IF_MISNAMED):
            for name, size, member in self._list(stream):
                self._add(relative(name), size, member)

    @abstractmethod
    def _list(self, stream: BinaryIO) -> Iterable[tuple[str, int, Member]]:
        """Give the name and size of each member that is a file."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """Open a member as `Store.open` does a file."""

    @property
    def splittable(self) -> bool:
        """Whether a member can be read from the middle at no extra cost."""
        return False

    def release(self) -> None:
        """Give up what was kept to open further members quickly."""

    @contextmanager
    def faults(self, name: str = "", advice: str = "") -> Iterator[None]:
        """Report bad bytes with the name of the archive, and of a member."""
        try:
            yield
        except self.damage as error:
            fault = damaged(f"{self.url}/{name}" if name else self.url, self.kind, error)
            raise EtlError(f"{fault}{advice}") from None

    def _add(self, name: str, size: int, member: Member) -> None:
        self._require_new(name, name in self.members or name in self.folders)
        self.members[name], self.sizes[name] = member, size
        while name:
            folder = posixpath.dirname(name)
            self._require_new(folder, folder in self.members)
            self.folders[folder].add(name)
            name = folder

    def _require_new(self, name: str, is_taken: bool) -> None:
        if is_taken:
            raise EtlError(
                f'{self.url} has two members named "{name}", and either could be the one that is '
                "meant. Unpack the right one."
            )


def relative(name: str) -> str:
    """Make a member's name a path that stays inside its archive."""
    return posixpath.normpath(f"/{name.lstrip('/')}").lstrip("/")


class MemberStream(io.RawIOBase):
    """The bytes that `read(start, length)` gives. Closing it closes what they rest on."""

    def __init__(self, read: Callable[[int, int], bytes], size: int, resources: ExitStack) -> None:
        self._read, self._size, self._resources = read, size, resources
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def read(self, size: int | None = -1, /) -> bytes:
        left = max(self._size - self._position, 0)
        data = self._read(self._position, left if size is None or size < 0 else min(size, left))
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def close(self) -> None:
        super().close()
        self._resources.close()
