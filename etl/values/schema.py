"""Checks and conversions of Arrow schemas that every layer shares."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import pyarrow as pa

from etl.errors import ColumnTypeError, EtlError, MissingColumnError, UsageError, unknown
from etl.values.casting import cast
from etl.values.misfits import MisfitError
from etl.values.nested import leaf_types
from etl.values.spelling import is_binary, is_list, is_text, without_views
from etl.values.wrappers import unwrap

SchemaLike: TypeAlias = pa.Schema | Mapping[str, pa.DataType | str]
"""What `schema=` takes: a schema, or the types of some columns."""

TEXT_BY_DEFAULT = "A CSV column without values is text, unless you pass schema= to the reader."
"""Advice for a step that is surprised by a column of text."""

_SPELLED_NUMBERS = b"etl:spelled_numbers"
_EXTENSION = b"ARROW:extension:"
_KINDS = (
    *(pa.types.is_integer, pa.types.is_decimal, is_text, is_binary),
    *(pa.types.is_date, pa.types.is_timestamp, pa.types.is_time, pa.types.is_duration),
    *(is_list, pa.types.is_map, pa.types.is_struct),
)


def require_columns(names: Iterable[str], known: Iterable[str]) -> None:
    """Raise for the first name that is not a known column."""
    columns = dict.fromkeys(known)
    for name in names:
        if name not in columns:
            raise MissingColumnError(unknown("column", name, columns))


def as_spelled_numbers(field: pa.Field) -> pa.Field:
    """Mark a column of text that holds numbers, for which no decimal type is known to do."""
    return field.with_metadata({_SPELLED_NUMBERS: b"true"})


def require_true_order(field: pa.Field) -> None:
    """Raise if a column's text is numbers, among which "9" would come after "100"."""
    if _SPELLED_NUMBERS in (field.metadata or ()) and is_text(field.type):
        raise ColumnTypeError(
            f'Column "{field.name}" holds numbers as text, since its database declares no '
            "precision that fits a decimal, and text is in another order. Give it a type that "
            f'holds its values first, as in cast({{"{field.name}": "decimal(38, 6)"}}).'
        )


