"""One Parquet file, read as its writer meant it."""

import json
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from etl.errors import EtlError
from etl.formats.parquet import int96
from etl.formats.parquet.calendars import Calendar
from etl.formats.parquet.empty_structs import EMPTY_STRUCT, from_maps
from etl.formats.parquet.geometry import annotated
from etl.formats.parquet.groups import GroupReader, open_parquet, small_tables
from etl.formats.parquet.leaf_columns import LeafColumns
from etl.formats.parquet.names import align, as_text
from etl.values.arrays import offsets_and_bytes, to_arrow
from etl.values.batches import row_bytes
from etl.values.nested import leaf_arrays, map_fields, map_leaves, stored_leaves
from etl.values.octets import utf8
from etl.values.spelling import is_binary, is_text
from etl.values.strings import is_utf8

_UNNAMED_INDEX = "__index_level_0__"
_MANY_VALUES = 2048


class ParquetFile:
    """An open file, with what its footer says beyond the columns' types.

    The types that are wanted for the `guessed` columns come from only some of the input's files.
    """

    def __init__(self, stream: BinaryIO, guessed: Container[str] = ()) -> None:
        self._stream, self._guessed = stream, guessed
        self._parquet = open_parquet(stream)
        self.metadata = self._parquet.metadata
        self.bytes_read = 0
        self._footer = self.metadata.metadata or {}
        self._calendar = Calendar.of(self._footer)
        stored = self._parquet.schema_arrow
        if len(set(stored.names)) < len(stored):
            raise EtlError("two columns have the same name. Write it again with distinct names.")
        self._stored = annotated(stored, self.metadata)
        # By position, because Arrow would take the name "a.b" for a field of the struct "a" too.
        kinds = list(map(stored_leaves, stored.types))
        ends = list(accumulate(map(len, kinds)))
        self._leaves = list(map(range, [0, *ends], ends))
        self._kinds = list(chain.from_iterable(kinds))
        columns = enumerate(self.metadata.schema)
        self._int96 = {index for index, column in columns if column.physical_type == "INT96"}
        self._legacy = self._calendar.legacy_columns(self._kinds, self._int96)

    @property
    def fields(self) -> list[pa.Field]:
        """The columns that the writer meant."""
        fields = self._stored
        if (self.metadata.created_by or "").startswith("impala"):  # It does not mark its strings.
            fields = [map_fields(field, as_text) for field in fields]
        return fields + [field for field in self._index_fields if field.name != _UNNAMED_INDEX]

    def group_rows(self) -> list[int]:
        """Count the rows of each row group."""
        return [self.metadata.row_group(i).num_rows for i in range(self.metadata.num_row_groups)]

    def comparable(self, known: Iterable[pa.Field]) -> dict[int, pa.Field]:
        """Map the flat columns whose statistics hold for the values as read to their fields."""
        names = [field.name for field in align(self._stored, known)]
        return {
            columns[0]: field.with_name(name)
            for field, name, columns in zip(self._stored, names, self._leaves, strict=True)
            if not field.type.num_fields and columns[0] not in self._legacy
        }

    def read(
        self, groups: Sequence[int], known: Iterable[pa.Field], wanted: pa.Schema
    ) -> Iterator[pa.Table]:
        """Yield those of the wanted columns that the file has, spelled as the known ones are."""
        targets = {field.name: field for field in wanted}
        fields = align([*self._stored, *self._index_fields], known)
        index = [field.name for field in fields[len(self._stored) :] if field.name in targets]
        chosen = [
            (field, columns)
            for field, columns in zip(fields, self._leaves, strict=False)
            if field.name in targets
        ]
        columns = [column for _, each in chosen for column in each]
        present = {field.name for field, _ in chosen}
        padding = row_bytes(field for name, field in targets.items() if name not in present)
        reader = GroupReader(
            self._stream, self._parquet, {i: self._kinds[i] for i in columns}, padding
        )
        stored = pa.schema(field for field, _ in chosen)
        times = self._int96 | self._legacy
        texts = [i for i, kind in enumerate(stored.types) if not _is_of_fixed_width(kind)]
        # Most columns need no correction, and should cost no Python.
        special = [
            (position, each, targets[field.name])
            for position, (field, each) in enumerate(chosen)
            if not times.isdisjoint(each) or _needs_empty_structs(field, targets[field.name])
        ]
        starts = [0, *accumulate(self.group_rows())]
        for group in groups:
            facts, row = self.metadata.row_group(group), starts[group]
            self.bytes_read += sum(facts.column(i).total_compressed_size for i in columns)
            reread = {i: self._nanoseconds(group, i) for i in self._int96.intersection(columns)}
            for batch in reader.batches(group):
                batch = _viewed(batch, stored)
                _require_utf8(batch.select(texts), targets)
                for position, each, target in special:
                    array = self._times(batch.column(position), each, reread, target)
                    batch = batch.set_column(position, target.name, from_maps(array, target.type))
                for name in index:
                    labels = self._index[1][row : row + len(batch)]
                    values = to_arrow(np.arange(labels.start, labels.stop, labels.step))
                    batch = batch.append_column(name, values)
                row += len(batch)
                yield from small_tables(batch)

    @cached_property
    def _index(self) -> tuple[str, range]:
        """Return the name and values of a RangeIndex, which pandas keeps in the footer alone."""
        with suppress(ValueError, KeyError, TypeError):
            (index,) = json.loads(self._footer[b"pandas"])["index_columns"]
            labels = range(index["start"], index["stop"], index["step"])
            name = _UNNAMED_INDEX if index["name"] is None else str(index["name"])
            # Tools that filter or join files pass the footer on, and then it no longer fits.
            taken = name in (field.name for field in self._stored)
            if len(labels) == self.metadata.num_rows and not taken:
                return name, labels
        return "", range(0)

    @property
    def _index_fields(self) -> list[pa.Field]:
        name, _ = self._index
        return [pa.field(name, pa.int64())] if name else []

    def _nanoseconds(self, group: int, column: int) -> LeafColumns:
        parquet = open_parquet(
            self._stream, metadata=self.metadata, coerce_int96_timestamp_unit="ns"
        )
        return LeafColumns(parquet, group, [column])

    def _times(
        self, array: pa.Array, columns: range, reread: dict[int, LeafColumns], wanted: pa.Field
    ) -> pa.Array:
        """Correct the leaves that are INT96, or in the legacy calendar."""
        remaining = iter(columns)

        def correct(leaf: pa.Array) -> pa.Array:
            column, *_ = [next(remaining) for _ in stored_leaves(leaf.type)]
            values = leaf
            if column in self._legacy:
                values = self._calendar.rebase(wanted.name, leaf)
            if column not in reread:
                return values
            (nanoseconds,) = leaf_arrays(reread[column].read(len(array)).column(0))
            extra = int96.lost_nanoseconds(leaf, nanoseconds)
            return int96.exact(values, extra, wanted, wanted.name in self._guessed)

        return map_leaves(array, correct)


