"""Schemas, tables and indexes from a driver's `DatabaseMetaData`."""

import itertools
import re
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, cast

import pyarrow as pa

from etl.databases import reflection
from etl.databases.catalogue import Catalogue
from etl.databases.jdbc.dbapi import Connection, Cursor, Error
from etl.databases.jdbc.kinds import Field
from etl.databases.model import Column, Index, Relation
from etl.databases.transport import raw


class JdbcCatalogue(Catalogue):
    def schemas(self) -> list[str]:
        method = "getSchemas" if self._has_schemas() else "getCatalogs"
        return [name for (name,) in self.ask(method, (), 1)]

    def tables(self, schema: str | None) -> list[str]:
        return list(self._kinds(schema))

    def describe_table(self, schema: str | None, name: str) -> Relation:
        sql = self.sql.qualify(schema, name)
        columns = self.header(sql)
        if self.is_view(schema, name):
            return Relation(sql, columns, definition="a view")  # JDBC has no call for its text.
        names = {column.name for column in columns}
        indexes = self.indexes(schema, name)
        return Relation(sql, columns, tuple(i for i in indexes if names.issuperset(i.columns)))

    def is_view(self, schema: str | None, name: str) -> bool:
        return "TABLE" not in self._kinds(schema)[name]

    def header(self, source: str) -> tuple[Column, ...]:
        with self.select_nothing(source) as result:
            return tuple(map(_column, cast(Cursor, result.cursor).fields))

    def retype(self, column: Column, wanted: pa.DataType) -> Column:
        # Values arrive as text, so nanoseconds are kept if they are asked for.
        if pa.types.is_timestamp(column.type) and wanted == pa.timestamp("ns", column.type.tz):
            return replace(column, type=wanted)
        return super().retype(column, wanted)

    @property
    def _link(self) -> Connection:
        return cast(Connection, raw(self.connection))

    def ask(self, method: str, arguments: tuple[Any, ...], *places: int | str) -> list[Any]:
        """Call a method, and return columns of its rows as text. A named one may be missing."""
        rows = []
        with (
            self._link.errors(),
            closing(getattr(self._link.java.getMetaData(), method)(*arguments)) as result,
        ):
            header = result.getMetaData()
            names = {str(header.getColumnLabel(n + 1)) for n in range(header.getColumnCount())}
            has = [isinstance(each, int) or each in names for each in places]
            while result.next():
                values = (
                    result.getString(p) if h else None for p, h in zip(places, has, strict=True)
                )
                rows.append([None if value is None else str(value) for value in values])
        return rows

    def place(self, schema: str | None) -> tuple[str | None, str | None]:
        """Return JDBC's catalog and schema. Where there are no schemas, catalogs stand in."""
        current: list[str | None] = [None, None]
        for place, method in enumerate(("getCatalog", "getSchema")):
            with suppress(Error), self._link.errors():  # Old drivers lack them.
                current[place] = str(getattr(self._link.java, method)() or "") or None
        if self._has_schemas():
            return current[0], schema or current[1]
        return schema or current[0], None

    def _has_schemas(self) -> bool:
        with self._link.errors():
            return bool(self._link.java.getMetaData().supportsSchemasInDataManipulation())

    def _kinds(self, schema: str | None) -> dict[str, str]:
        """Map the tables and views of a schema, or of the default one, to their kinds."""
        catalog, schema = self.place(schema)
        rows = self.ask("getTables", (catalog, schema, "%", None), 2, 3, 4)
        # The schema was taken as a pattern, in which _ stands for any character.
        return {
            name: kind.upper()
            for owner, name, kind in rows
            if schema in (None, owner) and not re.search("(?i)index|sequence", kind)
        }

    def indexes(self, schema: str | None, table: str) -> list[Index]:
        """List the primary key and the other indexes, as far as the driver can."""
        where = (*self.place(schema), table)
        found = []
        with suppress(Error):
            if key := self.ask("getPrimaryKeys", where, 4, 5):
                names = [name for name, _ in sorted(key, key=lambda part: int(part[1]))]
                found.append(Index(tuple(names), unique=True, primary=True))
            # Rows come in the order of each index's columns. One without a name holds statistics.
            parts = self.ask("getIndexInfo", (*where, False, True), 4, 6, 9, 13)
            for (repeats, name), group in itertools.groupby(parts, key=lambda part: part[:2]):
                _, _, columns, conditions = zip(*group, strict=True)
                if name and not any(conditions) and all(columns != each.columns for each in found):
                    found.append(Index(columns, repeats.lower() in ("0", "f", "false")))
        return found


def _column(field: Field) -> Column:
    bound, exact = "{0}" if field.sortable else None, reflection.is_exact_number(field.arrow)
    column = Column(field.name, field.arrow, field.nullable, bound=bound, comparable=exact)
    return replace(column, numeric=field.kind == "decimal")