def as_names(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Take an argument that names one column, several or none."""
    return () if names is None else (names,) if isinstance(names, str) else tuple(map(str, names))


def require_each_once(names: Sequence[str], argument: str = "columns=") -> None:
    """Raise unless an argument that chooses columns has some, and repeats none."""
    if not 0 < len(names) == len(set(names)):
        raise UsageError(f"{argument} must name at least one column, and each only once.")


def as_schema(schema: SchemaLike, argument: str = "schema=") -> pa.Schema:
    """Turn an argument such as `schema=` into a schema of the columns that it names."""
    try:
        return pa.schema(schema)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f'{argument} takes a pyarrow.Schema or a dict such as {{"qty": pa.int64()}}: {error}'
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


def is_vague(schema: pa.Schema) -> bool:
    """Whether a schema came from too few values to tell its columns or their types."""
    return not len(schema) or any(pa.null() in leaf_types(field.type) for field in schema)


def widen_type(name: str, one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Return the type that holds the values of both, or raise an error that names the column."""
    if one == other or _says_less(other, one):
        return one
    if _says_less(one, other):
        return other
    plain = [without_views(unwrap(each)) for each in (one, other)]
    if plain != [one, other]:
        return widen_type(name, *plain)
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


def _says_less(vague: pa.DataType, type_: pa.DataType) -> bool:
    """Whether a type is what NULLs or empty lists of another would be taken for."""
    any_length = is_list(type_) and not pa.types.is_fixed_size_list(type_)
    if pa.types.is_list(vague) and any_length:
        return type_.value_field.nullable and _says_less(vague.value_type, type_.value_type)
    return bool(pa.types.is_null(vague))


def _decimals(type_: pa.DataType) -> int:
    return sum(map(pa.types.is_decimal, leaf_types(type_)))


def is_alike(one: pa.DataType, other: pa.DataType) -> bool:
    """Whether two types hold the same kind of values, and differ at most in range or storage.

    Floats of two widths are not alike, since a cast between them may round.
    """
    one, other = unwrap(one), unwrap(other)
    if one == other or pa.null() in (one, other):
        return True
    if not any(test(one) and test(other) for test in _KINDS):
        return False
    if pa.types.is_struct(one):
        named = sorted(one.names) == sorted(other.names)
        return named and all(is_alike(field.type, other.field(field.name).type) for field in one)
    if pa.types.is_map(one):
        return is_alike(one.key_type, other.key_type) and is_alike(one.item_type, other.item_type)
    if pa.types.is_timestamp(one):
        return (one.tz is None) == (other.tz is None)
    return not is_list(one) or is_alike(one.value_type, other.value_type)


def widen(one: pa.Schema, other: pa.Schema) -> pa.Schema:
    """Return the schema that holds the rows of both. A column that one lacks is NULL there."""
    if not len(one) or not len(other):
        return one if len(one) else other
    ours, theirs = ({field.name: field for field in schema} for schema in (one, other))
    fields = []
    for name, field in (ours | theirs).items():
        a, b = (side.get(name, field.with_nullable(True)) for side in (ours, theirs))
        type_ = widen_type(name, a.type, b.type)
        fields.append(pa.field(name, type_, a.nullable or b.nullable, _metadata(a, b)))
    return pa.schema(fields)


def _metadata(one: pa.Field, other: pa.Field) -> dict[bytes, bytes] | None:
    """Keep what marks an extension type that Arrow does not know, such as a geometry's CRS.

    The mark of spelled numbers stays too.
    """
    ours, theirs = (
        {key: value for key, value in (each.metadata or {}).items() if key.startswith(_EXTENSION)}
        for each in (one, other)
    )
    if ours and theirs and ours != theirs:
        a, b = (b" ".join(each.values()).decode(errors="replace")[:200] for each in (ours, theirs))
        raise EtlError(f'Column "{one.name}" is {a} in some rows and {b} in others.')
    spelled = {k: v for k, v in (one.metadata or {}).items() if k == _SPELLED_NUMBERS}
    return (ours or theirs) | spelled or None


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give a table the columns, order and types of `schema`, or raise if a value would change.

    Only a float that is asked for may round.
    """
    if table.schema.equals(schema):
        return table
    given, wanted = set(table.column_names), set(schema.names)
    if extra := [name for name in table.column_names if name not in wanted]:
        raise EtlError(f'Column "{extra[0]}" is not one of {", ".join(schema.names)}.')
    columns = []
    for field in schema:
        if field.name not in given:
            column = pa.nulls(table.num_rows, field.type)
        else:
            try:
                chunks = [c for chunk in table[field.name].chunks for c in _cast(chunk, field.type)]
            except MisfitError as error:
                raise EtlError(f'Column "{field.name}" does not fit its type: {error}.') from None
            column = pa.chunked_array(chunks, field.type)
        if column.null_count and not field.nullable:
            raise EtlError(f'Column "{field.name}" holds a NULL, and is not nullable.')
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=schema)


def _cast(values: pa.Array, type_: pa.DataType) -> list[pa.Array]:
    """Cast values. If they are too many for a dictionary's index, each half gets its own."""
    try:
        return [cast(values, type_)]
    except MisfitError:
        if not pa.types.is_dictionary(type_) or len(values) < 2:
            raise
    half = len(values) // 2
    return _cast(values[:half], type_) + _cast(values[half:], type_)


def viewless(table: pa.Table) -> pa.Table:
    """Store a table's values in types that Arrow can filter and take. `conform` undoes it."""
    fields = [field.with_type(_takeable(field.type)) for field in table.schema]
    return conform(table, pa.schema(fields, table.schema.metadata))


def _takeable(type_: pa.DataType) -> pa.DataType:
    """To take from several chunks, Arrow joins their dictionaries, which needs a roomy index."""
    if pa.types.is_dictionary(type_) and type_.index_type.bit_width < 32:
        return pa.dictionary(pa.int32(), type_.value_type, type_.ordered)
    return without_views(type_)
