"""Parquet that Hive, Spark and Arrow all read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from etl.errors import EtlError, UsageError, unknown
from etl.output.formats.base import Format, Write, gathered, require_names

_CODECS = ("snappy", "zstd", "gzip", "lz4", "brotli")


@dataclass(frozen=True)
class Parquet(Format):
    """Parquet with the Arrow schema stored in its footer."""

    compression: str | None = "snappy"

    def __post_init__(self) -> None:
        if self.compression not in (None, *_CODECS):
            raise UsageError(unknown("Parquet compression", str(self.compression), _CODECS))

    @property
    def suffix(self) -> str:
        return ".parquet"

    @property
    def gather_bytes(self) -> int:
        return 16 << 20  # Each write is a row group.

    def record(self) -> dict[str, Any]:
        return {"name": "parquet", "compression": self.compression}

    def check(self, schema: pa.Schema) -> None:
        require_names(schema)
        for field in schema:
            try:
                self._open(pa.MockOutputStream(), pa.schema([field])).close()
            except (pa.ArrowException, OSError):
                raise UsageError(
                    f'Cannot write column "{field.name}": Parquet has no type for {field.type}. '
                    "Convert the column or leave it out."
                ) from None

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema, *, joined: bool) -> Iterator[Write]:
        def write(table: pa.Table) -> None:
            try:
                writer.write_table(table, row_group_size=table.num_rows)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise EtlError(f"Cannot write Parquet: {error}") from None

        with self._open(sink, schema) as writer:
            yield write

    def join(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        def tables() -> Iterator[pa.Table]:
            for source in sources:
                file = pq.ParquetFile(source, pre_buffer=False)
                for group in range(file.num_row_groups):
                    # Parquet stores some types as others: seconds as milliseconds, for one.
                    yield file.read_row_group(group, use_threads=False).cast(schema)

        with self.writer(sink, schema, joined=False) as write:
            for table in gathered(tables(), self.gather_bytes):
                write(table)

    def _open(self, sink: Any, schema: pa.Schema) -> pq.ParquetWriter:
        return pq.ParquetWriter(
            sink,
            schema,
            compression=self.compression or "none",
            data_page_version="1.0",  # Impala and older Hive cannot read version 2 pages.
            store_decimal_as_integer=True,
            dictionary_pagesize_limit=64 << 10,
        )
