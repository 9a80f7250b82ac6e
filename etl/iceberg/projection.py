"""Give a file's values the names and types that the table has for their field ids."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import pyarrow as pa

from etl.errors import EtlError
from etl.iceberg.columns import Column, FieldIds
from etl.values.casting import cast
from etl.values.misfits import MisfitError
from etl.values.nested import with_children


@dataclass(frozen=True)
class Projection:
    """How to read one file. `constants` are its identity partition values, by field id."""

    ids: FieldIds
    constants: Mapping[int, Any]

    def table(self, stored: pa.Table, columns: Sequence[Column], schema: pa.Schema) -> pa.Table:
        """Return the columns, which make up `schema`, of a batch that was read from the file."""
        names, arrays = names_by_id(stored.column_names, self.ids), []
        for column in columns:
            try:
                if (name := names.get(column.id)) is None:
                    values = self._absent(column, stored.num_rows)
                else:
                    chunks = (self._of(c, column, self.ids[name][1]) for c in stored[name].chunks)
                    kind = column.field.type
                    values = pa.chunked_array([cast(each, kind) for each in chunks], kind)
                if values.null_count and not column.field.nullable:
                    raise MisfitError("it is required, and a row has no value")
            except (MisfitError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise EtlError(
                    f'column "{column.field.name}" does not fit its type in the table: {error}.'
                ) from None
            arrays.append(values)
        return pa.Table.from_arrays(arrays, schema=schema)

    def _absent(self, column: Column, rows: int) -> pa.Array:
        kind, value = column.field.type, self.constants.get(column.id, column.default)
        if value is None:
            return pa.nulls(rows, kind)
        return _leaf(pa.repeat(pa.scalar(value, getattr(kind, "storage_type", kind)), rows), kind)

    def _of(self, values: pa.Array, column: Column, ids: FieldIds) -> pa.Array:
        kind = column.field.type
        if pa.types.is_null(values.type):
            return pa.nulls(len(values), kind)
        if not column.members:
            return _leaf(values, kind)
        if not values.type.num_fields or pa.types.is_struct(values.type) != pa.types.is_struct(
            kind
        ):
            raise MisfitError(f"the file has {values.type}")
        if pa.types.is_struct(kind):
            return self._struct(values, column, ids)
        if pa.types.is_map(kind):
            # Avro stores a map as a list of pairs, unless its keys are text.
            pairs = map(values.values.field, range(2))
            members = list(map(self._member, pairs, column.members, repeat(ids)))
            items = _struct_of(members, column.members, None)
            kind = pa.map_(*items.type)
        else:
            items = self._member(values.values, column.members[0], ids)
            item = _field_of(items, column.members[0]).with_name("item")
            kind = with_children(values.type, [item])
        buffers = values.buffers()[: kind.num_buffers]
        return pa.Array.from_buffers(kind, len(values), buffers, -1, values.offset, [items])

    def _member(self, values: pa.Array, member: Column, ids: FieldIds) -> pa.Array:
        """A list's items, and a map's keys and values, are told by their place."""
        _, inner = ids.get(member.field.name, (None, {}))
        return self._of(values, member, inner)

    def _struct(self, values: pa.Array, column: Column, ids: FieldIds) -> pa.Array:
        names = names_by_id(values.type.names, ids)
        members = [
            self._of(values.field(names[each.id]), each, ids[names[each.id]][1])
            if each.id in names
            else self._absent(each, len(values))
            for each in column.members
        ]
        return _struct_of(members, column.members, values.is_null() if values.null_count else None)


def names_by_id(names: Iterable[str], ids: FieldIds) -> dict[int | None, str]:
    """Say under which of these names a file holds each field."""
    return {ids[name][0]: name for name in names if name in ids}


def _struct_of(arrays: list[pa.Array], members: Sequence[Column], mask: Any) -> pa.Array:
    fields = list(map(_field_of, arrays, members))
    return pa.StructArray.from_arrays(arrays, fields=fields, mask=mask)


def _field_of(values: pa.Array, member: Column) -> pa.Field:
    """A required member may be NULL under a NULL parent. The cast of the column sees to that."""
    return pa.field(member.field.name, values.type, member.field.nullable or values.null_count > 0)


def _leaf(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.type == kind:
        return values
    if isinstance(values, pa.ExtensionArray):
        return _leaf(values.storage, kind)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, _leaf(values, kind.storage_type))
    # The table says whether a timestamp has a zone. Files count from 1970 in UTC either way.
    return values.cast(kind) if pa.types.is_temporal(kind) else cast(values, kind)
