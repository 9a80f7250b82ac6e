"""Which values a table of MySQL or MariaDB keeps, and which types a new one gets."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.databases import limits, new_types, reflection
from etl.databases.limits import Limit
from etl.databases.model import Column
from etl.databases.mysql.catalogue import TABLE, MySqlCatalogue
from etl.databases.target_table import Reference, TargetColumn, TargetTable
from etl.values.arrays import Vector, is_true

_NEW_TYPES = {
    "bool": "BOOLEAN",
    **{
        f"{sign}int{bits}": name + " UNSIGNED" * bool(sign)
        for bits, name in {8: "TINYINT", 16: "SMALLINT", 32: "INT", 64: "BIGINT"}.items()
        for sign in ("", "u")
    },
    "float": "FLOAT",
    "double": "DOUBLE",
    "decimal": "DECIMAL({}, {})",
    "text": "LONGTEXT",
    "binary": "LONGBLOB",
    "uuid": "CHAR(36)",
    "date": "DATE",
    "time": "TIME(6)",
    "duration": "TIME(6)",
    # A TIMESTAMP ends in 2038.
    **dict.fromkeys(("timestamp", "instant"), "DATETIME(6)"),
}
_MOST_DIGITS, _MOST_DECIMALS = 65, 30
_KEY_BYTES, _OTHER_KEY_BYTES = 3072, 144  # InnoDB's limit, and the most that a fixed type takes
_LONGEST_TIME = (838 * 3600 + 59 * 60 + 59) * 10**6

_FACTS = f"""
SELECT column_name, column_type, data_type, is_nullable = 'YES', character_set_name,
       collation_name, character_maximum_length, character_octet_length, datetime_precision,
       COALESCE(generation_expression, '') <> ''
FROM information_schema.columns WHERE {TABLE} ORDER BY ordinal_position
"""
_ENGINE = f"""
SELECT table_type, t.engine, transactions
FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
WHERE {TABLE}
"""
_REFERENCES = """
SELECT constraint_name, table_schema, table_name, column_name, referenced_column_name,
       (table_schema, table_name) = (referenced_table_schema, referenced_table_name)
