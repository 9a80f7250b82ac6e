"""Write to DuckDB, whose dialect cannot describe a table, and whose driver takes Arrow's arrays."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from etl.databases import reflection
from etl.databases.generic import read_back
from etl.databases.generic.type_choice import TypeChoice
from etl.databases.generic.vendors import Vendor
from etl.databases.generic.writer import GenericWriter
from etl.databases.model import Column
from etl.databases.syntax import enclose
from etl.databases.target_table import VIEW, Reference, TargetColumn, TargetTable
from etl.databases.transport import raw
from etl.databases.writer import Turn

_SIZES = {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}
_INTEGERS = {f"{u}int{bits}": u.upper() + name for bits, name in _SIZES.items() for u in ("", "u")}
_NEW_TYPES = {
    **_INTEGERS,
    "bool": "BOOLEAN",
    "float": "FLOAT",
    "double": "DOUBLE",
    "decimal": "DECIMAL({}, {})",
    **dict.fromkeys(("text", "short text"), "VARCHAR"),
    **dict.fromkeys(("binary", "short binary"), "BLOB"),
    "uuid": "UUID",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "instant": "TIMESTAMPTZ",
}
# These keep every value of their Arrow type, and so do decimals. Any other is sent as text.
_EXACT = {
    **{name: pa.type_for_alias(kind) for kind, name in _INTEGERS.items()},
    "BOOLEAN": pa.bool_(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "VARCHAR": pa.string(),
    "BLOB": pa.binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
    **{f"TIMESTAMP_{unit.upper()}": pa.timestamp(unit) for unit in ("s", "ms", "ns")},
}
_BATCH = "etl_batch"

# Only one process can have a file open for writing, so its jobs need no lock in the database.
_publishing, _creating = threading.Lock(), threading.Lock()

# A schema may be written as database.schema.
_PLACE = """
((database_name = current_database() AND schema_name = coalesce({0}, current_schema()))
 OR database_name || '.' || schema_name = {0})
"""
_COLUMNS = """
SELECT column_name, data_type, is_nullable, is_generated FROM duckdb_columns()
WHERE {} AND table_name = {} AND table_oid IN (SELECT table_oid FROM duckdb_tables())
ORDER BY column_index
"""
_KEYS = """
SELECT constraint_column_names FROM duckdb_constraints()
WHERE {} AND table_name = {} AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')
ORDER BY constraint_type, constraint_index
"""
_REFERENCES = """
SELECT table_name, constraint_column_names, referenced_column_names FROM duckdb_constraints()
WHERE {} AND lower(referenced_table) = lower({})
ORDER BY table_name, constraint_index
"""


class DuckDbWriter(GenericWriter):
    renames = transactional_ddl = True
    # An error ends the transaction, so no further statement could look for the row.
    names_culprits = True
    # Of two transactions that change the tally, one would fail instead of waiting.
    loads_in_parallel = False
    vendor = Vendor(exact="encode({})", widens=True, required="")

    @cached_property
    def type_choice(self) -> TypeChoice:
        return TypeChoice(_NEW_TYPES, self.vendor.most_digits, self.vendor.key_length)

    def set_up(self) -> None:
        with self.transaction():
            self.run("SET SESSION TimeZone = 'UTC'")

    def take_turns(self, tables: Sequence[Turn]) -> None:
        self._held.enter_context(_publishing)
        self.connection.rollback()  # A transaction sees only what was there when it began.

    def ensure(self, schema: str | None, name: str, create: Callable[[str], None]) -> None:
        with _creating:
            super().ensure(schema, name, create)

    def change(self, statement: str) -> int:
        return int(self.run(statement).scalar_one())

    def reflect(self, schema: str | None, name: str) -> TargetTable:
        place = _PLACE.format(enclose(schema) if schema else "NULL"), enclose(name)
        if not (facts := self.run(_COLUMNS.format(*place)).all()):
            return TargetTable(schema, name, (), refusal=VIEW)
        references = (
            Reference(self.qualify(schema, table), tuple(own), tuple(ours), table == name)
            for table, own, ours in self.run(_REFERENCES.format(*place)).all()
        )
        unique = tuple(map(tuple, self.run(_KEYS.format(*place)).scalars()))
        columns = tuple(_column(*each) for each in facts)
        return TargetTable(schema, name, columns, unique, tuple(references))

    def create_staging(self, table: str, types: Mapping[str, str], key: str, lasting: bool) -> None:
        self.create(table, types)

    def send(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        link = raw(self.connection)
        link.register(_BATCH, pa.table(arrays, [f"c{n}" for n in range(len(arrays))]))
        self.insert(table, [each.name for each in columns], f"SELECT * FROM {_BATCH}")
        link.unregister(_BATCH)

    def verify(
        self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]
    ) -> None:
        """Only what was sent as text for another type can have changed."""
        parsed = [n for n, each in enumerate(columns) if _is_parsed(each)]
        if parsed:
            super().verify(table, *([each[n] for n in [*parsed, -1]] for each in (columns, arrays)))

    def as_read(self, column: TargetColumn) -> Column:
        read = super().as_read(column)
        return replace(read, fetch="CAST({0} AS VARCHAR)") if _is_parsed(column) else read

    def index(self, schema: str | None, name: str, key: Sequence[TargetColumn]) -> None:
        """It joins by hashing."""

    def finish(self, table: str, dropped: str, key: Sequence[str], indexed: bool) -> None:
        super().finish(table, dropped, key, indexed=False)

    def update(self, table: str, names: Sequence[str], staging: str, condition: str) -> int:
        return self.merge_matched(table, names, staging, condition)


def _column(name: str, declared: str, nullable: bool, generated: bool) -> TargetColumn:
    type_ = _EXACT.get(declared, pa.string())
    if digits := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", declared):
        type_ = reflection.decimal(int(digits[1]), int(digits[2]))
    base = read_back.FLOATING if declared.endswith(("HUGEINT", "BIGNUM")) else ""
    is_text = declared == "VARCHAR"
    return TargetColumn(name, declared, type_, (), nullable, generated, loose=is_text, base=base)


def _is_parsed(column: TargetColumn) -> bool:
    return column.type == pa.string() and column.sql_type != "VARCHAR"
