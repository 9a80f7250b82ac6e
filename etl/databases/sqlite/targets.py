"""Which values a SQLite table keeps, and which types a new one gets.

SQLite stores whatever it is given, so a column is held to the type that it declares.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from etl.databases import limits, new_types
from etl.databases.catalogue import Catalogue
from etl.databases.limits import Limit
from etl.databases.sqlite.catalogue import declared_type
from etl.databases.target_table import Reference, TargetColumn, TargetTable
from etl.values import numbers, strings
from etl.values.arrays import Vector, byte_lengths, is_true
from etl.values.spelling import to_text

_NEW_TYPES = {
    "bool": "BOOLEAN",
    **{f"{sign}int{bits}": "INTEGER" for bits in (8, 16, 32, 64) for sign in ("", "u")},
    "uint64": "DECIMAL TEXT(20, 0)",
    **dict.fromkeys(("float", "double"), "REAL"),
    "decimal": "DECIMAL({}, {})",
    "text": "TEXT",
    "binary": "BLOB",
    "date": "DATE",
    "time": "TIME",
    **dict.fromkeys(("timestamp", "instant"), "TIMESTAMP"),
}
_FLOAT_DIGITS = 15
AS_TEXT = "text"
"""The `base` of a column that turns no text into a number."""

_REFERENCES = """
SELECT f.id, m.name, f."from",
       coalesce(f."to", (SELECT name FROM pragma_table_info(?1, ?2) WHERE pk = f.seq + 1)),
       m.name = ?1
FROM {schema}.sqlite_master m JOIN pragma_foreign_key_list(m.name, ?2) f
WHERE m.type = 'table' AND f."table" = ?1 COLLATE NOCASE ORDER BY 2, 1, f.seq
"""


def sql_type(type_: pa.DataType) -> str:
    name = new_types.named(type_, _NEW_TYPES)
    is_long = name.startswith("DECIMAL(") and new_types.digits_of(type_)[0] > _FLOAT_DIGITS
    return name.replace("(", " TEXT(") if is_long else name


def describe(catalogue: Catalogue, schema: str | None, name: str) -> TargetTable:
    run, place = catalogue.run, (name, schema or "main")
    master = f"SELECT sql FROM {place[1]}.sqlite_master WHERE name = ? AND type <> 'trigger'"
    definition = run(master, (name,)).scalar_one()
    if kind := re.match(r"(?i)CREATE\s+(VIEW|VIRTUAL\s+TABLE)", definition):
        refusal = f"it is a {kind[1].lower()}. Write to an ordinary table"
        return TargetTable(schema, name, (), refusal=refusal)
    info = run(
        'SELECT name, type, "notnull", pk, hidden FROM pragma_table_xinfo(?, ?)', place
    ).all()
    primary = tuple(row.name for row in sorted(info, key=lambda row: row.pk) if row.pk)
    # A NULL in an integer primary key would be replaced with a new number.
    columns = (_column(n, type_, not (must or pk), hidden) for n, type_, must, pk, hidden in info)
    references = run(_REFERENCES.format(schema=place[1]), place)
    return TargetTable(
        schema,
        name,
        tuple(columns),
        (primary,) if primary else (),
        Reference.grouped(
            (id, catalogue.sql.quote(child), *rest) for id, child, *rest in references
        ),
    )


def _column(name: str, declared: str, nullable: bool, hidden: int) -> TargetColumn:
    type_ = declared_type(declared)
    if re.fullmatch(r"(?i)NUMERIC|NUMBER|DECIMAL", declared):
        type_ = pa.null()
    keeps_text = bool(re.fullmatch(r"(?i)|.*(CHAR|CLOB|TEXT|BLOB).*", declared))
    return TargetColumn(
        name,
        declared,
        type_,
        tuple(_limits(type_, keeps_text)),
        nullable,
        generated=bool(hidden),
        loose=type_ in (pa.string(), pa.null()),
        base=AS_TEXT * keeps_text,
    )


def _limits(type_: pa.DataType, keeps_text: bool) -> Iterator[Limit]:
    if pa.types.is_floating(type_):
        yield limits.NO_NAN
    if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        yield limits.calendar(type_)
    if not keeps_text and (pa.types.is_decimal(type_) or pa.types.is_null(type_)):
        yield Limit("it would be stored as an integer or a float", _is_safe_from_affinity)


def _is_safe_from_affinity(values: pa.Array) -> Vector:
    if values.type == pa.string():
        return ~is_true(strings.matches(values, r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"))
    if not pa.types.is_decimal(values.type) or values.type.precision <= _FLOAT_DIGITS:
        return np.ones(len(values), bool)
    digits = byte_lengths(numbers.significant_digits(to_text(values)))
    is_integer = limits.survives(values, pa.int64()) & (values.type.scale == 0)
    return np.asarray((digits <= _FLOAT_DIGITS) | is_integer)
