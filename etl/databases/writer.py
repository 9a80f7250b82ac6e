"""What differs between vendors in writing: types, bulk loads, locks and a few statements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import reflection
from etl.databases.catalogue import Catalogue, Result
from etl.databases.database import Database
from etl.databases.target_table import Reference, TargetColumn, TargetTable
from etl.errors import UsageError, unknown

Place = tuple[str | None, str]
"""A schema and a name, which are the same however the table was named."""
Turn = tuple[str | None, str | None, str]
"""The schema of a target's state, and the target's own schema and name."""


@dataclass(frozen=True)
class Writer(ABC):
    """One connection that writes. Tables are given as SQL, and columns by their plain names.

    The defaults are standard SQL. Each vendor's folder has a module `writer`, whose `WRITER` is a
    subclass.
    """

    database: Database
    connection: sa.Connection

    renames: ClassVar[bool] = True
    """Whether a new table is its staging table under another name. Else the rows are copied."""
    transactional_ddl: ClassVar[bool] = True
    """Whether a rollback undoes ALTER TABLE. Else that statement commits what came before it."""
    widens: ClassVar[bool] = True
    """Whether a column's type can be changed."""
    names_culprits: ClassVar[bool] = False
    """Whether the server's message for a broken constraint shows the key."""
    loads_in_parallel: ClassVar[bool] = True
    """Whether two connections can add rows to one table at the same time."""
    scans_without_index: ClassVar[bool] = False
    """Whether, lacking an index, it may read a whole table for each row that it looks up there."""
    has_named_locks: ClassVar[bool] = False
    """Whether `hold` and `is_held` work."""
    longest_name: ClassVar[int] = 1 << 16
    """The bytes of a name, beyond which the server would cut it."""
    booleans: ClassVar[tuple[str, str]] = ("FALSE", "TRUE")
    insert_words: ClassVar[str] = "INSERT INTO {table} ({columns})"

    # Connections and transactions

    @classmethod
    def kind_for(cls, database: Database) -> type["Writer"]:
        """Return the class that writes to a database, if this one is not for all of its folder."""
        return cls

    @classmethod
    def adapt(cls, database: Database) -> Database:
        """Return the database with a transport that may write, or raise if there is none."""
        return database

    def set_up(self) -> None:
        """Make a new connection's settings."""
        return

    def begin(self) -> None:
        """Start a transaction, with the settings that last only as long."""
        return

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit a block, or roll it back."""
        try:
            if not self.connection.in_transaction():
                self.connection.begin()
            self.begin()
            yield
            self.connection.commit()
        except BaseException:
            with suppress(Exception):  # The connection may be lost.
                self.connection.rollback()
            raise

    def require_rollback(self, table: str, insert: str) -> None:
        """Raise if a rollback may not undo a statement, such as this one for an empty table."""
        return

    def close(self) -> None:
        self.database.transport.close(self.connection)

    def run(self, statement: str) -> Result:
        return self.connection.exec_driver_sql(statement)

    def change(self, statement: str) -> int:
        """Run INSERT, UPDATE or DELETE, and return the number of rows that it met."""
        return self.run(statement).rowcount

    def first(self, columns: str, rest: str) -> Sequence[object] | None:
        """Return one row, if there is any, of `SELECT columns FROM rest`."""
        return self.run(f"SELECT {columns} FROM {rest} LIMIT 1").first()

    def count(self, rows: str) -> int:
        return int(self.run(f"SELECT COUNT(*) FROM {rows}").scalar_one())

    def is_violation(self, error: BaseException) -> bool:
        """Tell whether a statement failed because of what is in a row."""
        return isinstance(error, sa.exc.IntegrityError | sa.exc.DataError)

    # Locks

    def hold(self, number: int) -> None:
        """Take a lock with this number, until the connection ends."""
        raise NotImplementedError

    def is_held(self, number: int) -> bool:
        """Tell whether another connection has that lock."""
        raise NotImplementedError

    def take_turns(self, tables: Sequence[Turn]) -> None:
        """First in a transaction: wait until no other job publishes to some tables, new or not.

        The turns last at least until this transaction ends.
        """
        for _, schema, name in tables:
            self.take_turn(schema, name)

    def take_turn(self, schema: str | None, name: str) -> None:
        """Take one of those turns, where that needs no table of its own."""
        raise NotImplementedError

    # Names and types

    @property
    def catalogue(self) -> Catalogue:
        return self.database.catalogue(self.connection)

    def quote(self, name: str) -> str:
        return self.database.sql.quote(name)

    def qualify(self, schema: str | None, name: str) -> str:
        return self.database.sql.qualify(schema, name)

    def listed(self, names: Iterable[str], table: str = "") -> str:
        """Write the names of columns with commas, each after the name of its `table`."""
        return ", ".join(f"{table}.{q}" if table else q for q in map(self.quote, names))

    def locate(self, table: str) -> tuple[str | None, str]:
        """Find the schema and exact name of a table, or else those that it is to be made with."""
        *literal, (schema, name) = reflection.readings(table)
        if literal and table in self.catalogue.tables(None):
            return None, table
        schema = schema and self.locate_schema(schema)
        is_exact = table.endswith(('"', "`"))
        found = None if is_exact else reflection.match(name, self.catalogue.tables(schema))
        return schema, found or name

    def place(self, schema: str | None, name: str) -> Place:
        """Complete what `locate` has found."""
        return schema or self.connection.dialect.default_schema_name, name

    def locate_schema(self, schema: str) -> str:
        known = self.catalogue.schemas()
        if found := reflection.match(schema, [*known, *(each.split(".")[-1] for each in known)]):
            return found
        raise UsageError(f"{self.database.address}: {unknown('schema', schema, known)}")

    def exists(self, schema: str | None, name: str) -> bool:
        return name in self.catalogue.tables(schema)

    def may_change(self, schema: str | None, name: str) -> bool:
        """Tell whether this user may read, insert and delete rows of a table that `exists`."""
        return True

    def ensure(self, schema: str | None, name: str, create: Callable[[str], None]) -> None:
        """Make a table unless it is there, although others may be making it at the same time."""
        with self.transaction():
            if self.exists(schema, name):
                return
        try:
            with self.transaction():
                create(self.qualify(schema, name))
        except sa.exc.DBAPIError:
            with self.transaction():
                if not self.exists(schema, name):
                    raise

    def check_name(self, name: str) -> None:
        """Raise if the server would cut the name of a new table or column."""
        if not 0 < len(name.encode()) <= self.longest_name or "\0" in name:
            raise UsageError(
                f'{self.database.address} cannot have the name "{name}": a name has from 1 to '
                f"{self.longest_name:,} bytes there, and no NUL. Choose another."
            )

    @abstractmethod
    def describe(self, schema: str | None, name: str) -> TargetTable:
        """Describe a table that exists."""

    @abstractmethod
    def sql_type(self, type_: pa.DataType, key: Sequence[pa.DataType] = ()) -> str:
        """Choose a new column's type. If it is part of the primary `key`, that has these types."""

    def widened(self, column: TargetColumn, type_: pa.DataType) -> str:
        """Write the type that a column gets in order to hold every value of a wider one."""
        return self.sql_type(type_) + column.collation

    def extends(self, column: TargetColumn, sql_type: str) -> bool:
        """Tell whether a type is a column's own list of members, with more of them."""
        return False

    def sufficient(self, column: TargetColumn, widened: str, staging: str) -> str:
        """Write the type that a column does get, once a staging table shows what it has to hold."""
        return widened

    def like(self, column: TargetColumn) -> str:
        """Write the type of a column that keeps the same values as another, and NULL."""
        return column.sql_type + column.collation

    def adopt(self, column: TargetColumn) -> str | None:
        """Write a type like that of a column in another database of this kind, if there is one."""
        return self.like(column)

    def accepts(self, statement: str) -> bool:
        """Try a statement, in a transaction of its own."""
        try:
            with self.transaction():
                self.run(statement)
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated:
                raise
            return False
        return True

    def compared(self, expression: str, column: TargetColumn) -> str:
        """Write a key column so that all the ways to store one value are equal."""
        return expression

    def exactly(self, expression: str) -> str:
        """Write a `loose` column so that it equals only the very same text."""
        return expression

    # Staging tables, whose names all start with that of their `job`

    def staging_schema(self, schema: str | None, job: str) -> str | None:
        """Make a job's staging tables usable on this connection, and return their schema."""
        return schema

    def gather_staging(self, jobs: Sequence[str]) -> None:
        """Make the staging tables of further jobs usable too, for a commit of them all."""
        return

    def staged(self, schema: str | None) -> list[str]:
        """List names among which are those of all jobs' staging tables."""
        return self.catalogue.tables(schema)

    def drop_staged(self, schema: str | None, name: str) -> None:
        """Drop what `staged` has listed."""
        self.run(f"DROP TABLE {self.qualify(schema, name)}")

    def create(self, table: str, types: Mapping[str, str], key: Sequence[str] = ()) -> None:
        self.run(f"CREATE TABLE {table} ({self.definitions(types, key)})")

    def create_staging(self, table: str, types: Mapping[str, str], key: str, lasting: bool) -> None:
        """Make a table for a bulk load. The column `key`, if named, is unique and ascends in runs.

        A `lasting` table will be renamed, and any other one dropped.
        """
        self.create(table, types)

    def definitions(self, types: Mapping[str, str], key: Sequence[str] = ()) -> str:
        columns = [f"{self.quote(n)} {t}{' NOT NULL' * (n in key)}" for n, t in types.items()]
        return ", ".join([*columns, f"PRIMARY KEY ({self.listed(key)})"] if key else columns)

    @abstractmethod
    def load(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        """Add rows by the bulk path. Each array has its column's `type`, and is within its limits.

        Raise if the server would change a value all the same.
        """

    def verify(
        self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]
    ) -> None:
        """Raise if rows that `load` has committed have changed, unless it can tell that itself.

        The last column holds ascending marks, between which the table has no other rows.
        """
        return

    def defer_flush(self) -> None:
        """Let this transaction commit without waiting for the disk. A later one waits for both."""
        return

    def index(self, schema: str | None, name: str, key: Sequence[TargetColumn]) -> None:
        """Get a loaded staging table ready to be joined by a key."""
        table, columns = self.qualify(schema, name), self.listed(each.name for each in key)
        self.run(f"CREATE INDEX {self.quote(f'{name}_k')} ON {table} ({columns})")

    def finish(self, table: str, dropped: str, key: Sequence[str], indexed: bool) -> None:
        """Give a staging table the shape of the new table: drop a column, and add the key."""
        self.drop_column(table, dropped)
        if key:
            self.run(f"ALTER TABLE {table} ADD PRIMARY KEY ({self.listed(key)})")

    def rename(self, schema: str | None, old: str, new: str) -> None:
        self.run(f"ALTER TABLE {self.qualify(schema, old)} RENAME TO {self.quote(new)}")

    # Changes to the target

    def link(self, reference: Reference, child: str, parent: str) -> str:
        """Write the condition under which one row refers to another."""
        pairs = zip(reference.columns, reference.key, strict=True)
        return " AND ".join(f"{child}.{self.quote(c)} = {parent}.{self.quote(k)}" for c, k in pairs)

    @contextmanager
    def deferring_keys(self, tables: Sequence[Place]) -> Iterator[None]:
        """Have the foreign keys of some tables checked only after a block, where that can be."""
        yield

    def add_column(self, table: str, name: str, sql_type: str) -> None:
        self.run(f"ALTER TABLE {table} ADD {self.quote(name)} {sql_type}")

    def drop_column(self, table: str, name: str) -> None:
        self.run(f"ALTER TABLE {table} DROP COLUMN {self.quote(name)}")

    def retype(self, table: str, name: str, sql_type: str) -> None:
        """Change a column's type, and nothing else about it."""
        self.run(f"ALTER TABLE {table} ALTER COLUMN {self.quote(name)} SET DATA TYPE {sql_type}")

    def insert(self, table: str, names: Sequence[str], select: str) -> int:
        words = self.insert_words.format(table=table, columns=self.listed(names))
        return self.change(f"{words} {select}")

    def insert_new(
        self, table: str, names: Sequence[str], staging: str, which: str, match: str, part: str
    ) -> int:
        """Insert the staged rows `etl_new` that meet `which`, and match no row `t` of the table.

        `part` is a column of `t` that the `match` compares.
        """
        source = (
            f"{staging} etl_new LEFT JOIN {table} t ON {match} WHERE {part} IS NULL AND {which}"
        )
        return self.insert(table, names, f"SELECT {self.listed(names, 'etl_new')} FROM {source}")

    def update(self, table: str, names: Sequence[str], staging: str, condition: str) -> int:
        """Copy columns from the staged row `etl_new` that meets a condition with each row."""
        match = f"FROM {staging} etl_new WHERE {condition}"
        copies = ", ".join(f"{q} = (SELECT etl_new.{q} {match})" for q in map(self.quote, names))
        return self.change(f"UPDATE {table} SET {copies} WHERE EXISTS (SELECT 1 {match})")

    def delete_all(self, table: str) -> None:
        """TRUNCATE would show some readers an empty table, or could not be rolled back."""
        self.run(f"DELETE FROM {table}")


class UpdatingFrom(Writer):
    """For the databases that have UPDATE ... FROM."""

    update_words: ClassVar[str] = "UPDATE"

    def update(self, table: str, names: Sequence[str], staging: str, condition: str) -> int:
        copies = ", ".join(f"{quoted} = etl_new.{quoted}" for quoted in map(self.quote, names))
        changing = f"{self.update_words} {table} SET {copies}"
        return self.change(f"{changing} FROM {staging} etl_new WHERE {condition}")
