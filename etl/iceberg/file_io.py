"""Let PyIceberg read and write a table's metadata through our stores, and so HDFS with no JVM.

Only a catalog's properties name this class. In a table's, it would break every other program.
"""

import io
import posixpath
from typing import cast

from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, OutputStream

from etl.errors import EtlError
from etl.formats.avro.container import Container
from etl.iceberg.io import Storage
from etl.storage.base import MissingPathError, OutputStore, WritableStore


class StoreFileIO(FileIO):
    def new_input(self, location: str) -> "_File":
        return _File(location, Storage.of(self.properties))

    def new_output(self, location: str) -> "_File":
        return self.new_input(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        file = self.new_input(location if isinstance(location, str) else location.location)
        try:
            file.writable.delete(file.path)
        except EtlError as error:  # PyIceberg's cleaning goes on after an OSError.
            raise OSError(str(error)) from None


class _File(InputFile, OutputFile):
    def __init__(self, location: str, storage: Storage) -> None:
        super().__init__(location)
        self.store, self.path = storage.locate(location)

    def __len__(self) -> int:
        if (status := self.store.stat(self.path)) is None:
            raise MissingPathError(f"Cannot look at {self.store.url(self.path)}: no such file.")
        return status.size

    def exists(self) -> bool:
        return self.store.stat(self.path) is not None

    def open(self, seekable: bool = True) -> InputStream:
        with self.store.open(self.path) as stream:
            content = stream.read()
        # PyIceberg would take the cut for the end of a manifest, and leave out the other files.
        if self.path.endswith(".avro") and not _is_whole(content):
            raise EtlError(f"{self.store.url(self.path)} is cut off or damaged.")
        return cast(InputStream, io.BytesIO(content))

    def to_input_file(self) -> InputFile:
        return self

    @property
    def writable(self) -> OutputStore:
        if not isinstance(self.store, OutputStore):
            raise EtlError(
                f"Cannot write {self.store.url(self.path)}. Keep the table on a local disk, on "
                "HDFS or on S3."
            )
        return self.store

    def create(self, overwrite: bool = False) -> OutputStream:
        store = self.writable
        make_folders(store, posixpath.dirname(self.path))
        if overwrite:
            store.delete(self.path)
        return cast(OutputStream, store.create(self.path))


def _is_whole(avro: bytes) -> bool:
    """Walk through an Avro file's blocks, each of which must end in the file's marker."""
    try:
        for _ in Container(io.BytesIO(avro), len(avro)).blocks(0, len(avro)):
            pass
    except (OSError, EOFError):
        return False
    return True


def make_folders(store: OutputStore, folder: str) -> None:
    """Make a folder, and those above it that are missing. S3 needs none."""
    if isinstance(store, WritableStore) and store.stat(folder) is None:
        make_folders(store, posixpath.dirname(folder))
        store.mkdir(folder)
