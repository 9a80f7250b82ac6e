"""A Hive table as a source: prune its partitions, list the rest, and cut their files."""

import copy
import functools
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import compress
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError, UsageError, plural, unknown
from etl.formats.options import FileOptions
from etl.formats.splits import hosts_at, pack_small
from etl.hive.metastore import Metastore, TableName
from etl.hive.places import StorageOptions
from etl.hive.settings import Settings
from etl.hive.snapshot import Snapshot, current_table, take_snapshot
from etl.hive.table import Table, typed_values, values_in
from etl.hive.types import arrow_schema
from etl.plan import Plan
from etl.source import Source
from etl.sources.files.listing import InputFile
from etl.sources.files.source import locate_blocks
from etl.sources.hive.files import HiveSplit, TableFiles
from etl.values.expression_tree import columns_in
from etl.values.expressions import may_pass
from etl.values.schema import conform, require_columns


@dataclass(frozen=True)
class HiveRead:
    """The checked arguments of `read_hive`. `given` is its `schema=`."""

    name: TableName
    metastore: Settings
    columns: tuple[str, ...]
    given: pa.Schema
    options: FileOptions


class HiveSource(Source[HiveSplit]):
    """The rows that a table has when the job starts."""

    name = "hive"

    def __init__(self, request: HiveRead, storage_options: StorageOptions) -> None:
        self._request, self._storage_options = request, storage_options
        self._needed: Sequence[str] | None = None
        self._filter: pc.Expression | None = None
        self._table: Table | None = None
        self._snapshot: Snapshot | None = None
        self._files: TableFiles | None = None

    def __copy__(self) -> Self:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        """Tasks get their files from their splits, and need no Thrift."""
        return vars(self) | {"_table": None, "_snapshot": None} if self._files else vars(self)

    @property
    def schema(self) -> pa.Schema:
        whole = self._files.schema if self._files else self._whole_schema(self._described())
        names = (self._request.columns or whole.names) if self._needed is None else self._needed
        require_columns(names, whole.names)
        return pa.schema(map(whole.field, names))

    @property
    def table_name(self) -> TableName:
        return self._request.name

    def describe(self) -> str:
        return f"hive {self._request.name}"

    def identity(self) -> Any:
        request = self._request
        given = [f"{field.name}: {field.type}" for field in request.given]
        return [
            self.describe(),
            str(request.metastore),
            request.columns,
            given,
            asdict(request.options),
        ]

    def refreshed(self) -> Self:
        fresh = copy.copy(self)
        fresh._table = fresh._snapshot = fresh._files = None
        return fresh

    def push_down(self, columns: Sequence[str] | None, predicate: pc.Expression | None) -> Self:
        narrowed = copy.copy(self)
        narrowed._needed, narrowed._filter = columns or self._needed, predicate
        return narrowed

    def counting(self, columns: Sequence[str]) -> Self | None:
        if not set(columns) <= set(self._files.keys if self._files else self._described().keys):
            return None
        counting = copy.copy(self)
        counting._needed = columns
        return counting

    def describe_filter(self, predicate: pc.Expression) -> str:
        return f"skips partitions and row groups by {predicate}"

    @contextmanager
    def session(self) -> Iterator[Self]:
        yield self._pinned()

    def inputs(self) -> Sequence[tuple[str, str]]:
        return [file.store.identify(file.status.path) for file, _ in self._pinned()._listed()]

    def plan(self) -> Plan[HiveSplit]:
        pinned = self._pinned()
        assert pinned._snapshot
        assert pinned._files
        listed, splits = pinned._listed(), []
        blocks, notes = locate_blocks([file for file, _ in listed])
        for (file, whole), places in zip(listed, blocks, strict=True):
            size = self._request.options.split_size(file.status.block_size)
            ranges = pinned._files.readers[whole.layout].cut(whole, size)
            splits += [
                replace(whole, start=a, length=n, hosts=hosts_at(places, a)) for a, n in ranges
            ]
        if (skipped := pinned._snapshot.partitions - len(pinned._snapshot.folders)) > 0:
            notes.append(f"The filter rules out {plural(skipped, 'partition')}.")
        return Plan(tuple(splits), tuple(notes))

    def pack(self, splits: Sequence[HiveSplit]) -> Sequence[Sequence[Any]]:
        return pack_small(splits, self._request.options.max_split_size)

    def read(self, split: HiveSplit) -> Iterator[pa.Table]:
        files = self._pinned()._files
        assert files
        named = None if self._filter is None else columns_in(self._filter)
        # A CHAR may be stored without the spaces that it is read with.
        as_stored = {name for name, kind in files.columns.items() if not kind.startswith("char")}
        by_rows = self._filter if named is not None and set(named) <= as_stored else None
        return files.read(split, self.schema.names, by_rows)

    def _described(self) -> Table:
        if self._table is None:
            with Metastore(self._request.metastore) as metastore:
                table = current_table(metastore, self._request.name, self._storage_options)
                if table is None:
                    raise self._missing(metastore)
                self._table = table
        return self._table

    def _missing(self, metastore: Metastore) -> EtlError:
        name = self._request.name
        if metastore.database_location(name.database) is None:
            return UsageError(f'There is no Hive database "{name.database}", and so no {name}.')
        known = (f"{name.database}.{each}" for each in metastore.table_names(name.database))
        return UsageError(unknown("Hive table", str(name), set(known) - {str(name)}))

    def _whole_schema(self, table: Table) -> pa.Schema:
        stored, given = arrow_schema({**table.columns, **table.keys}), self._request.given
        require_columns(given.names, stored.names)
        return pa.schema(given.field(f.name) if f.name in given.names else f for f in stored)

    def _pinned(self) -> Self:
        """Return a copy that keeps to the files that the table has now."""
        if self._files:
            return self
        request, pinned, promised = self._request, copy.copy(self), self.schema
        with Metastore(request.metastore) as metastore:
            snapshot = take_snapshot(metastore, request.name, self._storage_options, self._prune)
            if snapshot is None:
                raise self._missing(metastore)
        table, schema = snapshot.table, self._whole_schema(snapshot.table)
        if not all(field in schema for field in promised):
            raise EtlError(f"The columns of {request.name} changed just now. Run the job again.")
        pinned._snapshot, pinned._needed = snapshot, promised.names
        pinned._files = TableFiles.of(
            table.columns, table.keys, schema, snapshot.folders, request.options
        )
        return pinned

    def _listed(self) -> list[tuple[InputFile, HiveSplit]]:
        assert self._snapshot
        assert self._files
        return [
            (
                InputFile(folder.place.store, file, folder.place.path),
                self._files.whole(folder, file),
            )
            for folder in self._snapshot.folders
            for file in folder.files
            if file.size
        ]

    def _prune(self, table: Table, names: list[str]) -> Sequence[str]:
        if self._filter is None or not names:
            return names
        schema = self._whole_schema(table)
        values = typed_values(table.keys, list(map(values_in, names)))
        values = conform(values, pa.schema(map(schema.field, table.keys)))
        facts = [
            functools.reduce(operator.and_, map(_fact, table.keys, row))
            for row in zip(*values.columns, strict=True)
        ]
        return list(compress(names, may_pass(self._filter, facts, schema)))


def _fact(name: str, value: pa.Scalar) -> pc.Expression:
    if not value.is_valid:
        return pc.field(name).is_null()
    return pc.field(name) == value
