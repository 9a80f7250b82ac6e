"""What a database says of its tables, columns and types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import reflection
from etl.databases.model import Column, Relation, Select, Size
from etl.databases.syntax import Syntax
from etl.errors import UsageError, unknown

Result = sa.CursorResult[*tuple[Any, ...]]


@dataclass(frozen=True)
class Catalogue:
    """Asks SQLAlchemy's inspector. A vendor's subclass asks the system tables."""

    sql: Syntax
    connection: sa.Connection

    def run(self, statement: str, parameters: tuple[Any, ...] = ()) -> Result:
        """Run a statement."""
        return self.connection.exec_driver_sql(statement, parameters or None)

    def schemas(self) -> list[str]:
        """List the schemas."""
        return sa.inspect(self.connection).get_schema_names()

    def tables(self, schema: str | None) -> list[str]:
        """List the tables and views of a schema, or of the default one."""
        inspector = sa.inspect(self.connection)
        return [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]

    def distinct_tables(self, schema: str | None) -> dict[str, str | None]:
        """List the tables, each with the condition, if any, that leaves out rows of the others."""
        names = self.tables(schema)
        return {name: None for name in names if not self.describe_table(schema, name).definition}

    def locate(self, table: str) -> tuple[str | None, str]:
        """Find the schema and the exact name of `table`, `schema.table` or their quoted forms."""
        known: list[str] = []
        for schema, name in reflection.readings(table):
            if schema is not None:
                # Some dialects list each schema as catalogue.schema.
                listed = self.schemas()
                schema = reflection.match(schema, [*listed, *(s.split(".")[-1] for s in listed)])
                if schema is None:
                    continue
            names = self.tables(schema)
            if found := reflection.match(name, names):
                return schema, found
            known += [f"{schema}.{each}" if schema else each for each in names]
        raise UsageError(f"{self.sql.address}: {unknown('table', table, dict.fromkeys(known))}")

    def describe_table(self, schema: str | None, name: str) -> Relation:
        """Read the columns and indexes of a table or view that `locate` found."""
        sql = self.sql.qualify(schema, name)
        try:
            return reflection.table(self.connection, schema, name, sql)
        except (sa.exc.ProgrammingError, NotImplementedError):
            # Some dialects cannot reflect. A result's header still gives the types.
            self.connection.rollback()
            is_view = name in sa.inspect(self.connection).get_view_names(schema)
            return Relation(sql, self.header(sql), definition="a view" * is_view)

    def describe_query(self, query: str) -> Relation:
        """Find the columns of a query without running it."""
        source = self.sql.subquery(query)
        return Relation(source, self.header(source), definition=query)

    def header(self, source: str) -> tuple[Column, ...]:
        """Describe the columns of a table or subquery from the header of its empty result."""
        with self.select_nothing(source) as result:
            return reflection.described(result.cursor.description)

    def select_nothing(self, source: str) -> Result:
        """Run a statement that gives no rows."""
        return self.run(self.sql.render(Select(source, ("*",), where=("1 = 0",))))

    def examine(self, relation: Relation, where: Sequence[str]) -> Relation:
        """Add to a relation whatever could make two runs of it, under these filters, differ."""
        return relation

    def refine(self, rows: Select, columns: Sequence[Column]) -> Sequence[Column]:
        """Correct the types of the chosen columns, where the catalogue does not enforce them."""
        return columns

    def retype(self, column: Column, wanted: pa.DataType) -> Column:
        """Return the column to read when `schema=` asks for another type. A cast follows."""
        # Text is taken as the database writes it, which keeps what Arrow's type cannot hold.
        if pa.types.is_string(wanted) and not pa.types.is_binary(column.type):
            return replace(column, type=wanted, comparable=False)
        return column

    def size(self, relation: Relation) -> Size:
        """Look up the size of a table, and not of a view or query, without scanning it."""
        return Size()

    # The rest is for a database whose snapshots can be cut by physical address.

    def prefers_addresses(self, rows: Select, key: Sequence[str], size: Size) -> str | None:
        """Say why a scan of the table costs less than a walk of the key's index, if it does."""
        return None

    def is_read_whole(self, rows: Select) -> bool:
        """Tell whether the rows are simply all that are at the addresses of one table."""
        return False

    def version(self, relation: Relation) -> str:
        """Describe the table in this snapshot, for `has_changed` in a later one."""
        return ""

    def has_changed(self, rows: Select, version: str, count: int) -> bool:
        """Tell whether these are other rows than the `count` that were read since a `version`."""
        return True
