"""Let PyIceberg read and write a table's metadata through our stores, and so HDFS with no JVM.

Only a catalog's properties name this class. In a table's, it would break every other program.
"""

import io
import posixpath
from typing import cast

from pyiceberg.io import FileIO, InputFile, InputStream, OutputFile, OutputStream

from etl.errors import EtlError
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
            return cast(InputStream, io.BytesIO(stream.read()))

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


def make_folders(store: OutputStore, folder: str) -> None:
    """Make a folder, and those above it that are missing. S3 needs none."""
    if isinstance(store, WritableStore) and store.stat(folder) is None:
        make_folders(store, posixpath.dirname(folder))
        store.mkdir(folder)
