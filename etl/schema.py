"""Checks and conversions of Arrow schemas that every layer shares."""

import base64
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import pyarrow as pa

from etl.errors import EtlError, UsageError, unknown
from etl.values.casting import cast
from etl.values.misfits import MisfitError

SchemaLike: TypeAlias = pa.Schema | Mapping[str, pa.DataType | str]
"""What `schema=` takes: a schema, or the types of some columns."""


def require_columns(names: Iterable[str], known: Iterable[str]) -> None:
    """Raise for the first name that is not a known column."""
    columns = dict.fromkeys(known)
    for name in names:
        if name not in columns:
            raise UsageError(unknown("column", name, columns))


def as_schema(schema: SchemaLike) -> pa.Schema:
    """Turn a `schema=` argument into a schema of the columns that it names."""
    try:
        return pa.schema(schema)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f'schema= takes a pyarrow.Schema or a dict such as {{"qty": pa.int64()}}: {error}'
        ) from None


def encode_schema(schema: pa.Schema) -> str:
    """Return a schema as text for a JSON file: its Arrow IPC message in base64."""
    return base64.b64encode(schema.serialize()).decode()


def decode_schema(text: str) -> pa.Schema:
    """Undo `encode_schema`."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def empty_table(schema: pa.Schema) -> pa.Table:
    """Return a table without rows. `Schema.empty_table` would import pandas."""
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def leaf_types(type_: pa.DataType) -> list[pa.DataType]:
    """List the types inside a nested type, or the type itself."""
    children = [type_.field(i).type for i in range(type_.num_fields)]
    return [leaf for child in children for leaf in leaf_types(child)] or [type_]


def is_vague(schema: pa.Schema) -> bool:
    """Whether a schema came from too few values to tell its columns or their types."""
    return not len(schema) or any(pa.null() in leaf_types(field.type) for field in schema)


def widen_type(name: str, one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Return the type that holds the values of both, or raise an error that names the column."""
    if one == other:
        return one
    if pa.types.is_dictionary(one) or pa.types.is_dictionary(other):
        return widen_type(name, _values(one), _values(other))
    misfit = EtlError(f'Column "{name}" is {one} in some rows and {other} in others.')
    pair = [one, other]
    mixed_signs = pa.uint64() in pair and any(map(pa.types.is_signed_integer, pair))
    if mixed_signs or any(map(pa.types.is_decimal, pair)):
        pair = [pa.decimal128(20, 0) if pa.types.is_integer(each) else each for each in pair]
    try:
        schemas = [pa.schema({name: each}) for each in pair]
        wider = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        raise misfit from None
    if _decimals(wider) < max(map(_decimals, pair)):  # Arrow would make floats of them
        raise misfit
    return wider


def _values(type_: pa.DataType) -> pa.DataType:
    return type_.value_type if pa.types.is_dictionary(type_) else type_


def _decimals(type_: pa.DataType) -> int:
    return sum(map(pa.types.is_decimal, leaf_types(type_)))


def widen(one: pa.Schema, other: pa.Schema) -> pa.Schema:
    """Return the schema that holds the rows of both. A column that one lacks is NULL there."""
    if not len(one) or not len(other):
        return one if len(one) else other
    ours, theirs = ({field.name: field for field in schema} for schema in (one, other))
    fields = []
    for name, field in (ours | theirs).items():
        a, b = (side.get(name, field.with_nullable(True)) for side in (ours, theirs))
        fields.append(pa.field(name, widen_type(name, a.type, b.type), a.nullable or b.nullable))
    return pa.schema(fields)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give a table the columns, order and types of `schema`, or raise if a value would change.

    Only a float that is asked for may round.
    """
    if table.schema.equals(schema):
        return table
    if extra := [name for name in table.column_names if name not in schema.names]:
        raise EtlError(f'Column "{extra[0]}" is not one of {", ".join(schema.names)}.')
    columns = []
    for field in schema:
        if field.name not in table.column_names:
            column = pa.nulls(table.num_rows, field.type)
        else:
            try:
                chunks = [cast(chunk, field.type) for chunk in table[field.name].chunks]
            except MisfitError as error:
                raise EtlError(f'Column "{field.name}" does not fit its type: {error}.') from None
            column = pa.chunked_array(chunks, field.type)
        if column.null_count and not field.nullable:
            raise EtlError(f'Column "{field.name}" holds a NULL, and is not nullable.')
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=schema)
