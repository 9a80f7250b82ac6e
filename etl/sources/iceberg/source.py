"""The source behind `read_iceberg`. Each job reads one snapshot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, cast

import pyarrow as pa
import pyarrow.compute as pc

from etl.cached import cached_property
from etl.errors import EtlError, plural
from etl.formats.splits import pack_small
from etl.iceberg.catalog import CatalogAddress
from etl.iceberg.reading import TableReader
from etl.plan import Plan
from etl.source import Source
from etl.sources.iceberg.conditions import ALWAYS, to_condition
from etl.sources.iceberg.snapshots import SnapshotChoice
from etl.sources.iceberg.splits import IcebergSplit, cut_files, usual_split_size, whole_split
from etl.values.schema import require_columns

if TYPE_CHECKING:
    from pyiceberg.schema import Schema
    from pyiceberg.table import Table
    from pyiceberg.table.snapshots import Snapshot

    from etl.iceberg.manifests import Listed


class TableView:
    """A table as it was when it was first asked about. Each job has a view of its own."""

    def __init__(
        self, address: CatalogAddress, name: str, choice: SnapshotChoice, *, of_job: bool = False
    ) -> None:
        self.address, self.name, self.choice, self._of_job = address, name, choice, of_job
        self.label = f"{name}, {choice}" if str(choice) else name
        self._listings: dict[str, list[Listed]] = {}

    def __getstate__(self) -> dict[str, Any]:
        if not self._of_job:
            return vars(TableView(self.address, self.name, self.choice))
        # Tasks get their files from their splits, and must not get the catalog's passwords.
        return {name: getattr(self, name) for name in ("_of_job", "label", "reader", "some_file")}

    def for_job(self) -> "TableView":
        return TableView(self.address, self.name, self.choice, of_job=True)

    @cached_property
    def _loaded(self) -> tuple["Table", "Snapshot | None", "Schema"]:
        table = self.address.load_table(self.name)
        return table, *self.choice.find(table, self.name)

    @cached_property
    def reader(self) -> TableReader:
        table, _, schema = self._loaded
        return TableReader.of(table, schema)

    @property
    def snapshot(self) -> "Snapshot | None":
        return self._loaded[1]

    @cached_property
    def some_file(self) -> str | None:
        """A file of the snapshot, by which a worker can tell whether it sees the table."""
        return self.snapshot.manifest_list if self.snapshot else None

    def files(self, filter: pc.Expression | None) -> list["Listed"]:
        """List the data files in which a row may pass a filter."""
        from etl.iceberg.manifests import list_files
        from etl.sources.iceberg.pruning import ConditionPruner

        table, snapshot, schema = self._loaded
        columns = {each.field.name: each for each in self.reader.columns}
        condition = ALWAYS if filter is None else to_condition(filter, columns)
        if (key := repr(condition)) not in self._listings:
            pruner = ConditionPruner(condition, schema, table.specs())
            self._listings[key] = list_files(
                table, snapshot, None if condition is ALWAYS else pruner
            )
        return self._listings[key]


@dataclass(frozen=True, eq=False)
class IcebergSource(Source[IcebergSplit]):
    """`columns` are those that the caller chose, and `needed` those that the job uses."""

    view: TableView = field(repr=False)
    columns: tuple[str, ...] | None = None
    split_size: int | None = None
    needed: tuple[str, ...] | None = None
    filter: pc.Expression | None = None

    @property
    def name(self) -> str:
        return "iceberg"

    @property
    def schema(self) -> pa.Schema:
        whole = self.view.reader.schema
        require_columns(self.columns or (), whole.names)
        names = (self.columns or whole.names) if self.needed is None else self.needed
        return pa.schema(map(whole.field, names))

    @property
    def consistency(self) -> str:
        return "snapshot"

    def describe(self) -> str:
        return f"iceberg {self.view.label}"

    def identity(self) -> Any:
        ids = [[each.id, str(each.field)] for each in self.view.reader.columns]
        return [self.describe(), self.view.address.label, self.columns, self.split_size, ids]

    def refreshed(self) -> Self:
        return replace(self, view=self.view.for_job())

    def push_down(self, columns: Sequence[str] | None, predicate: pc.Expression | None) -> Self:
        return replace(self, needed=tuple(columns) if columns else self.needed, filter=predicate)

    def counting(self, columns: Sequence[str]) -> Self | None:
        return None if columns else replace(self, needed=(), filter=None)

    def describe_filter(self, predicate: pc.Expression) -> str:
        return f"skips files and row groups by {predicate}"

    def inputs(self) -> Sequence[tuple[str, str]]:
        files = self.view.files(self.filter)
        places = (self.view.reader.storage.locate(each.file.location) for each in files)
        return [store.identify(path) for store, path in places]

    def probe(self) -> None:
        if location := self.view.some_file:
            store, path = self.view.reader.storage.locate(location)
            if store.stat(path) is None:
                raise EtlError(
                    f"it cannot see {store.url(path)}, a file of {self.view.label}. On a cluster, "
                    "a table must be on HDFS, on S3, or on a filesystem that every worker mounts."
                )

    def plan(self) -> Plan[IcebergSplit]:
        files, snapshot = self.view.files(self.filter), self.view.snapshot
        if snapshot is None:
            return Plan((), ("The table has no snapshot yet.",))
        notes = [f"Reads the snapshot {snapshot.snapshot_id}."]
        total = int((snapshot.summary and snapshot.summary["total-data-files"]) or 0)
        if self.filter is not None and total > len(files):
            notes.append(f"The filter rules out {plural(total - len(files), 'file')}.")
        if with_deletes := sum(bool(each.file.deletes) for each in files):
            notes.append(f"Deletes are applied to {plural(with_deletes, 'file')}.")
        if self._counts:
            return Plan(tuple(whole_split(each.file) for each in files), tuple(notes))
        size = self.split_size or usual_split_size(files)
        splits, more = cut_files(files, self.view.reader.storage, size)
        return Plan(tuple(splits), (*notes, *more))

    def pack(self, splits: Sequence[IcebergSplit]) -> Sequence[Sequence[IcebergSplit]]:
        if self._counts and not any(split.file.deletes for split in splits):
            return [splits]  # No file is opened.
        return cast(list[list[IcebergSplit]], pack_small(splits, self.split_size))

    def read(self, split: IcebergSplit) -> Iterator[pa.Table]:
        names, byte_range = self.schema.names, (split.start, split.length)
        for table in self.view.reader.read(split.file, names, byte_range, self.filter):
            yield table.select(names)

    @property
    def _counts(self) -> bool:
        return self.needed == ()
