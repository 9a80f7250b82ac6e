"""Which values a table of Informix keeps, and which types a new one gets."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from etl.databases import limits
from etl.databases.generic import read_back
from etl.databases.generic.type_choice import TypeChoice
from etl.databases.generic.writer import usual_limits
from etl.databases.informix import types
from etl.databases.informix.syntax import InformixSyntax
from etl.databases.informix.system_tables import SystemTables, Table
from etl.databases.informix.types import InformixColumn
from etl.databases.limits import Limit
from etl.databases.target_table import VIEW, Reference, TargetColumn, TargetTable
from etl.values.arrays import Vector

# The lowest value of each integer stands for NULL, so the narrow ones take the next size.
NEW_TYPES = TypeChoice(
    {
        "bool": "BOOLEAN",
        **dict.fromkeys(("int8", "uint8"), "SMALLINT"),
        **dict.fromkeys(("int16", "uint16"), "INTEGER"),
        "int64": "BIGINT",
        "float": "SMALLFLOAT",
        "double": "FLOAT",
        "decimal": "DECIMAL({},{})",
        "text": "TEXT",
        "binary": "BYTE",
        "short text": "LVARCHAR({})",
        "short binary": "BYTE",
        "date": "DATE",
        "time": "DATETIME HOUR TO FRACTION(5)",
        "duration": "INTERVAL DAY(8) TO FRACTION(5)",
        "timestamp": "DATETIME YEAR TO FRACTION(5)",
    },
    most_digits=32,
    key_length=360,  # An index on pages of 2 kB has 380 bytes, and each LVARCHAR takes 3 more.
)
UNNUMBERED = {"serial": "integer", "serial8": "int8", "bigserial": "bigint"}

_REFUSALS = {
    "V": VIEW,
    "E": "it is an external table, which has no transactions",
}
_RAW = (
    "it is a RAW table, whose changes are not logged and cannot be rolled back. Convert it with "
    "ALTER TABLE ... TYPE (STANDARD)"
)
_FILTERING = (
    "it has a constraint or index in FILTERING mode, which would set rows aside instead of "
    "refusing them. Change that with SET CONSTRAINTS ... ENABLED or SET INDEXES ... ENABLED"
)
_REMOTE = "it is a synonym for a table in another database. Connect to that one"


def describe(
    system: SystemTables, sql: InformixSyntax, found: Table, schema: str | None
) -> TargetTable:
    table = system.base(found)
    if not table or (refusal := _refusal(system, table)):
        return TargetTable(schema, found.name, (), refusal=refusal if table else _REMOTE)
    columns = system.columns(table)
    references = (
        Reference(sql.qualify(child.owner, child.name), own, ours, child.tabid == table.tabid)
        for child, own, ours in system.references(table)
    )
    return TargetTable(
        schema,
        found.name,
        tuple(map(_column, columns.values())),
        tuple(each.columns for each in system.indexes(table, columns) if each.unique),
        tuple(references),
    )


def _refusal(system: SystemTables, table: Table) -> str:
    if table.kind in _REFUSALS:
        return _REFUSALS[table.kind]
    return _RAW if system.is_raw(table) else _FILTERING if system.is_filtering(table) else ""


def _column(read: InformixColumn) -> TargetColumn:
    is_string = read.base.endswith("char")
    base = read_back.PADDED if read.base in ("char", "nchar") else ""
    if read.numeric and read.type == pa.string():
        base = read_back.FLOATING
    return TargetColumn(
        read.name,
        f"{read.declared}({read.length})" if is_string else read.declared,
        read.type,
        tuple(_limits(read)),
        read.nullable and read.base not in UNNUMBERED,
        loose=read.base.endswith("varchar"),
        base=read_back.UNKNOWN if read.opaque else base,
    )


def _limits(read: InformixColumn) -> Iterator[Limit]:
    """A length counts bytes of the database's code set, so only reading back shows all cuts."""
    type_, is_string = read.type, read.base.endswith("char")
    yield from usual_limits(type_, read.length * is_string, read.base in ("char", "nchar"), 6)
    if is_string:
        yield limits.NO_NUL
    if read.base in UNNUMBERED:
        yield Limit("it would put its next number in place of 0", limits.is_other_than, (0,))
    if pa.types.is_integer(type_):
        lowest = -(2 ** (type_.bit_width - 1))
        yield Limit("its lowest number stands for NULL", limits.is_other_than, (lowest,))
    if read.base in ("datetime", "interval") and type_ not in (pa.string(), pa.date32()):
        yield from _time_limits(read.declared)


def _time_limits(declared: str) -> Iterator[Limit]:
    reason = f"its last field is the {declared.rpartition(' to ')[2]}"
    yield Limit(reason, _is_counted, (types.step(declared),))
    if first := re.match(r"interval (\w+)\((\d)\)", declared):
        end = min(10 ** int(first[2]) * types.UNITS[first[1]], 2**63 - 1)
        yield Limit(f"its {first[1]}s have at most {first[2]} digits", _is_below, (end,))


def _is_counted(values: pa.Array, step: int) -> Vector:
    return np.asarray(types.counts(values) % step == 0)


def _is_below(values: pa.Array, end: int) -> Vector:
    counts = types.counts(values)
    return (counts > -end) & (counts < end)
