"""Make Iceberg tables with PyIceberg or Spark, and compare rows exactly."""

import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record

import etl
from etl.values.schema import conform


class Lake:
    """A SQLite catalog with the namespace "db", as another program would make it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.properties = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": f"file://{folder}"}
        self.catalog = SqlCatalog("default", **self.properties)
        self.catalog.create_namespace("db")

    def create(self, *appends: pa.Table, name="db.t", **properties):
        properties = {key.replace("_", "-"): value for key, value in properties.items()}
        table = self.catalog.create_table(name, appends[0].schema, properties=properties)
        for rows in appends:
            table.append(rows)
        return table

    def read(self, name="db.t", **options):
        return etl.read_iceberg(name, warehouse=self.folder, **options)


def new_name() -> str:
    return f"test_{uuid.uuid4().hex[:12]}"


def rows(dataset) -> list[tuple]:
    return [tuple(row.values()) for row in dataset.to_arrow().to_pylist()]


def spelled(table: pa.Table) -> list[str]:
    """List the rows as text, in which NaN equals NaN and -0.0 differs from 0.0."""
    return sorted(map(repr, table.to_pylist()))


def assert_as_in_spark(dataset, spark, query: str) -> None:
    ours, theirs = dataset.to_arrow(), spark.arrow(query)
    assert ours.column_names == theirs.column_names
    assert spelled(ours) == spelled(conform(theirs, ours.schema))
    assert dataset.count() == theirs.num_rows


class _DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}

    def _with_partition(self, format_version):
        """PyIceberg declares the equality ids as longs, which Java cannot read."""
        text = super()._with_partition(format_version).model_dump_json()
        ids = '"element-id":136,"element":'
        return Schema.model_validate_json(text.replace(f'{ids}"long"', f'{ids}"int"'))


def add_equality_deletes(table, keys: pa.Table, partition=(), spec_id=0) -> None:
    """Commit a file of equality deletes as Flink would. Neither PyIceberg nor Spark SQL can."""
    stem, ids = f"{table.location()}/{new_name()}", table.schema().select(*keys.column_names)
    keys = keys.select(ids.column_names).cast(ids.as_arrow())
    pq.write_table(keys, path := f"{stem}.parquet".removeprefix("file://"))
    file = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=f"{stem}.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(*partition),
        record_count=keys.num_rows,
        file_size_in_bytes=Path(path).stat().st_size,
        equality_ids=[field.field_id for field in ids.fields],
    )
    parent, number = table.current_snapshot(), table.metadata.next_sequence_number()
    new = Snapshot(
        snapshot_id=table.metadata.new_snapshot_id(),
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=number,
        manifest_list=f"{stem}-list.avro",
        summary=Summary(Operation.DELETE, **parent.summary.additional_properties),
        schema_id=table.schema().schema_id,
    )
    output, spec = table.io.new_output, table.specs()[spec_id]
    with _DeleteManifest(
        spec, table.schema(), output(f"{stem}.avro"), new.snapshot_id, "null"
    ) as m:
        m.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
    listed = output(new.manifest_list)
    with write_manifest_list(2, listed, new.snapshot_id, parent.snapshot_id, number, "null") as w:
        w.add_manifests([m.to_manifest_file(), *parent.manifests(table.io)])
    main = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=new.snapshot_id)
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=new), main))
    table.refresh()
