"""Read a table's data files in the table's schema, with their deletes applied."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.counters import BYTES_READ, counter
from etl.errors import EtlError
from etl.formats.described import naming
from etl.iceberg.columns import Column, FieldIds, mapped_ids, schema_of, to_column
from etl.iceberg.deletes import POSITION_COLUMNS, DeletedKeys, flag_positions, positions_in_vector
from etl.iceberg.files import DataFile, DeleteFile, File
from etl.iceberg.io import Storage
from etl.iceberg.projection import Projection, names_by_id
from etl.iceberg.stored import TITLES, has_ids, open_stored
from etl.values.arrays import Vector, to_arrow
from etl.values.batches import BATCH_BYTES, no_columns, row_bytes
from etl.values.strings import literal

if TYPE_CHECKING:
    from pyiceberg.schema import Schema
    from pyiceberg.table import Table


@dataclass(frozen=True)
class TableReader:
    """What a worker needs to read any file of a table. It is picklable, and needs no catalog.

    Attributes
    ----------
    columns
        The table's columns.
    dropped
        Those that only other schemas of the table have, by which rows may still be deleted.
    name_mapping
        The ids of the columns in files that have none.
    """

    storage: Storage
    columns: tuple[Column, ...]
    dropped: tuple[Column, ...] = ()
    name_mapping: FieldIds | None = None

    @classmethod
    def of(cls, table: "Table", schema: "Schema | None" = None) -> Self:
        """Read in a table's current schema, or in another with the same field ids."""
        own = (table.schema() if schema is None else schema).fields
        ever = {field.field_id: field for each in table.metadata.schemas for field in each.fields}
        for field in own:
            ever.pop(field.field_id, None)
        mapping, storage = table.name_mapping(), Storage.of(table.io.properties)
        storage.locate(table.location())  # The store that is found here goes to the workers.
        return cls(
            storage,
            tuple(map(to_column, own)),
            tuple(map(to_column, ever.values())),
            None if mapping is None else mapped_ids(mapping),
        )

    @property
    def schema(self) -> pa.Schema:
        return schema_of(self.columns)

    def read(
        self,
        file: DataFile,
        names: Sequence[str] | None = None,
        byte_range: tuple[int, int] | None = None,
        filter: pc.Expression | None = None,
    ) -> Iterator[pa.Table]:
        """Yield a file's rows in their stored order, with the named columns in the table's order.

        `byte_range` is a start and a length, and owns the row groups whose middle is in it. Rows
        that fail `filter` may be left out.
        """
        assert byte_range in (None, (0, file.size)) or file.is_splittable
        wanted = [each for each in self.columns if names is None or each.field.name in names]
        positions, keys = self._deleted_positions(file), self._deleted_keys(file)
        # Early versions of Iceberg noted -1 rows for the Avro files of a migrated table.
        if not wanted and not keys and file.rows >= 0 and byte_range in (None, (0, file.size)):
            yield no_columns(file.rows - int(positions.searchsorted(file.rows)))
            return
        needed = {each.id: each for each in wanted}
        needed |= {each.id: each for ids in keys for each in self._key_columns(ids)}
        places = {field_id: place for place, field_id in enumerate(needed)}
        batches = self._batches(
            file, list(needed.values()), dict(file.constants), byte_range, filter
        )
        for first, table in batches:
            if not file.deletes:
                yield table
                continue
            deleted = flag_positions(positions, first, table.num_rows)
            for ids, each in keys.items():
                deleted |= each.flag((table.column(places[i]) for i in ids), table.num_rows)
            if not wanted:
                yield no_columns(table.num_rows - int(deleted.sum()))
            else:
                table = table.select(range(len(wanted)))
                yield table.filter(to_arrow(~deleted)) if deleted.any() else table

    def _batches(
        self,
        file: File,
        columns: Sequence[Column],
        constants: Mapping[int, Any],
        byte_range: tuple[int, int] | None = None,
        filter: pc.Expression | None = None,
    ) -> Iterator[tuple[int, pa.Table]]:
        """Yield some columns of any file, each batch with the position of its first row."""
        (start, length), schema = byte_range or (0, file.size), schema_of(columns)
        with self._opened(file) as stream:
            size = stream.seek(0, os.SEEK_END)  # Some writers have noted a wrong one.
            end = start + length if start + length < file.size else size
            stream.seek(0)
            stored = open_stored(file.format, stream, size)
            ids = stored.ids if has_ids(stored.ids) else self._mapped(constants)
            projection, names = Projection(ids, constants), names_by_id(stored.ids, ids)
            wanted = {names[each.id]: each.field for each in columns if each.id in names}
            absent = row_bytes(each.field for each in columns if each.id not in names)
            most = max(BATCH_BYTES // max(absent, 1), 1)
            hint = None if filter is None else (filter, schema)
            for first, table in stored.batches(start, end, wanted, hint):
                if not columns:
                    yield first, table
                    continue
                # The columns that the file lacks take memory too.
                for at in range(0, table.num_rows, most):
                    rows = min(most, table.num_rows - at)
                    piece = table.slice(at, rows) if wanted else no_columns(rows)
                    yield first + at, projection.table(piece, columns, schema)
            counter(BYTES_READ, stored.bytes_read)

    def _mapped(self, constants: Mapping[int, Any]) -> FieldIds:
        """In a file from before a migration, a partition's value wins over a column's."""
        if self.name_mapping is None:
            raise EtlError(
                "it has no field ids, and the table has no name mapping that gives them. Set the "
                'table\'s property "schema.name-mapping.default".'
            )
        return {name: ids for name, ids in self.name_mapping.items() if ids[0] not in constants}

    @contextmanager
    def _opened(self, file: File) -> Iterator[BinaryIO]:
        store, path = self.storage.locate(file.location)
        title = TITLES.get(file.format, "a Puffin file")
        with store.open(path) as stream, naming(store.url(path), title):
            yield stream

    def _deleted_positions(self, file: DataFile) -> Vector:
        found: list[Vector] = [np.empty(0, np.int64)]
        for each in file.deletes:
            if each.blob:
                with self._opened(each) as stream:
                    stream.seek(each.blob[0])
                    found.append(positions_in_vector(stream.read(each.blob[1])))
            elif not each.equality_ids:
                for _, table in self._batches(each, POSITION_COLUMNS, {}):
                    own = table["pos"].filter(pc.equal(table["file_path"], literal(file.location)))
                    found += (np.from_dlpack(chunk) for chunk in own.chunks)
        return np.unique(np.concatenate(found)) if found[1:] else found[0]

    def _deleted_keys(self, file: DataFile) -> dict[tuple[int, ...], DeletedKeys]:
        by_ids: dict[tuple[int, ...], list[DeleteFile]] = defaultdict(list)
        for each in file.deletes:
            if each.equality_ids and each.rows:
                by_ids[each.equality_ids].append(each)
        keys = {}
        for ids, files in by_ids.items():
            columns = self._key_columns(ids)
            tables = [table for each in files for _, table in self._batches(each, columns, {})]
            keys[ids] = DeletedKeys(pa.concat_tables(tables))
        return keys

    def _key_columns(self, ids: Sequence[int]) -> list[Column]:
        known = {each.id: each for each in (*self.columns, *self.dropped) if not each.members}
        if not known.keys() >= set(ids):
            raise EtlError(
                "The table has equality deletes by a field inside a struct, which cannot be "
                "applied. Have them merged into the data, as Spark's rewrite_data_files does."
            )
        return [known[each] for each in ids]


@dataclass(frozen=True, eq=False)
class DataPart:
    """One data file, or the row groups that a byte range of it owns. It is picklable."""

    reader: TableReader
    file: DataFile
    byte_range: tuple[int, int] | None = None

    def __str__(self) -> str:
        return self.file.location

    @property
    def schema(self) -> pa.Schema:
        return self.reader.schema

    @property
    def rows(self) -> int | None:
        """How many rows `read` yields, where the manifest tells."""
        is_told = not (self.file.deletes or self.byte_range) and self.file.rows >= 0
        return self.file.rows if is_told else None

    @property
    def length(self) -> int:
        return self.byte_range[1] if self.byte_range else self.file.size

    def read(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield the rows, always in one order, or those of the named columns that the table has."""
        return self.reader.read(self.file, names, self.byte_range)
