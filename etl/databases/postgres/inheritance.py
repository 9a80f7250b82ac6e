"""Share out the rows of tables that inherit from each other, so that each is read once."""

from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from etl.databases.postgres.syntax import text

# A partition's rows are read with its parent's.
_TABLES = """
SELECT c.oid::int8, relname::text FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname = {schema}
"""

_PARENTS = """
SELECT inhrelid::int8, inhparent::int8 FROM pg_catalog.pg_inherits
JOIN pg_catalog.pg_class c ON c.oid = inhparent WHERE relkind IN ('r', 'f') ORDER BY inhseqno
"""


def tables(connection: sa.Connection, schema: str | None) -> dict[str, str | None]:
    """List a schema's tables. A parent comes with the condition that picks its share of rows.

    That share is its own rows, and those of descendants that the list lacks, such as the chunks
    that an extension keeps in another schema.
    """
    which = text(schema) if schema else "current_schema()"
    rows = connection.exec_driver_sql(_TABLES.format(schema=which))
    names = {int(oid): str(name) for oid, name in rows}
    parents: dict[int, list[int]] = defaultdict(list)
    for child, parent in connection.exec_driver_sql(_PARENTS):
        parents[child].append(parent)
    elsewhere: dict[int, list[int]] = defaultdict(list)
    for child in sorted(parents):
        listed = [each for each in _lineage(child, parents) if each in names]
        for ancestor in listed[1:]:
            elsewhere[ancestor].append(child)
    return {name: _without(elsewhere[oid]) for oid, name in names.items()}


def _lineage(table: int, parents: Mapping[int, list[int]]) -> list[int]:
    """List a table and its ancestors, the nearest first."""
    found = [table]
    for each in found:
        found += [parent for parent in parents.get(each, ()) if parent not in found]
    return found


def _without(tables: list[int]) -> str | None:
    return f"tableoid <> ALL (ARRAY[{', '.join(map(str, tables))}]::oid[])" if tables else None
