"""Read the files of a table's folders as the table's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from etl.counters import BYTES_READ, counter
from etl.errors import EtlError
from etl.formats.avro.reader import AvroReader
from etl.formats.options import FileOptions
from etl.formats.orc.reader import OrcReader
from etl.formats.parquet.reader import ParquetReader
from etl.formats.reader import Earlier, Known, MakeReader, Reader, Request, Selection
from etl.formats.splits import FileSplit
from etl.hive.layout import Layout
from etl.hive.snapshot import Folder
from etl.hive.table import typed_values
from etl.hive.text_reader import HiveSequenceReader, HiveTextReader
from etl.hive.types import Columns, HiveType
from etl.sources.files.offsets import read_split
from etl.storage.base import Status, Store
from etl.values.schema import conform

_DESCRIBED: dict[str, MakeReader] = {"parquet": ParquetReader, "orc": OrcReader, "avro": AvroReader}


@dataclass(frozen=True)
class HiveSplit(FileSplit):
    """A split of a file, which has one of its table's layouts and lies in some partition."""

    layout: int = field(default=0, repr=False)
    values: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class TableFiles:
    """What a task needs to read any split of a table. `schema` has its `columns`, then `keys`."""

    columns: Columns
    keys: Columns
    schema: pa.Schema
    stores: tuple[Store, ...]
    layouts: tuple[Layout, ...]
    readers: tuple[Reader, ...]

    @classmethod
    def of(
        cls,
        columns: Columns,
        keys: Columns,
        schema: pa.Schema,
        folders: Sequence[Folder],
        options: FileOptions,
    ) -> "TableFiles":
        for folder in folders:
            if fault := folder.layout.fault:
                raise EtlError(
                    f"Cannot read {folder.place}: in the metastore it has {fault}, which is not "
                    "supported. Have Hive copy it into a plain table of Parquet, ORC or text, or "
                    "read its files with read_csv or read_jsonl."
                )
        stores = tuple(dict.fromkeys(folder.place.store for folder in folders))
        layouts = tuple(dict.fromkeys(folder.layout for folder in folders))
        stored = pa.schema(schema.field(name) for name in columns)
        request, known = (
            Request(stores, options, [], stored),
            Known(stored, True, (), None, Earlier()),
        )
        readers = tuple(_reader(layout, request).inspect([], known) for layout in layouts)
        return cls(columns, keys, schema, stores, layouts, readers)

    def whole(self, folder: Folder, file: Status) -> HiveSplit:
        """Describe a file as one split."""
        store = folder.place.store
        return HiveSplit(
            path=store.url(file.path),
            start=0,
            length=file.size,
            hosts=(),
            size=file.size,
            version=file.version,
            store=self.stores.index(store),
            key=file.path,
            partition=(),
            layout=self.layouts.index(folder.layout),
            values=folder.values,
        )

    def read(
        self, split: HiveSplit, names: Sequence[str], filter: pc.Expression | None = None
    ) -> Iterator[pa.Table]:
        """Yield some columns. Rows that fail a `filter` on the files' columns may be left out."""
        reader, schema = self.readers[split.layout], pa.schema(map(self.schema.field, names))
        stored = pa.schema(each for each in schema if each.name in self.columns)
        constants = typed_values(self.keys, [split.values])
        constants = conform(constants, pa.schema(map(self.schema.field, self.keys)))
        kinds = {name: HiveType.parse(self.columns[name]) for name in stored.names}

        def column(name: str, table: pa.Table) -> pa.Array:
            if name in self.keys:
                return pa.repeat(constants[name][0], table.num_rows)
            is_text = pa.types.is_string(table[name].type)
            return kinds[name].padded(table[name]) if is_text else table[name]

        selection = Selection(stored, True, filter if reader.skips_data else None)
        for table in read_split(reader, split, selection):
            columns = [column(name, table) for name in names]
            yield pa.Table.from_arrays(columns, schema=schema) if names else table
        if not reader.skips_data:
            counter(BYTES_READ, split.length)


def _reader(layout: Layout, request: Request) -> Reader:
    if layout.text is None:
        return _DESCRIBED[layout.format](request)
    if layout.format == "text":
        return HiveTextReader(request, layout.text, splits_bzip2=False)
    return HiveSequenceReader(request, replace(layout.text, header_lines=0))
