"""Write with standard SQL, and take neither a rollback nor a stored value on trust."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import limits
from etl.databases.generic import read_back, turns
from etl.databases.generic.type_choice import TypeChoice
from etl.databases.generic.vendors import VENDORS, Vendor
from etl.databases.limits import Limit
from etl.databases.model import Column, Select
from etl.databases.syntax import enclose
from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.writer import Turn, Writer
from etl.databases.writing import writing
from etl.errors import EtlError, TransientError, UsageError
from etl.source import digest

_VALUES_AT_ONCE = 1 << 16  # Each is a Python object for a while.


class GenericWriter(Writer):
    """A subclass describes tables and sends rows in the way of its kind of driver."""

    @cached_property
    def vendor(self) -> Vendor:
        return VENDORS.get(self.database.address.scheme, Vendor())

    @cached_property
    def transactional_ddl(self) -> bool:  # type: ignore[override]
        return self.vendor.transactional_ddl

    @cached_property
    def renames(self) -> bool:  # type: ignore[override]
        # The standard has no RENAME. Only where CREATE TABLE commits is there no other way.
        return not self.transactional_ddl

    @cached_property
    def widens(self) -> bool:  # type: ignore[override]
        return self.vendor.widens

    @cached_property
    def booleans(self) -> tuple[str, str]:  # type: ignore[override]
        return self.vendor.booleans

    # Transactions and turns

    def refuse(self, reason: str, remedy: str = "") -> NoReturn:
        raise UsageError(
            f"Cannot write to {self.database.address}: {reason}, so a failure would leave a table "
            f"half written.{remedy}"
        )

    def require_rollback(self, table: str, insert: str) -> None:
        self.run(insert)
        with suppress(sa.exc.DBAPIError):  # The count tells.
            self.connection.rollback()
        with self.transaction():
            if self.count(table):
                self.refuse(
                    "a row stays there after a rollback. The database has no transactions, or the "
                    "URL turns autocommit on"
                )

    def take_turns(self, tables: Sequence[Turn]) -> None:
        holder: Writer = self
        if not self.transactional_ddl:  # ALTER TABLE would commit, and so end the turn.
            holder = self._held.enter_context(writing(self.database))
        turns.take(holder, tables)

    def close(self) -> None:
        super().close()
        self._held.close()

    @cached_property
    def _held(self) -> ExitStack:
        """What keeps this writer's turn, besides its own transaction."""
        return ExitStack()

    # Types

    @property
    @abstractmethod
    def type_choice(self) -> TypeChoice:
        """The types that the driver offers, but for those that the `vendor` names."""

    def sql_type(self, type_: pa.DataType, key: Sequence[pa.DataType] = ()) -> str:
        return self.type_choice(type_, key)

    def like(self, column: TargetColumn) -> str:
        if column.base == read_back.UNKNOWN:
            raise UsageError(
                f'Cannot write to {self.database.address}: the column "{column.name}" is '
                f"{column.sql_type}, and nothing tells which values it keeps. Leave it out."
            )
        return super().like(column)

    def adopt(self, column: TargetColumn) -> str | None:
        return None if column.base == read_back.UNKNOWN else self.like(column)

    def exactly(self, expression: str) -> str:
        return self.vendor.exact.format(expression)

    @abstractmethod
    def reflect(self, schema: str | None, name: str) -> TargetTable:
        """Describe a table as far as the driver does."""

    def describe(self, schema: str | None, name: str) -> TargetTable:
        table, collations = self.reflect(schema, name), {}
        if asked := self.vendor.collations.format(enclose(self.qualify(schema, name))):
            collations = {column: f" COLLATE {each}" for column, each in self.run(asked) if each}

        def completed(column: TargetColumn) -> TargetColumn:
            is_finite = self.vendor.finite and pa.types.is_floating(column.type)
            collation = "" if " COLLATE " in column.sql_type else collations.get(column.name, "")
            more = (*column.limits, *[limits.FINITE] * is_finite)
            return replace(column, limits=more, collation=collation)

        return replace(table, columns=tuple(map(completed, table.columns)))

    # Statements

    def first(self, columns: str, rest: str) -> Sequence[object] | None:
        return self.run(self.database.sql.render(Select(rest, (columns,), limit=1))).first()

    def create_staging(self, table: str, types: Mapping[str, str], key: str, lasting: bool) -> None:
        # Each batch is read back by its marks.
        self.create(table, types, [key or list(types)[-1]])

    @abstractmethod
    def send(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        """Do what `load` does, but for naming the column at fault."""

    def load(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        """Few servers say which column refused a value, so each is then tried with the marks."""

        def refusal(*places: int) -> EtlError | None:
            try:
                with self.database.errors():
                    self.send(table, [columns[n] for n in places], [arrays[n] for n in places])
            except TransientError:
                raise
            except EtlError as error:
                return error
            return None

        if not (error := refusal(*range(len(columns)))):
            return
        for place, column in reversed(list(enumerate(columns))):
            self.connection.rollback()
            self.connection.begin()
            if own := refusal(*{place, len(columns) - 1}):
                if column is columns[-1]:  # No value is at fault, if the marks alone fail.
                    break
                where = f'The column "{column.name}" is {column.sql_type}.'
                raise EtlError(f"{own}\n{where} Convert the values first, or change its type.")
        raise error

    def insertion(self, table: str, columns: Sequence[TargetColumn]) -> str:
        """Write the INSERT that takes one row as its parameters."""
        names, marks = self.listed(each.name for each in columns), ", ".join("?" * len(columns))
        return f"INSERT INTO {table} ({names}) VALUES ({marks})"

    def merge_matched(self, table: str, names: Sequence[str], staging: str, condition: str) -> int:
        """Do what `update` does, with a MERGE."""
        copies = ", ".join(f"{quoted} = etl_new.{quoted}" for quoted in map(self.quote, names))
        matched = f"ON {condition} WHEN MATCHED THEN UPDATE SET {copies}"
        return self.change(f"MERGE INTO {table} USING {staging} etl_new {matched}")

    def verify(
        self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]
    ) -> None:
        with self.transaction():
            read_as = list(map(self.as_read, columns))
            read_back.require_unchanged(self, table, columns, read_as, arrays)

    def as_read(self, column: TargetColumn) -> Column:
        return Column(column.name, column.type)

    def index(self, schema: str | None, name: str, key: Sequence[TargetColumn]) -> None:
        table, columns = self.qualify(schema, name), self.listed(each.name for each in key)
        self.run(f"CREATE INDEX {self._index_of(table)} ON {table} ({columns})")

    def _index_of(self, table: str) -> str:
        """A staging table's own name is as long as some databases allow."""
        return self.quote(f"etl_key_{digest([table])[:20]}")

    def finish(self, table: str, dropped: str, key: Sequence[str], indexed: bool) -> None:
        if indexed:
            schema, dot, _ = table.rpartition(".")
            self.run(f"DROP INDEX {schema}{dot}{self._index_of(table)}")
        for name in key if self.vendor.required else ():
            self.run(f"ALTER TABLE {table} {self.vendor.required.format(self.quote(name))}")
        super().finish(table, dropped, key, indexed)


def usual_limits(type_: pa.DataType, length: int, is_fixed: bool, digits: int) -> list[Limit]:
    """List what follows from a column's length, if it has one, and its digits of a second."""
    types, found = pa.types, []
    if length and type_ == pa.string():
        found += [limits.most_characters(length), *[limits.padded(length)] * is_fixed]
    elif length and type_ == pa.binary():
        found.append(limits.exact_bytes(length) if is_fixed else limits.most_bytes(length))
    if types.is_date(type_) or types.is_timestamp(type_):
        found.append(limits.calendar(type_))
    if (types.is_time(type_) or types.is_timestamp(type_)) and digits < 6:
        found.append(limits.fraction_digits(digits))
    return found


def python_rows(arrays: Sequence[pa.Array]) -> Iterator[list[tuple[Any, ...]]]:
    """Yield rows for a driver's `executemany`, some at a time."""
    step = 1 + _VALUES_AT_ONCE // len(arrays)
    for start in range(0, len(arrays[0]), step):
        yield list(zip(*(each.slice(start, step).to_pylist() for each in arrays), strict=True))
