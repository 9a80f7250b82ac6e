"""The folders of a table, on whichever store holds them."""

import posixpath
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from pyiceberg.table import Table

from etl.iceberg.file_io import make_folders
from etl.iceberg.io import Storage
from etl.storage import resolve_output
from etl.storage.base import MissingPathError, OutputStore, WritableStore


def _persistently(make: Callable[[], None]) -> None:
    """A rival that fails to create the table takes its empty folders away, at any moment."""
    for _ in range(3):
        with suppress(MissingPathError):
            return make()
    return make()


@dataclass(frozen=True)
class Folder:
    """A folder or a file, as the table's metadata spells it and as its store does."""

    location: str
    store: OutputStore
    path: str

    @classmethod
    def at(cls, storage: Storage, location: str) -> "Folder":
        location = location.rstrip("/")
        return cls(location, *resolve_output(storage.url(location), storage.options(location)))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}", self.store, posixpath.join(self.path, name))

    @property
    def url(self) -> str:
        return self.store.url(self.path)

    def make(self) -> None:
        _persistently(lambda: make_folders(self.store, self.path))

    def put(self, name: str, content: bytes = b"") -> None:
        def write() -> None:
            make_folders(self.store, self.path)
            with self.store.create(f"{self.path}/{name}") as stream:
                stream.write(content)

        _persistently(write)

    def get(self, name: str) -> bytes:
        with self.store.open(f"{self.path}/{name}") as stream:
            return stream.read()

    def names(self) -> list[str]:
        with suppress(MissingPathError):
            return [status.name for status in self.store.listdir(self.path)]
        return []

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            self.store.delete(f"{self.path}/{name}")

    def keep_only(self, kept: Collection[str]) -> None:
        """Remove the other files, and the folder too if none is kept."""
        if not isinstance(self.store, WritableStore):
            from etl.storage.s3.store import S3Store

            assert isinstance(self.store, S3Store)
            for upload in self.store.uploads(f"{self.path}/"):
                self.store.abort(upload)
        if kept:
            self.delete(name for name in self.names() if name not in kept)
        else:
            self.store.delete(self.path)

    def delete_if_empty(self) -> None:
        if isinstance(self.store, WritableStore):
            self.store.delete_if_empty(self.path)


@dataclass(frozen=True)
class Places:
    """The folders of a table."""

    root: Folder
    data: Folder
    metadata: Folder
    uuid: str

    @classmethod
    def of(cls, table: Table) -> "Places":
        storage = Storage.of(table.io.properties)
        root = Folder.at(storage, table.location())

        def folder(name: str) -> Folder:
            own = table.properties.get(f"write.{name}.path")
            return Folder.at(storage, own) if own else root / name

        return cls(root, folder("data"), folder("metadata"), table.metadata.table_uuid.hex)

    @property
    def jobs(self) -> Folder:
        return self.root / "_etl" / "jobs"

    @property
    def states(self) -> Folder:
        """A table that was dropped or renamed may have had the same location."""
        return self.root / "_etl" / self.uuid
