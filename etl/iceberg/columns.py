"""A table's columns with their field ids, as plain values that need no PyIceberg on a worker."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from etl.errors import EtlError

if TYPE_CHECKING:
    from pyiceberg.table.name_mapping import MappedField
    from pyiceberg.types import NestedField

_PRIMITIVES = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "timestamp_ns": pa.timestamp("ns"),
    "timestamptz_ns": pa.timestamp("ns", "UTC"),
    "string": pa.string(),
    "uuid": pa.uuid(),
    "binary": pa.binary(),
    "geometry": pa.binary(),
    "geography": pa.binary(),
    "unknown": pa.null(),
}

FieldIds = Mapping[str, tuple[int | None, "FieldIds"]]
"""For each name in a file, its field id and those of its members.

As in Iceberg's name mapping, a list's member is "element", and a map's are "key" and "value".
"""


@dataclass(frozen=True)
class Column:
    """A column, or a member of one. `default` is its value in rows from before it was added."""

    id: int
    field: pa.Field
    members: tuple["Column", ...] = ()
    default: Any = None


def to_column(field: "NestedField") -> Column:
    """Describe a field of an Iceberg schema, with the Arrow type that it is read as."""
    from pyiceberg.types import DecimalType, FixedType, ListType, MapType, StructType

    kind = field.field_type
    members: tuple[Column, ...] = ()
    if isinstance(kind, StructType):
        members = tuple(map(to_column, kind.fields))
        arrow = pa.struct(each.field for each in members)
    elif isinstance(kind, ListType):
        members = (to_column(kind.element_field),)
        arrow = pa.list_(members[0].field.with_name("item"))
    elif isinstance(kind, MapType):
        members = (to_column(kind.key_field), to_column(kind.value_field))
        arrow = pa.map_(members[0].field, members[1].field)
    elif isinstance(kind, DecimalType):
        arrow = pa.decimal128(kind.precision, kind.scale)
    elif isinstance(kind, FixedType):
        arrow = pa.binary(len(kind))
    elif (arrow := _PRIMITIVES.get(str(kind).partition("(")[0])) is None:
        raise EtlError(f'Column "{field.name}" has the Iceberg type {kind}, which cannot be read.')
    own = pa.field(field.name, arrow, nullable=not field.required)
    return Column(field.field_id, own, members, plain_value(field.initial_default))


def plain_value(value: Any) -> Any:
    """Return a value of PyIceberg's as Arrow stores it, which differs only for a UUID."""
    return value.bytes if isinstance(value, uuid.UUID) else value


def schema_of(columns: Iterable[Column]) -> pa.Schema:
    return pa.schema(column.field for column in columns)


def mapped_ids(fields: Iterable["MappedField"]) -> FieldIds:
    """Read a name mapping, which gives ids to the columns of files from before a migration."""
    return {
        name: (each.field_id, mapped_ids(each.fields)) for each in fields for name in each.names
    }
