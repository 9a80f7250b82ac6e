"""A table's locations, and the folder in which this package keeps its own things.

A table's home is the location with which it was made. In it lies the hidden `_etl`:

    ID/data/     the folders to which the run ID has switched the table or some partitions
    ID/empty/    where partitions stand that come or go in that switch
    runs/        each running write's staging
    turn/        there while one of them commits
    commit.json  what that commit is doing
    state/       what the last commit remembers
    retired/     lists of replaced files, which a later run deletes
    rejected/    the records that on_error="skip" left out

The last name of a location is never hidden, since Hadoop would skip it.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from etl.storage import resolve
from etl.storage.base import MissingPathError, Status, Store

StorageOptions = Mapping[str, Any] | None

OWN = "_etl"
_SWITCHED = re.compile(rf"/{OWN}/[0-9a-f]+/data/?$")


@dataclass(frozen=True)
class Place:
    """A file or folder."""

    store: Store
    path: str

    @classmethod
    def of(cls, location: str, options: StorageOptions) -> "Place":
        """Find a location. Hadoop has several names for S3."""
        return cls(*resolve(re.sub("^s3[an]://", "s3://", location), options))

    def __str__(self) -> str:
        return self.store.url(self.path)

    def __truediv__(self, name: str) -> "Place":
        return Place(self.store, f"{self.path}/{name}") if name else self

    @property
    def location(self) -> str:
        """The metastore would take a bare path for one on its own default filesystem."""
        return f"file:{url}" if (url := str(self)).startswith("/") else url

    def below(self, folder: "Place") -> str | None:
        """Return the path from a folder down to here, or None if this lies outside it."""
        (system, own), (other, top) = (each.store.identify(each.path) for each in (self, folder))
        return own[len(top) + 1 :] if system == other and f"{own}/".startswith(f"{top}/") else None

    def read(self) -> bytes | None:
        try:
            with self.store.open(self.path) as stream:
                return stream.read()
        except MissingPathError:
            return None

    def children(self) -> list[Status]:
        """List a folder. A missing one is empty, as it is for Hive."""
        try:
            return self.store.listdir(self.path)
        except MissingPathError:
            return []

    def data_files(self) -> list[Status]:
        """List the files that are not hidden, at any depth: Hive writes a UNION into subfolders."""
        visible = (each for each in self.children() if not each.name.startswith(("_", ".")))
        return [
            file
            for each in visible
            for file in (Place(self.store, each.path).data_files() if each.is_dir else [each])
        ]

    def data_files_by_name(self) -> dict[str, Status]:
        return self.by_name(self.data_files())

    def by_name(self, files: Iterable[Status]) -> dict[str, Status]:
        """Name files by their paths in this folder."""
        return {file.path[len(self.path) + 1 :]: file for file in files}


def home_of(location: str, options: StorageOptions) -> Place:
    return Place.of(_SWITCHED.sub("", location), options)
