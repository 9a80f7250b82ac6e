"""Open a Parquet, ORC or Avro file of a table: its field ids, and its rows as they are stored."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, BinaryIO, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from etl.formats.described import DescribedFile
from etl.formats.parquet.file import ParquetFile
from etl.formats.parquet.groups import group_middles
from etl.formats.parquet.pruning import matching_groups
from etl.iceberg.columns import FieldIds
from etl.values.batches import no_columns
from etl.values.nested import children
from etl.values.spelling import is_text

TITLES = {"parquet": "Parquet", "orc": "an ORC file", "avro": "an Avro data file"}


class StoredFile(Protocol):
    """An open file. `ids` has only None for a file that was written without field ids."""

    ids: FieldIds
    bytes_read: int

    def batches(
        self, start: int, end: int, wanted: Mapping[str, pa.Field], filter: "Filter | None"
    ) -> Iterator[tuple[int, pa.Table]]:
        """Yield the rows that a byte range owns, each batch with the position of its first.

        `wanted` maps the file's names of the columns to the table's fields. Rows that fail
        `filter` may be left out.
        """


Filter = tuple[pc.Expression, pa.Schema]
"""A condition, and the table's columns that it may name."""


def open_stored(format: str, stream: BinaryIO, size: int) -> StoredFile:
    if format == "parquet":
        return _Parquet(stream)
    return _orc(stream, size) if format == "orc" else _avro(stream, size)


class _Parquet(ParquetFile):
    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self.ids = _ids_in(self.fields, b"PARQUET:field_id")
        self._wanted: Mapping[str, pa.Field] = {}

    def batches(
        self, start: int, end: int, wanted: Mapping[str, pa.Field], filter: Filter | None
    ) -> Iterator[tuple[int, pa.Table]]:
        self._wanted = wanted
        groups = [i for i, at in enumerate(group_middles(self.metadata)) if start <= at < end]
        if filter and self.metadata.num_row_groups > 1:  # The manifest has spoken for a single one.
            groups = matching_groups(self, [], groups, filter[1], filter[0])
        fields, counts = self.fields, self.group_rows()
        own, firsts = pa.schema(f for f in fields if f.name in wanted), [0, *accumulate(counts)]
        tables = self.read(groups, fields, own)
        for group in groups:
            position = firsts[group]
            while position < firsts[group + 1]:
                table = next(tables, None) if own else no_columns(counts[group])
                if table is None:
                    raise OSError("a row group has fewer rows than its footer says")
                yield position, table
                position += table.num_rows

    def comparable(self, known: Iterable[pa.Field]) -> dict[int, pa.Field]:
        """Give the statistics the table's names, as a filter uses those."""
        return {
            index: target
            for index, own in super().comparable(self.fields).items()
            if (target := self._wanted.get(own.name)) is not None
            and _has_same_bounds(own.type, target.type)
        }


def _has_same_bounds(own: pa.DataType, target: pa.DataType) -> bool:
    kinds = (is_text, pa.types.is_signed_integer, pa.types.is_decimal)
    return own == target or any(is_a(own) and is_a(target) for is_a in kinds)


class _Described:
    """An ORC or Avro file. Positions count from the start of the range."""

    def __init__(self, file: DescribedFile, ids: FieldIds) -> None:
        self._file, self.ids, self.bytes_read = file, ids, 0

    def batches(
        self, start: int, end: int, wanted: Mapping[str, pa.Field], filter: Filter | None
    ) -> Iterator[tuple[int, pa.Table]]:
        fields, position = self._file.fields, 0
        # ORC's timestamps are read in the unit of the field that is asked for.
        own = pa.schema(wanted[f.name].with_name(f.name) for f in fields if f.name in wanted)
        for table in self._file.read(start, end, fields, own):
            yield position, table
            position += table.num_rows
        self.bytes_read = self._file.bytes_read


def _orc(stream: BinaryIO, size: int) -> _Described:
    from pyarrow import orc

    from etl.formats.orc.file import OrcFile

    file = OrcFile(stream, size)
    ids = _ids_in(orc.ORCFile(pa.PythonFile(stream, "r")).schema, b"iceberg.id")
    if has_ids(ids):
        # Iceberg counts Gregorian days, though its ORC library marks them as Julian.
        file._is_legacy = False
    return _Described(file, ids)


def _avro(stream: BinaryIO, size: int) -> _Described:
    from etl.formats.avro.container import Container
    from etl.formats.avro.reader import AvroFile

    schema = Container(stream, size).schema
    stream.seek(0)
    return _Described(AvroFile(stream, size), _avro_ids(json.loads(schema)))


def has_ids(ids: FieldIds) -> bool:
    return any(field_id is not None for field_id, _ in ids.values())


def _ids_in(fields: Iterable[pa.Field], key: bytes) -> FieldIds:
    """Collect the ids that Arrow has put in the metadata of a file's fields."""

    def members(kind: pa.DataType) -> list[pa.Field]:
        if pa.types.is_map(kind):
            return [kind.key_field.with_name("key"), kind.item_field.with_name("value")]
        is_struct = pa.types.is_struct(kind)
        return [each if is_struct else each.with_name("element") for each in children(kind)]

    def own(field: pa.Field) -> int | None:
        text = (field.metadata or {}).get(key)
        return None if text is None else int(text)

    return {field.name: (own(field), _ids_in(members(field.type), key)) for field in fields}


def _avro_ids(schema: Any) -> FieldIds:
    if isinstance(schema, list):  # A union, of NULL and one type.
        return {name: ids for branch in schema for name, ids in _avro_ids(branch).items()}
    if not isinstance(schema, dict):
        return {}
    if "fields" in schema:
        return {f["name"]: (f.get("field-id"), _avro_ids(f["type"])) for f in schema["fields"]}
    if schema.get("logicalType") == "map":
        return _avro_ids(schema["items"])
    members = {"element": schema.get("items"), "value": schema.get("values")}
    return {name: (None, _avro_ids(member)) for name, member in members.items()}