def _is_of_fixed_width(kind: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(kind) or pa.types.is_decimal(kind))


def _needs_empty_structs(stored: pa.Field, wanted: pa.Field) -> bool:
    return stored.type != wanted.type and EMPTY_STRUCT in stored_leaves(wanted.type)


def _viewed(batch: pa.RecordBatch, aligned: pa.Schema) -> pa.RecordBatch:
    """Give a batch the names of its aligned schema, and text in place of bytes."""
    if batch.schema.equals(aligned):
        return batch
    pairs = zip(batch.columns, aligned.types, strict=True)
    arrays = [array if array.type == kind else array.view(kind) for array, kind in pairs]
    return pa.RecordBatch.from_arrays(arrays, schema=aligned)


def _require_utf8(batch: pa.RecordBatch, wanted: Mapping[str, pa.Field]) -> None:
    """Arrow's reader does not check text, even where the file says that it is UTF-8."""
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        if _is_surely_valid(array):
            continue
        kinds = stored_leaves(wanted[name].type)
        as_bytes = any(map(is_binary, kinds)) and not any(map(is_text, kinds))
        if not as_bytes and not all(map(_is_valid, leaf_arrays(array))):
            raise EtlError(
                f'column "{name}" is read as text, but holds bytes that are not UTF-8. '
                f'Pass schema={{"{name}": pa.binary()}}.'
            )


def _is_surely_valid(array: pa.Array) -> bool:
    """Check many values as one text, of which none may begin in the middle of a character."""
    if len(array) >= _MANY_VALUES and array.type == pa.string_view() and _views_are_ascii(array):
        return True
    if len(array) < _MANY_VALUES or array.type not in (pa.string(), pa.large_string()):
        with suppress(pa.ArrowInvalid):
            array.validate(full=True)
            return True
        return False
    offsets, content = offsets_and_bytes(array)
    if content.max(initial=0) < 0x80:
        return True
    firsts = content.take(offsets[: offsets.searchsorted(len(content))])
    return not (firsts & 0xC0 == 0x80).any() and is_utf8(content.data)


def _views_are_ascii(array: pa.Array) -> bool:
    """A view is four words: a length, and up to 12 bytes or else 4 and the place of them all."""
    _, views, *contents = array.buffers()
    words = np.frombuffer(views, np.uint32, 4 * len(array), 16 * array.offset).reshape(-1, 4)
    inline = words[:, 1] | (words[:, 2] | words[:, 3]) * (words[:, 0] <= 12)
    highest = (np.frombuffer(each, np.uint8).max(initial=0) for each in contents)
    return not (np.bitwise_or.reduce(inline) & 0x80808080 or max(highest, default=0) >= 0x80)


def _is_valid(leaf: pa.Array) -> bool:
    values = leaf.dictionary if pa.types.is_dictionary(leaf.type) else leaf
    if not is_text(values.type):
        return True
    return bool(utf8(values.cast(pa.string())).null_count == values.null_count)
