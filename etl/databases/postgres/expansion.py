"""What a view or query is made of, through any depth of views, as the server's planner sees it."""

import re
from dataclasses import replace

import sqlalchemy as sa

from etl.databases.model import Relation
from etl.databases.postgres.syntax import text

# The planner merges such a WITH into the statement, unless it finds a volatile function in it.
_PLAN = "EXPLAIN (COSTS OFF) WITH etl_rows AS (SELECT {columns} FROM {source}) TABLE etl_rows"
_NOT_MERGED = "CTE Scan on etl_rows"

# Planning has locked every view and table that the statement reaches.
_REACHED = """
SELECT relkind = 'f', pg_get_viewdef(c.oid)
FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class c ON c.oid = relation
WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relkind IN ('f', 'v')
      AND relnamespace <> 'pg_catalog'::regnamespace
ORDER BY c.oid
"""

_STABLE = """
SELECT proname::text FROM pg_catalog.pg_proc
WHERE provolatile = 's' AND pronamespace <> 'pg_catalog'::regnamespace
      AND proname = ANY (string_to_array(lower({names}) || ' ' || {names}, ' ')::name[])
ORDER BY 1
"""


def examine(connection: sa.Connection, relation: Relation, columns: str) -> Relation:
    """Add what could make two runs differ. `columns` is the list to select."""
    run = connection.exec_driver_sql
    plan = run(_PLAN.format(columns=columns, source=relation.sql)).scalars().all()
    reached = run(_REACHED).all()
    nested = tuple(definition for _, definition in reached if definition)
    volatile = "a volatile function" if plan[0].startswith(_NOT_MERGED) else ""
    relation = replace(relation, volatile=volatile, nested=nested)
    if any(is_foreign for is_foreign, _ in reached):
        return foreign(relation)
    # A stable function may read the clock, and each page has its own now().
    called = set(re.findall(r'([\w$]+)"?\s*\(', " ".join((relation.definition, *nested))))
    stable = called and run(_STABLE.format(names=text(" ".join(called)))).scalars().first()
    return replace(relation, unrepeatable=f"{stable}()") if stable else relation


def foreign(relation: Relation) -> Relation:
    """Note that some of the rows are on another server."""
    return replace(relation, unrepeatable="a foreign table", outside_snapshot=True)
