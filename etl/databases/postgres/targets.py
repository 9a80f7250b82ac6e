"""Which values a PostgreSQL table keeps, and which types a new one gets."""

import itertools
from collections.abc import Iterator

import pyarrow as pa

from etl.databases import limits, new_types
from etl.databases.catalogue import Catalogue
from etl.databases.limits import Limit
from etl.databases.postgres.catalogue import Resolved, resolve_types
from etl.databases.postgres.heap import FAMILY
from etl.databases.postgres.syntax import text
from etl.databases.target_table import Reference, TargetColumn, TargetTable
from etl.values.wrappers import unwrap

_NEW_TYPES = {
    "bool": "boolean",
    **dict.fromkeys(("int8", "uint8", "int16"), "smallint"),
    **dict.fromkeys(("uint16", "int32"), "integer"),
    **dict.fromkeys(("uint32", "int64"), "bigint"),
    "uint64": "numeric(20, 0)",
    "float": "real",
    "double": "double precision",
    "decimal": "numeric({}, {})",
    "text": "text",
    "binary": "bytea",
    "uuid": "uuid",
    "date": "date",
    "time": "time",
    "timestamp": "timestamp",
    "instant": "timestamptz",
    "duration": "interval",
    **dict.fromkeys(("list", "nested"), "jsonb"),
}
_REFUSALS = {
    "v": "it is a view. Write to the table beneath it",
    "m": "it is a materialized view, which only REFRESH can fill",
    "f": "it is a foreign table, which no transaction here covers. Write to its own database",
}
ROUNDED_BY_MODIFIER = "text, rounded by its modifier"
"""Before a `base`: only the server can tell whether the declared type changes a value."""
COMPOSITE = "composite"
"""The `base` of a row type, whose members may round or cut their values."""

# Version 11 has neither `attgenerated` nor `collisdeterministic`.
_COLUMNS = """
SELECT attname::text, atttypid::int8, atttypmod, NOT attnotnull, attndims,
       format_type(atttypid, atttypmod), coalesce(to_jsonb(a) ->> 'attgenerated', '') <> '',
       CASE WHEN attcollation <> typcollation THEN
            ' COLLATE ' || collnamespace::regnamespace || '.' || quote_ident(collname) END,
       to_jsonb(c) ->> 'collisdeterministic' = 'false', t.typtype::text, attidentity = 'a',
       (SELECT e.typtype::text FROM pg_catalog.pg_type e WHERE e.oid = t.typelem)
FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = atttypid
LEFT JOIN pg_catalog.pg_collation c ON c.oid = attcollation
WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_UNIQUE = """
SELECT indexrelid::int8, attname::text
FROM pg_catalog.pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) k (place)
JOIN pg_catalog.pg_attribute ON attrelid = indrelid AND attnum = indkey[place]
WHERE indrelid = {table} AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
ORDER BY indisprimary DESC, 1, place
"""
_REFERENCES = """
SELECT c.oid::int8, conrelid::regclass::text, own.attname::text, ours.attname::text,
       conrelid IN (SELECT oid FROM family)
FROM pg_catalog.pg_constraint c CROSS JOIN generate_subscripts(conkey, 1) k (place)
JOIN pg_catalog.pg_attribute own ON (own.attrelid, own.attnum) = (conrelid, conkey[place])
JOIN pg_catalog.pg_attribute ours ON (ours.attrelid, ours.attnum) = (confrelid, confkey[place])
WHERE confrelid IN (SELECT oid FROM family) AND conparentid = 0
      OR confrelid = {table}
ORDER BY 1, place
"""
_KIND = "SELECT relkind::text, relhassubclass FROM pg_catalog.pg_class WHERE oid = {table}"


def sql_type(type_: pa.DataType) -> str:
    if new_types.kind_of(type_) == "list":
        items = sql_type(unwrap(type_).value_type)
        return "jsonb" if items.endswith(("jsonb", "[]")) else f"{items}[]"
    return new_types.named(type_, _NEW_TYPES)


def describe(catalogue: Catalogue, schema: str | None, name: str) -> TargetTable:
    table = f"{text(catalogue.sql.qualify(schema, name))}::regclass"
    found, unique, references, [(kind, has_children)] = (
        catalogue.run(each.format(table=table)).all()
        for each in (_COLUMNS, _UNIQUE, FAMILY + _REFERENCES, _KIND)
    )
    resolved = resolve_types(catalogue.connection, [row[:5] for row in found])
    columns = tuple(_column(each, *row[5:]) for each, row in zip(resolved, found, strict=True))
    if kind == "r" and has_children:  # A child table may repeat a key of its parent.
        unique = []
    keys = (tuple(n for _, n in rows) for _, rows in itertools.groupby(unique, lambda r: r[0]))
    return TargetTable(
        schema, name, columns, tuple(keys), Reference.grouped(references), _REFUSALS.get(kind, "")
    )


def _column(
    resolved: Resolved,
    declared: str,
    generated: bool,
    collation: str | None,
    loose: bool | None,
    kind: str,
    is_identity: bool,
    item_kind: str | None,
) -> TargetColumn:
    column, base, modifier = resolved.column, resolved.base or "", resolved.modifier
    is_parsed = column.type in (pa.string(), pa.list_(pa.string())) and not resolved.is_text
    is_nested_array = resolved.is_array and column.type == pa.string()
    has_negative_scale = base == "numeric" and modifier >= 0 and (modifier - 4) & 0x400
    if "c" in (kind, item_kind):
        base = COMPOSITE
    elif (is_parsed or is_nested_array or has_negative_scale) and modifier >= 0 and base:
        base = f"{ROUNDED_BY_MODIFIER} {base}{'[]' * resolved.is_array}"
    elif resolved.is_array:
        base += "[]"
    return TargetColumn(
        column.name,
        declared,
        column.type,
        (limits.NO_NUL,) if is_nested_array else tuple(_limits(resolved)),
        column.nullable,
        generated,
        collation or "",
        # A text type that is not built in may be citext.
        loose=bool(loose) or (resolved.is_text and not base),
        base=base,
        insert_only=is_identity,
        may_widen="d" not in (kind, item_kind) and not base.startswith(("money", "oid")),
    )


def _limits(resolved: Resolved) -> Iterator[Limit]:
    base, modifier, type_ = resolved.base, resolved.modifier, resolved.column.type
    type_ = type_.value_type if resolved.is_array else type_
    if type_ == pa.string():
        yield limits.NO_NUL
    if base in ("varchar", "bpchar") and modifier >= 0:
        yield limits.most_characters(modifier - 4)
        if base == "bpchar":
            yield limits.padded(modifier - 4)
    if base in ("name", "char"):
        yield limits.most_bytes(63 if base == "name" else 1)
    if base in ("time", "timestamp", "timestamptz") and 0 <= modifier < 6:
        yield limits.fraction_digits(modifier)
    if base in ("daterange", "datemultirange"):
        yield limits.without(r"\d:\d", "its bounds have no time of day")
    if base in ("tsrange", "tsmultirange"):
        yield limits.without(r":\d[\d.]*\s*[-+Z]", "its bounds have no time zone")
    if base in ("interval", "timetz", "tsrange", "tstzrange", "tsmultirange", "tstzmultirange"):
        yield limits.without(r"\.\d{6}\d*[1-9]", "it rounds to the microsecond")
    if base in ("date", "timestamp", "timestamptz"):
        yield limits.calendar(type_, "-4712-01-01", "294000-01-01")
