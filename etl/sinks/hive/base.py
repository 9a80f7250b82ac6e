"""The table that a write builds on: its files, and what its last commit remembers."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from etl.errors import EtlError
from etl.formats.options import FileOptions
from etl.hive.metastore import Metastore, TableName
from etl.hive.places import OWN, Place, StorageOptions, home_of
from etl.hive.snapshot import Folder, Snapshot, take_snapshot
from etl.hive.table import Table, typed_values
from etl.hive.types import Columns, arrow_schema
from etl.incremental import Bookmark, Merge
from etl.ops.merge import DELETED
from etl.sinks.files.base import Base
from etl.sinks.files.partitioning import partitions
from etl.sinks.files.stored import ListedPart
from etl.sinks.state import State
from etl.source import digest
from etl.sources.hive.files import HiveSplit, TableFiles
from etl.storage.base import Status
from etl.storage.manifest import FileEntry

STATE = "etl.state"
"""The property that names the file of a table's `Memory`."""
RUN = "etl.run"
"""The property that holds `HiveTarget.run`."""
STATES = f"{OWN}/state"
AFRESH = 'Write all rows anew with mode="overwrite".'


class LeftFolder(NamedTuple):
    """A `path` in the home that was the location of a `partition`, or of the `table`.

    `seen` names the files that other tools had there, and one of ours. If any of them is missing,
    some tool has overwritten the folder.
    """

    table: str
    partition: str
    path: str
    seen: Sequence[str]
    since: float


@dataclass(frozen=True)
class Memory:
    """What a commit remembers: the `rows` in each file that we wrote, and a `listing` of all."""

    state: State = field(default_factory=State)
    rows: Mapping[str, int] = field(default_factory=dict)
    listing: str = ""
    left: Sequence[LeftFolder] = ()
    is_lost: bool = False

    def encode(self) -> bytes:
        facts = json.dumps({"rows": self.rows, "listing": self.listing, "left": self.left})
        return facts.encode() + b"\n" + self.state.encode()

    @classmethod
    def load(cls, table: Table, home: Place) -> "Memory":
        if not (name := table.properties.get(STATE)):
            return cls()
        facts, _, state = ((home / STATES / name).read() or b"").partition(b"\n")
        try:
            known = json.loads(facts)
            known["left"] = [LeftFolder(*each) for each in known.get("left", ())]
            return cls(State.decode(state, str(table.name), AFRESH), **known)
        except (EtlError, ValueError):  # Only an incremental read cannot do without it.
            return cls(is_lost=True)


def listing_of(files: Mapping[str, int]) -> str:
    """Digest the paths and sizes of files, by which to tell that another tool has written."""
    return digest(sorted((path.lower(), size) for path, size in files.items()))


@dataclass(frozen=True, kw_only=True)
class HiveBase(Base):
    """A table. Its `schema` may spell the columns as the new rows do.

    A file's path is that of its partition as `PieceWriter` spells it, wherever that really lies.
    """

    snapshot: Snapshot
    home: Place
    memory: Memory

    @property
    def table(self) -> Table:
        return self.snapshot.table

    @property
    def bookmarks(self) -> tuple[Bookmark, ...]:
        return self.memory.state.bookmarks

    @property
    def last_merge(self) -> Merge | None:
        return self.memory.state.merge if self._is_as_left else None

    @cached_property
    def _is_as_left(self) -> bool:
        return listing_of({e.path: e.bytes for e in self.files}) == self.memory.listing

    def differs_from(self, schema: pa.Schema) -> bool:
        """Files may lack the last columns, which are then NULL. The flag for deletion never is."""
        if self.schema is None or not self.files:
            return False
        is_flagged_anew = DELETED in schema.names and DELETED not in self.schema.names
        return is_flagged_anew or not all(field in schema for field in self.schema)

    @cached_property
    def folders(self) -> dict[str, Folder]:
        """The table's folders, by the names that pieces have for them."""
        return folders_by_name(self.snapshot, self._spelt(self.table.keys))

    @cached_property
    def statuses(self) -> dict[str, tuple[Folder, Status]]:
        return statuses_by_path(self.folders)

    def parts(self) -> list["HivePart"]:
        columns, keys = self._spelt(self.table.columns), self._spelt(self.table.keys)
        options = FileOptions.of({"max_record_size": "1GiB"})
        files = TableFiles.of(columns, keys, self.schema, self.snapshot.folders, options)
        entries = (entry for entry in self.files if entry.has_rows)
        return [HivePart(each, files.whole(*self.statuses[each.path]), files) for each in entries]

    def _spelt(self, columns: Columns) -> Columns:
        names = {name.lower(): name for name in self.schema.names} if self.schema else {}
        return {names.get(name, name): kind for name, kind in columns.items()}


@dataclass(frozen=True, eq=False)
class HivePart(ListedPart):
    """A file of the table that has rows."""

    split: HiveSplit
    files: TableFiles

    @property
    def schema(self) -> pa.Schema:
        return self.files.schema

    def read(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        wanted = [name for name in self.schema.names if names is None or name in names]
        return self.files.read(self.split, wanted)


def find_base(metastore: Metastore, name: TableName, options: StorageOptions) -> HiveBase | None:
    if (snapshot := take_snapshot(metastore, name, options)) is None:
        return None
    home = home_of(snapshot.table.location, options)
    return base_of(snapshot, home, Memory.load(snapshot.table, home), {})


def base_of(
    snapshot: Snapshot, home: Place, memory: Memory, spellings: Mapping[str, str]
) -> HiveBase:
    """Describe a table, with other `spellings` for some of its lower-case names."""
    table = snapshot.table
    columns, keys = (
        {spellings.get(name, name): kind for name, kind in each.items()}
        for each in (table.columns, table.keys)
    )
    files = tuple(
        FileEntry(path, memory.rows.get(file.name), file.size, None)
        for path, (_, file) in statuses_by_path(folders_by_name(snapshot, keys)).items()
    )
    schema = arrow_schema(columns | keys)
    return HiveBase(str(table.name), schema, files, snapshot=snapshot, home=home, memory=memory)


def folder_names(values: pa.Table) -> list[str]:
    """Name the partition of each row as `PieceWriter` does."""
    found = partitions(values, values.column_names)
    return [found.names[code] for code in found.codes.tolist()]


def folders_by_name(snapshot: Snapshot, keys: Columns) -> dict[str, Folder]:
    """Another tool may spell a value otherwise, so month=01 is the folder of month=1."""
    if not (keys and snapshot.folders):
        return dict.fromkeys([""], snapshot.folders[0]) if snapshot.folders else {}
    values = typed_values(keys, [folder.values for folder in snapshot.folders])
    named: dict[str, Folder] = {}
    for name, folder in zip(folder_names(values), snapshot.folders, strict=True):
        if (twin := named.setdefault(name, folder)) is not folder:
            raise EtlError(
                f"Cannot write to {snapshot.table.name}: its partitions {twin.name} and "
                f"{folder.name} have the same values. Move the rows of one, and drop it."
            )
    return named


def statuses_by_path(folders: Mapping[str, Folder]) -> dict[str, tuple[Folder, Status]]:
    return {
        path_in(name, below.replace("/", "\\")): (folder, file)
        for name, folder in folders.items()
        for below, file in folder.place.by_name(folder.files).items()
    }


def path_in(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
