"""Parquet that Hive, Spark and Arrow all read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from etl.errors import EtlError, UsageError, require_known
from etl.formats.base import Foreign, Format, ReadBack, Write
from etl.formats.parquet import empty_structs, geometry
from etl.formats.parquet.calendars import CALENDAR_KEYS
from etl.formats.parquet.file import ParquetFile
from etl.formats.parquet.tuning import SMALL_DICTIONARY, tuned_options
from etl.spreading import ahead
from etl.storage.base import Status, Store
from etl.values.batches import gathered
from etl.values.nested import map_fields, map_leaves
from etl.values.schema import conform

_CODECS = ("snappy", "zstd", "gzip", "lz4", "brotli")
_BUFFER_BYTES = 256 << 10


@dataclass(frozen=True)
class Parquet(Format):
    """Parquet with the Arrow schema stored in its footer."""

    name = "parquet"
    suffix = ".parquet"
    stores_schema = True
    gather_bytes = 16 << 20  # Each write is a row group.

    compression: str | None = "snappy"

    def __post_init__(self) -> None:
        if self.compression is not None:
            require_known("Parquet compression", [self.compression], _CODECS)

    def check(self, schema: pa.Schema) -> None:
        super().check(schema)
        for field in schema:
            try:
                self._open(pa.MockOutputStream(), _stored_schema(pa.schema([field]))).close()
            except (pa.ArrowException, OSError):
                raise UsageError(
                    f'Cannot write column "{field.name}": Parquet has no type for {field.type}. '
                    "Convert the column or leave it out."
                ) from None

    @contextmanager
    def writer(self, sink: BinaryIO, schema: pa.Schema, *, joined: bool) -> Iterator[Write]:
        writer: pq.ParquetWriter | None = None

        def opened(first: pa.Table) -> pq.ParquetWriter:
            """Open the file when its first rows are there to choose the options by."""
            open_writer = partial(self._open, schema=stored)
            try:
                options = tuned_options(first, self.compression or "none", open_writer)
                # Arrow would take the GIL for each page and each header.
                buffered = pa.BufferedOutputStream(pa.PythonFile(sink, "w"), _BUFFER_BYTES)
                return stack.enter_context(open_writer(stack.enter_context(buffered), **options))
            except pa.ArrowException:
                self.check(schema)  # A function's types are not known until it has run.
                raise

        def write(table: pa.Table) -> None:
            nonlocal writer
            try:
                table = _as_stored(table, stored, changed)
                writer = writer or opened(table)
                writer.write_table(table, row_group_size=table.num_rows)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise EtlError(f"Cannot write Parquet: {error}") from None

        stored = _stored_schema(schema)
        changed = [i for i, field in enumerate(schema) if field.type != stored.field(i).type]
        with ExitStack() as stack:
            yield write
            if writer is None:
                opened(pa.Table.from_batches([], stored))

    def join(self, sources: Iterable[BinaryIO], sink: BinaryIO, schema: pa.Schema) -> None:
        def tables() -> Iterator[pa.Table]:
            for source in sources:
                file = ParquetFile(source)
                for table in file.read(range(file.metadata.num_row_groups), schema, schema):
                    # Parquet stores some types as others: seconds as milliseconds, for one.
                    yield conform(table, schema)

        groups = ahead(gathered(filter(len, tables()), self.gather_bytes), 1)
        with self.writer(sink, schema, joined=False) as write, closing(groups):
            for table in groups:
                write(table)

    def read_back(self, schema: pa.Schema, names: list[str]) -> ReadBack:
        from etl.formats.parquet.reader import ParquetReader

        return ReadBack(ParquetReader, None)

    def inspect_foreign(self, store: Store, parts: Sequence[Status]) -> Foreign:
        with store.open(parts[0].path) as stream:
            return Foreign(pq.read_schema(stream).remove_metadata())

    def _open(self, sink: Any, schema: pa.Schema, **options: Any) -> pq.ParquetWriter:
        usual = {
            "compression": self.compression or "none",
            "data_page_version": "1.0",  # Impala and older Hive cannot read version 2 pages.
            "store_decimal_as_integer": True,
            "dictionary_pagesize_limit": SMALL_DICTIONARY,
        }
        return pq.ParquetWriter(sink, schema, **usual | options)


def _stored_schema(schema: pa.Schema) -> pa.Schema:
    """Return the schema with the types that Arrow's writer needs for geometry and for `{}`."""

    def stored(leaf: pa.Field) -> pa.Field:
        if leaf.type == empty_structs.EMPTY_STRUCT:
            return leaf.with_type(empty_structs.STAND_IN)
        return geometry.for_writer(leaf)

    # A table that came from Spark's file may still say that it is in the legacy calendar.
    kept = {k: v for k, v in (schema.metadata or {}).items() if not k.startswith(CALENDAR_KEYS)}
    metadata = kept | geometry.geoparquet_footer(schema)
    return pa.schema([map_fields(field, stored) for field in schema], metadata or None)


def _as_stored(table: pa.Table, stored: pa.Schema, changed: list[int]) -> pa.Table:
    for index in changed:
        field = stored.field(index)
        chunks = [map_leaves(chunk, empty_structs.to_maps) for chunk in table[index].chunks]
        table = table.set_column(index, field, pa.chunked_array(chunks).cast(field.type))
    return table
