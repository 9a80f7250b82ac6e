"""Write a table's data files: Parquet with field ids, under the names that they keep."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

import pyarrow as pa
import pyarrow.parquet as pq

from etl.formats.base import Write
from etl.formats.parquet.writer import Parquet
from etl.sinks.files.partitioning import Folders
from etl.sinks.files.parts import Piece, PieceWriter, Tally
from etl.sinks.iceberg.field_ids import by_id
from etl.sinks.iceberg.layout import Layout
from etl.sinks.iceberg.metrics import MODES, Metrics, NanCounter, measured
from etl.sinks.iceberg.partitions import partitions

CODEC = "write.parquet.compression-codec"
CODECS = {"snappy": "snappy", "zstd": "zstd", "gzip": "gzip", "uncompressed": None}


@dataclass(frozen=True)
class DataPiece(Piece):
    """A piece whose `folder` names its partition. A spill has no `metrics`."""

    metrics: Metrics | None = None


class _DataTally(Tally):
    metrics: Metrics | None = None

    def piece(self) -> Piece:
        return DataPiece(**vars(super().piece()), metrics=self.metrics)


@dataclass(frozen=True)
class DataFormat(Parquet):
    """Parquet that leaves its `Metrics` on the stream of its piece."""

    layout: Layout = field(default_factory=Layout)
    modes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, layout: Layout, properties: Mapping[str, str]) -> "DataFormat":
        codec = CODECS.get(properties.get(CODEC, "snappy").lower(), "zstd")
        return cls(codec, layout, {k: v for k, v in properties.items() if k.startswith(MODES)})

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema, *, joined: bool) -> Iterator[Write]:
        schema = self.layout.numbered(schema)
        file, nans = _File(self.compression), NanCounter(schema)

        def counted(table: pa.Table) -> None:
            write(table)
            nans.add(table)

        with file.writer(sink, schema, joined=joined) as write:
            yield counted
        cast(_DataTally, sink).metrics = measured(file.footer, schema, nans.counts, self.modes)


@dataclass(frozen=True)
class _File(Parquet):
    """Writes one file, and then has its footer."""

    _writers: list[pq.ParquetWriter] = field(default_factory=list)

    @property
    def footer(self) -> pq.FileMetaData:
        return self._writers[-1].writer.metadata  # Any earlier writer was a trial of the options.

    def _open(self, sink: Any, schema: pa.Schema, **options: Any) -> pq.ParquetWriter:
        if any(each.type == pa.uuid() for each in by_id(schema).values()):
            # Spark compares UUIDs as signed numbers, so their true bounds would hide rows from it.
            (trial := super()._open(pa.MockOutputStream(), schema)).close()
            leaves = trial.writer.metadata.schema
            options["write_statistics"] = [c.path for c in leaves if c.logical_type.type != "UUID"]
        self._writers.append(super()._open(sink, schema, **options))
        return self._writers[-1]


@dataclass(frozen=True)
class DataWriter(PieceWriter):
    """Writes pieces that hold their partition columns too."""

    format: DataFormat

    def file_schema(self, schema: pa.Schema) -> pa.Schema:
        return schema

    def partitions(self, table: pa.Table) -> Folders:
        return partitions(table, self.format.layout.spec(table.schema))

    @contextmanager
    def _create(self, partition: str) -> Iterator[Tally]:
        name = uuid.uuid4().hex + self.format.suffix
        with self.store.create(f"{self.folder}/{name}") as stream:
            yield _DataTally(stream, name, partition)
