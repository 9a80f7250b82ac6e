"""A table's folders and files, as they are between two commits."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from etl.errors import TransientError
from etl.hive.definition import redefined
from etl.hive.journal import COMMIT, Journal
from etl.hive.layout import Layout
from etl.hive.metastore import Metastore, Struct, TableName
from etl.hive.places import Place, StorageOptions, home_of
from etl.hive.table import Table, values_in
from etl.storage.base import Status

Choose = Callable[[Table, list[str]], Sequence[str]]
"""Picks some of a table's partitions by their names."""

_LISTINGS_AT_ONCE = 16
_MOST_TRIES = 50
_PAUSE = 0.02  # seconds


@dataclass(frozen=True)
class Folder:
    """A `partition` with its `name`, or else all of a table that has none."""

    place: Place
    layout: Layout
    files: Sequence[Status] = ()
    name: str = ""
    partition: Struct | None = None

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(self.partition.values) if self.partition else ()


@dataclass(frozen=True)
class Snapshot:
    """`partitions` counts them all, though `folders` may have only some."""

    table: Table
    folders: Sequence[Folder]
    partitions: int = 0


@dataclass(frozen=True)
class _Moment:
    """How far the commits to a table have got."""

    table: Table
    journal: Journal | None
    is_committed: bool

    @property
    def mark(self) -> tuple[object, ...]:
        switched = self.journal.id if self.journal and self.is_committed else None
        return switched or self.table.properties.get(COMMIT), self.table.location


def current_table(metastore: Metastore, name: TableName, options: StorageOptions) -> Table | None:
    """Fetch a table, as it is to be taken while a commit is unfinished."""
    moment = _moment(metastore, name, options)
    return moment.table if moment else None


def take_snapshot(
    metastore: Metastore, name: TableName, options: StorageOptions, choose: Choose | None = None
) -> Snapshot | None:
    """List a table without any lock, and again if a commit came in between."""
    after = _moment(metastore, name, options)
    for _ in range(_MOST_TRIES):
        if (before := after) is None:
            return None
        snapshot = _list(metastore, before.table, options, choose)
        after = _moment(metastore, name, options)
        if after and after.mark == before.mark:
            return _without_uncommitted(_without_uncommitted(snapshot, before), after)
        time.sleep(_PAUSE)
    raise TransientError(f"The Hive table {name} changed each time that it was listed. Try again.")


def committed_table(metastore: Metastore, name: TableName, options: StorageOptions) -> Table | None:
    """Fetch a table as its last commit defines it, without listing its files."""
    moment = _moment(metastore, name, options)
    return moment.table if moment else None


def _moment(metastore: Metastore, name: TableName, options: StorageOptions) -> _Moment | None:
    if (table := Table.load(metastore, name)) is None:
        return None
    journal = Journal.load(home_of(table.location, options))
    # A commit that ended just now has removed its journal, and changed the table before that.
    if (table := Table.load(metastore, name)) is None:
        return None
    if journal is None:
        return _Moment(table, None, False)
    own = journal.own_table(metastore, table)
    is_committed = bool(own and journal.is_committed(metastore, own))
    if own is table and is_committed:
        table = redefined(table, journal.definition)
    elif own is table and journal.has_made(table):
        return None
    return _Moment(table, journal, is_committed)


def _list(
    metastore: Metastore, table: Table, options: StorageOptions, choose: Choose | None
) -> Snapshot:
    if not table.keys:
        place = Place.of(table.location, options)
        return Snapshot(table, [Folder(place, table.layout, place.data_files())])
    names = metastore.partition_names(table.name)
    chosen = choose(table, names) if choose else names
    found = {tuple(each.values): each for each in metastore.partitions(table.name, chosen)}
    folders = [
        Folder(Place.of(each.sd.location, options), table.layout_of(each), (), name, each)
        for name in chosen
        if (each := found.get(values_in(name)))
    ]
    with ThreadPoolExecutor(_LISTINGS_AT_ONCE) as pool:
        listed = pool.map(lambda each: replace(each, files=each.place.data_files()), folders)
        return Snapshot(table, list(listed), len(names))


def _without_uncommitted(snapshot: Snapshot, moment: _Moment) -> Snapshot:
    if moment.journal is None or moment.is_committed:
        return snapshot
    early = {name for names in moment.journal.placed.values() for name in names}
    folders = [
        replace(folder, files=[file for file in folder.files if file.name not in early])
        for folder in snapshot.folders
    ]
    return replace(snapshot, folders=folders)
