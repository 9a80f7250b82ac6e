"""Schemas, tables and indexes from a driver's `DatabaseMetaData`."""

import itertools
from contextlib import closing, suppress
from typing import Any

from etl.databases import reflection
from etl.databases.jdbc.dbapi import Connection, Error
from etl.databases.model import Index


def _ask(
    connection: Connection, method: str, arguments: tuple[Any, ...], *places: int
) -> list[Any]:
    """Call a method, and return the numbered columns of its rows as text."""
    rows = []
    with (
        connection.errors(),
        closing(getattr(connection.java.getMetaData(), method)(*arguments)) as result,
    ):
        while result.next():
            values = map(result.getString, places)
            rows.append([None if value is None else str(value) for value in values])
    return rows


def _place(connection: Connection, schema: str | None) -> tuple[str | None, str | None]:
    """Return JDBC's catalog and schema. Where there are no schemas, catalogs take their place."""
    current: list[str | None] = [None, None]
    for place, method in enumerate(("getCatalog", "getSchema")):
        with suppress(Error), connection.errors():  # Old drivers lack them.
            current[place] = str(getattr(connection.java, method)() or "") or None
    if _has_schemas(connection):
        return current[0], schema or current[1]
    return schema or current[0], None


def _has_schemas(connection: Connection) -> bool:
    with connection.errors():
        return bool(connection.java.getMetaData().supportsSchemasInDataManipulation())


def schemas(connection: Connection) -> list[str]:
    """List the schemas."""
    method = "getSchemas" if _has_schemas(connection) else "getCatalogs"
    return [name for (name,) in _ask(connection, method, (), 1)]


def tables(connection: Connection, schema: str | None) -> dict[str, str]:
    """Map the tables and views of a schema, or of the default one, to their kinds."""
    catalog, schema = _place(connection, schema)
    rows = _ask(connection, "getTables", (catalog, schema, "%", None), 2, 3, 4)
    # The schema was taken as a pattern, in which _ stands for any character.
    return {
        name: kind.upper()
        for owner, name, kind in rows
        if schema in (None, owner) and not any(w in kind.upper() for w in ("INDEX", "SEQUENCE"))
    }


def indexes(connection: Connection, schema: str | None, table: str) -> list[Index]:
    """List the primary key and the other indexes, as far as the driver can."""
    where = (*_place(connection, schema), table)
    found = []
    with suppress(Error):
        if key := _ask(connection, "getPrimaryKeys", where, 4, 5):
            names = [name for name, _ in sorted(key, key=lambda part: int(part[1]))]
            found.append(reflection.index(names, unique=True, primary=True))
        # The rows come in the order of each index's columns. One without a name holds statistics.
        parts = _ask(connection, "getIndexInfo", (*where, False, True), 4, 6, 9, 13)
        for (repeats, name), group in itertools.groupby(parts, key=lambda part: part[:2]):
            _, _, columns, conditions = zip(*group, strict=True)
            if name and not any(conditions) and all(columns != each.columns for each in found):
                found.append(reflection.index(columns, repeats.lower() in ("0", "f", "false")))
    return found
