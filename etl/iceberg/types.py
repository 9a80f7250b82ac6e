"""The Iceberg type in which each Arrow type is stored.

Iceberg's types appear here as Arrow types, one for each, and as the JSON of a table's metadata.
A worker therefore needs no PyIceberg.
"""

from typing import Any

import pyarrow as pa

from etl.errors import ColumnTypeError
from etl.values.nested import children
from etl.values.spelling import is_binary, is_list, is_text
from etl.values.wrappers import unwrap

Json = Any
FIELD_ID = b"PARQUET:field_id"

_MOST_DIGITS = 38
_NAMES = {
    pa.bool_(): "boolean",
    pa.int32(): "int",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.date32(): "date",
    pa.time64("us"): "time",
    pa.timestamp("us"): "timestamp",
    pa.timestamp("us", "UTC"): "timestamptz",
    pa.string(): "string",
    pa.uuid(): "uuid",
    pa.binary(): "binary",
}
_WIDENED = {
    **dict.fromkeys([pa.int8(), pa.int16(), pa.uint8(), pa.uint16()], pa.int32()),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.null(): pa.string(),
}


def storable(schema: pa.Schema, like: pa.Schema | None = None) -> pa.Schema:
    """Give each column a type of Iceberg's that holds its values, or raise.

    A field is required only if it is in `like`, the table's schema, and is required there.
    """
    return pa.schema(_members(list(schema), list(like or ()), ""))


def _members(fields: list[pa.Field], like: list[pa.Field], prefix: str) -> list[pa.Field]:
    twins = {field.name: field for field in like}
    return [_field(each.name, each, twins.get(each.name), prefix + each.name) for each in fields]


def _field(name: str, field: pa.Field, like: pa.Field | None, path: str) -> pa.Field:
    if like is None:
        return pa.field(name, _type(unwrap(field.type), pa.null(), path))
    return pa.field(name, _type(unwrap(field.type), like.type, path), like.nullable)


def _type(type_: pa.DataType, like: pa.DataType, path: str) -> pa.DataType:
    types = pa.types
    if like != pa.null() and _is_stored_as(type_, like):
        return like
    if types.is_struct(type_) and type_.num_fields:
        twins = children(like) if types.is_struct(like) else []
        return pa.struct(_members(children(type_), twins, f"{path}."))
    if types.is_map(type_):
        key, value = like.field(0).type if types.is_map(like) else (None, None)
        key = _field("key", type_.key_field, key, path).with_nullable(False)
        return pa.map_(key, _field("value", type_.item_field, value, path))
    if is_list(type_):
        twin = like.value_field if is_list(like) else None
        return pa.list_(_field("item", type_.value_field, twin, path))
    if (primitive := _primitive(type_)) is None:
        raise ColumnTypeError(
            f'Cannot write column "{path}": Iceberg has no type for {type_}. Convert it with '
            "with_columns or map_batches, or leave it out with drop."
        )
    return primitive


def _is_stored_as(type_: pa.DataType, like: pa.DataType) -> bool:
    """Whether values go into a column of a type that a new table would not give them."""
    if like == pa.uuid():
        return is_text(type_) or type_ == pa.binary(16)
    if pa.types.is_time(like):
        return bool(pa.types.is_time(type_) or pa.types.is_duration(type_))
    if pa.types.is_fixed_size_binary(like):
        return is_binary(type_)
    return bool(pa.types.is_null(type_))


def _primitive(type_: pa.DataType) -> pa.DataType | None:
    types = pa.types
    # Iceberg has a time of day, but Spark refuses to open a table with one.
    if is_text(type_) or types.is_time(type_) or types.is_duration(type_):
        return pa.string()
    if is_binary(type_):
        return type_ if types.is_fixed_size_binary(type_) and type_.byte_width else pa.binary()
    if types.is_timestamp(type_):  # The cast refuses a value that has nanoseconds.
        return pa.timestamp("us", type_.tz and "UTC")
    if types.is_decimal(type_):
        scale = max(type_.scale, 0)
        digits = max(type_.precision - type_.scale, 0) + scale
        return pa.decimal128(digits, scale) if digits <= _MOST_DIGITS else pa.string()
    return type_ if type_ in _NAMES else _WIDENED.get(type_)


def is_promotion(old: pa.DataType, new: pa.DataType) -> bool:
    """Whether readers take files of one primitive type for the other, or both are the same."""
    if pa.types.is_decimal(old) and pa.types.is_decimal(new):
        return bool(old.scale == new.scale and old.precision <= new.precision)
    return old == new or (old, new) in [(pa.int32(), pa.int64()), (pa.float32(), pa.float64())]


def field_id(field: pa.Field) -> int:
    return int(field.metadata[FIELD_ID])


def with_id(field: pa.Field, number: int) -> pa.Field:
    return field.with_metadata({FIELD_ID: str(number)})


def members(type_: pa.DataType) -> list[pa.Field]:
    """List the fields inside a type that have ids: a struct's, an element, or a key and a value."""
    return children(type_.field(0).type if pa.types.is_map(type_) else type_)


def to_json(type_: pa.DataType) -> Json:
    """Describe a `storable` type, whose fields have ids, as a table's metadata does."""
    if pa.types.is_struct(type_):
        fields = [
            {"id": field_id(f), "name": f.name, "required": not f.nullable, "type": to_json(f.type)}
            for f in type_
        ]
        return {"type": "struct", "fields": fields}
    if inner := members(type_):
        is_map = pa.types.is_map(type_)
        described: dict[str, Json] = {"type": "map" if is_map else "list"}
        for name, field in zip(["key", "value"] if is_map else ["element"], inner, strict=True):
            described |= {name: to_json(field.type), f"{name}-id": field_id(field)}
        return described | {f"{name}-required": not field.nullable}
    if pa.types.is_decimal(type_):
        return f"decimal({type_.precision}, {type_.scale})"
    return _NAMES.get(type_) or f"fixed[{type_.byte_width}]"
