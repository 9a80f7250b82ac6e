"""What a target database shares with the source: its kind, and so its types, or its very tables."""

import os
from collections.abc import Collection
from contextlib import suppress

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.database import Database
from etl.databases.registry import FOLDERS
from etl.databases.sql_text import words
from etl.databases.target_table import TargetColumn
from etl.databases.writer import Place, Writer
from etl.databases.writing import writer_class, writing
from etl.sinks.sql import presence
from etl.sources.sql.source import SqlSource
from etl.sync.origin import Origin, quoted_if_needed


def _are_alike(one: Database, other: Database) -> bool:
    schemes = (each.address.scheme for each in (one, other))
    return len({FOLDERS.get(each, each) for each in schemes}) == 1


def own_types(
    source: SqlSource, place: Place, names: Collection[str], target: Database
) -> dict[str, str]:
    """Return the SQL types of some of a source's columns, as far as the target has them too."""
    database = source.database
    if not (names and _are_alike(database, target)):
        return {}
    with source.connect() as connection:  # A writer describes a table without writing.
        columns = writer_class(database)(database, connection).describe(*place).columns
    wanted = [c for c in columns if c.name in names and _holds(c, source.schema.field(c.name).type)]
    with writing(target) as writer:
        one_of_each = {(each.sql_type, each.collation): each for each in wanted}
        adopted = {kind: writer.adopt(each) for kind, each in one_of_each.items()}
    types = {each.name: adopted[each.sql_type, each.collation] for each in wanted}
    return {name: type_ for name, type_ in types.items() if type_ is not None}


def _holds(column: TargetColumn, read: pa.DataType) -> bool:
    """SQLite lets a column have values that are not of its type, and they are read as they are."""
    if pa.types.is_null(column.type):
        return read != pa.string() or not column.sql_type
    return bool(column.type == read)


def sources_within(origin: Origin, tables: Collection[str], target: Database) -> dict[Place, str]:
    """Return some tables of the source by their places, if the target can reach those very ones.

    A view has the places of the tables beneath it too.
    """
    database = origin.snapshot.database
    if not _are_alike(database, target):
        return {}
    with origin.snapshot.catalogue() as catalogue:
        reader = writer_class(database)(database, catalogue.connection)
        if not _is_same(reader, target):
            return {}
        prefix = [quoted_if_needed(origin.schema, always=True)] if origin.schema else []
        names = {t: ".".join([*prefix, quoted_if_needed(t, always=True)]) for t in tables}
        places = {reader.place(*reader.locate(name)): table for table, name in names.items()}
    beneath = {
        (schema, name): view
        for (schema, _), view in places.items()
        if view not in origin.tables
        for name in _tables_beneath(origin, view)
    }
    return beneath | places


def _tables_beneath(origin: Origin, view: str) -> set[str]:
    relation = origin.look_up(view).layout.relation
    named = words(" ".join([relation.definition, *relation.nested]).casefold())
    return {table for table in origin.tables if table.casefold() in named}


def _is_same(reader: Writer, target: Database) -> bool:
    """One server has many URLs. What gives it away is that both see the same lock."""
    database = reader.database
    if database.address.identity == target.address.identity:
        return True
    for one, other in zip(database.transport.files(), target.transport.files(), strict=False):
        return os.path.exists(other) and os.path.samefile(one, other)
    if reader.has_named_locks:
        is_unknown = suppress(sa.exc.DBAPIError)  # A source may only speak its vendor's protocol.
        with presence.present(target) as lock, is_unknown, reader.connection.begin_nested():
            return reader.is_held(lock)
    return False
