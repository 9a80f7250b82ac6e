"""A table as the catalog showed it at one moment."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from etl.errors import EtlError
from etl.iceberg.reading import TableReader
from etl.iceberg.transforms import Transform
from etl.ops.merge import DELETED
from etl.sinks.iceberg.field_ids import by_id, paths, with_ids
from etl.sinks.iceberg.layout import Layout
from etl.sinks.iceberg.names import FLAG_COLUMN, known_name
from etl.sinks.iceberg.partitions import OLDER_SPEC, PartitionField, Spec, partition_name
from etl.sinks.iceberg.stored_files import StoredFile
from etl.storage.manifest import FileEntry

if TYPE_CHECKING:
    from pyiceberg.partitioning import PartitionSpec
    from pyiceberg.table import Table
    from pyiceberg.table.snapshots import Snapshot

    from etl.iceberg.manifests import Listed


@dataclass(frozen=True, eq=False)
class Seen:
    """It stays on the client, and reads the manifests only when asked for files.

    Its columns are as a job knows them, so the flag of deleted rows has its usual name.
    """

    name: str
    table: Table
    flag_column: str | None = None

    def __post_init__(self) -> None:
        if (version := self.table.metadata.format_version) > 2:
            raise EtlError(
                f"Cannot write {self.name}: it has Iceberg's format version {version}, and only 1 "
                "and 2 can be written. Write another table, and copy it with Spark or Trino."
            )
        if "encryption.key-id" in self.table.properties:
            raise EtlError(f"Cannot write {self.name}: Iceberg encrypts its files.")

    @property
    def snapshot(self) -> Snapshot | None:
        return self.table.current_snapshot()

    @property
    def snapshot_id(self) -> int | None:
        return self.snapshot.snapshot_id if self.snapshot else None

    def ancestors(self) -> Iterator[Snapshot]:
        """Yield the current snapshot and those before it, as far as they have not expired."""
        known = {each.snapshot_id: each for each in self.table.snapshots()}
        snapshot = self.snapshot
        while snapshot:
            yield snapshot
            snapshot = known.get(snapshot.parent_snapshot_id or -1)

    def since(self, snapshot_id: int | None) -> list[Snapshot] | None:
        """List the snapshots after one, newest first. Return None unless they are all known."""
        later: list[Snapshot] = []
        for snapshot in self.ancestors():
            if snapshot.snapshot_id == snapshot_id:
                return later
            later.append(snapshot)
        first_parent = later[-1].parent_snapshot_id if later else None
        return later if first_parent == snapshot_id else None

    @functools.cached_property
    def reader(self) -> TableReader:
        reader = TableReader.of(self.table)
        names = (self.table.properties.get(FLAG_COLUMN), DELETED, self.flag_column)
        flag = next((name for name in names if name in reader.schema.names), None)
        columns = (
            replace(each, field=each.field.with_name(known_name(each.field, flag)))
            for each in reader.columns
        )
        return replace(reader, columns=tuple(columns))

    @functools.cached_property
    def numbered(self) -> pa.Schema:
        return pa.schema(map(with_ids, self.reader.columns))

    @functools.cached_property
    def spec(self) -> Spec:
        return self._spec(self.table.spec())

    def _spec(self, spec: PartitionSpec) -> Spec:
        places, sources, fields = paths(self.numbered), by_id(self.numbered), []
        for each in spec.fields:
            transform, source = Transform.stored_as(str(each.transform)), each.source_id
            if transform is None or (transform.name != "void" and source not in places):
                raise EtlError(
                    f'Cannot write {self.name}: its partition field "{each.name}" has a transform '
                    "or a column that is unknown. Drop that field with another engine."
                )
            type_ = sources[source].type if source in sources else pa.null()
            fields.append(
                PartitionField(each.name, transform, source, places.get(source, ()), type_)
            )
        return tuple(fields)

    @functools.cached_property
    def layout(self) -> Layout:
        table = self.table
        pinned = dict.fromkeys(table.schema().identifier_field_ids, "identifier")
        pinned |= {each.source_id: "sort order" for each in table.sort_order().fields}
        specs = table.specs().values()
        pinned |= {each.source_id: "partitioning" for spec in specs for each in spec.fields}
        flag = self.flag_column or table.properties.get(FLAG_COLUMN, DELETED)
        return Layout(self.numbered, table.metadata.last_column_id, (), self.spec, pinned, flag)

    @functools.cached_property
    def files(self) -> dict[FileEntry, Listed]:
        """The data files, oldest first. An entry's path is a partition's name, then a number."""
        from etl.iceberg.manifests import list_files

        current, files = self.table.spec().spec_id, {}
        for number, listed in enumerate(list_files(self.table, self.snapshot)):
            file, own = listed.file, listed.entry.data_file
            is_current = own.spec_id == current
            partition = partition_name(self.spec, own.partition) if is_current else OLDER_SPEC
            rows = None if file.deletes else file.rows
            path = posixpath.join(partition, str(number))
            files[FileEntry(path, rows, file.size, None)] = listed
        return files

    @property
    def rows(self) -> int:
        """Count the rows of the data files, with any that delete files take out."""
        return sum(each.file.rows for each in self.files.values())

    def part(self, entry: FileEntry, bounded: tuple[str, ...] = ()) -> StoredFile:
        """Return a file for a task to read, with the bounds of some columns."""
        listed = self.files[entry]
        lower, upper = listed.entry.data_file.lower_bounds, listed.entry.data_file.upper_bounds
        bounds = {
            each.field.name: (lower[each.id], upper[each.id])
            for each in self.reader.columns
            if each.field.name in bounded and each.id in (lower or ()) and each.id in (upper or ())
        }
        return StoredFile(self.reader, listed.file, entry=entry, bounds=bounds)