FROM information_schema.key_column_usage
WHERE referenced_table_schema = COALESCE(%s, DATABASE()) AND referenced_table_name = %s
ORDER BY 2, 3, 1, ordinal_position
"""


@dataclass(frozen=True)
class _Facts:
    name: str
    declared: str
    base: str
    nullable: Any
    charset: str | None
    collation: str | None
    characters: int
    octets: int
    fraction_digits: int | None
    generated: Any


def sql_type(type_: pa.DataType, key: Sequence[pa.DataType]) -> str:
    """Choose a type, without a collation. Long types cannot be keys, so those share the room."""
    name = new_types.named(type_, _NEW_TYPES)
    if name.startswith("DECIMAL"):
        precision, scale = new_types.digits_of(type_)
        return name if precision <= _MOST_DIGITS and scale <= _MOST_DECIMALS else "VARCHAR(160)"
    if not (key and name.startswith("LONG")):
        return name
    long = sum(sql_type(each, ()).startswith("LONG") for each in key)
    room = (_KEY_BYTES - _OTHER_KEY_BYTES * (len(key) - long)) // long
    return f"VARCHAR({room // 4})" if name == "LONGTEXT" else f"VARBINARY({room})"


def describe(catalogue: MySqlCatalogue, schema: str | None, name: str) -> TargetTable:
    place = schema, name
    kind, engine, has_transactions = catalogue.run(_ENGINE, place).all()[0]
    if "VIEW" in kind:
        return TargetTable(*place, (), refusal="it is a view. Write to the table beneath it")
    facts = [_Facts(*map(_as_text, row)) for row in catalogue.run(_FACTS, place)]
    selected = ", ".join(catalogue.sql.quote(each.name) for each in facts)
    read = catalogue.header(catalogue.sql.qualify(*place), selected)
    references = (
        (constraint, catalogue.sql.qualify(*child), own, ours, is_own)
        for constraint, *child, own, ours, is_own in catalogue.run(_REFERENCES, place)
    )
    refusal = (
        f"its engine, {engine}, has no transactions, so a failure would leave it half written. "
        "Convert it with ALTER TABLE ... ENGINE = InnoDB"
    )
    return TargetTable(
        *place,
        tuple(map(_column, facts, read)),
        tuple(each.columns for each in catalogue.indexes(*place) if each.unique),
        Reference.grouped(references),
        refusal if has_transactions != "YES" else "",
    )


def _as_text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _column(facts: _Facts, read: Column) -> TargetColumn:
    collation = f" CHARACTER SET {facts.charset} COLLATE {facts.collation}" * bool(facts.charset)
    return TargetColumn(
        facts.name,
        facts.declared,
        read.type,
        tuple(_limits(facts, read.type)),
        nullable=bool(int(facts.nullable)),
        generated=bool(int(facts.generated)),
        collation=collation,
        loose=bool(collation) and not re.search("(nopad|0900)_bin", collation),
        base=facts.base,
    )


def _limits(facts: _Facts, type_: pa.DataType) -> Iterator[Limit]:
    """The server warns of the other changes, and the loader takes any warning for an error."""
    base, types = facts.base, pa.types
    if base in ("char", "varchar"):
        yield limits.most_characters(int(facts.characters))
        if base == "char":
            yield limits.padded(int(facts.characters))
    elif base == "binary":
        yield limits.exact_bytes(int(facts.octets))
    elif base.endswith(("blob", "varbinary")) or (
        base.endswith("text") and "utf8" in str(facts.charset)
    ):
        yield limits.most_bytes(int(facts.octets))
    elif base in ("enum", "set"):
        yield _members(base, facts.declared)
    elif base == "year":
        yield limits.one_of_numbers((0, *range(1901, 2156)), "its years run from 1901 to 2155")
    elif base == "json":
        yield Limit("it rounds long numbers to floats", _keeps_json_numbers)
    if types.is_floating(type_):
        yield limits.FINITE
        if digits := re.search(r"\((\d+),(\d+)\)", facts.declared):
            decimal = reflection.decimal(int(digits[1]), int(digits[2]))
            yield limits.surviving(decimal, f"it rounds to {digits[2]} decimal places")
    if types.is_date(type_) or types.is_timestamp(type_):
        yield limits.calendar(type_)
    if types.is_duration(type_):
        yield limits.within(-_LONGEST_TIME, _LONGEST_TIME, "it ends at 838:59:59")
    if (types.is_timestamp(type_) or types.is_duration(type_)) and facts.fraction_digits != 6:
        yield limits.fraction_digits(int(facts.fraction_digits or 0))


def _members(base: str, declared: str) -> Limit:
    """The server would take a member's number, or its text in another letter case or order."""
    quoted = re.findall(r"'((?:[^']|'')*)'", declared)
    members = tuple(each.replace("''", "'").replace("\\\\", "\\") for each in quoted)
    if base == "enum":
        return limits.one_of(members)
    in_order = "".join(f"(?:{re.escape(each)}(?:,|$))?" for each in members)
    return limits.matching(in_order, "it takes only its members, once each and in their order")


def _keeps_json_numbers(documents: pa.Array) -> Vector:
    """Only a document with a long run of digits has to be parsed."""
    kept = ~is_true(pc.match_substring_regex(documents, r"[:,\[]\s*-?[\d.]{17}|^\s*-?[\d.]{17}"))
    for row in np.flatnonzero(~kept).tolist():
        numbers: list[str] = []
        with suppress(ValueError):  # The server says what is wrong with it.
            json.loads(documents[row].as_py(), parse_float=numbers.append, parse_int=numbers.append)
        kept[row] = all(map(_is_kept_in_json, numbers))
    return kept


def _is_kept_in_json(number: str) -> bool:
    is_integer = number.lstrip("-").isdigit() and -(2**63) <= Decimal(number) < 2**64
    return is_integer or Decimal(number) == Decimal(repr(float(number)))
