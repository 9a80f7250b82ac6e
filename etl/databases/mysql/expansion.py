"""What a view, query or filter is made of, through any depth of views.

Names are matched in every database, since to find too much costs only speed.
"""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa

from etl.databases.model import Relation
from etl.databases.sql_text import words

_VIEWS = "SELECT view_definition FROM information_schema.views WHERE table_name IN ({})"
_WITHOUT_TRANSACTIONS = (
    "SELECT table_name FROM information_schema.tables WHERE table_name IN ({}) AND engine <> "
    "'InnoDB' AND table_schema NOT IN ('information_schema', 'performance_schema', 'mysql')"
)
_VOLATILE_FUNCTIONS = (
    "SELECT routine_name FROM information_schema.routines WHERE routine_name IN ({}) "
    "AND routine_type = 'FUNCTION' AND is_deterministic = 'NO' AND routine_schema <> 'sys'"
)


def examine(connection: sa.Connection, relation: Relation, where: Sequence[str]) -> Relation:
    """Add what is known of the views, tables and functions that a relation or its filters name."""
    nested: list[str] = []
    names: set[str] = set()
    texts = [relation.definition, *where]
    # No name holds a character beyond U+FFFF, and the server refuses to compare one that does.
    while new := {name for name in words(" ".join(texts)) - names if max(name) <= "\uffff"}:
        names |= new
        texts = _ask(connection, _VIEWS, new)
        nested += texts
    if "" in nested:
        relation = hidden(relation)
    if _ask(connection, _VOLATILE_FUNCTIONS, names):
        relation = replace(relation, volatile="a function that is not declared DETERMINISTIC")
    if _ask(connection, _WITHOUT_TRANSACTIONS, names):
        relation = replace(relation, outside_snapshot=True)
    return replace(relation, nested=tuple(nested))


def hidden(relation: Relation) -> Relation:
    """Assume the worst of a view whose text is blank, as it is to a user without SHOW VIEW."""
    return replace(
        relation,
        unrepeatable="a view whose text this user may not see",
        outside_snapshot=True,
    )


def _ask(connection: sa.Connection, sql: str, names: set[str]) -> list[str]:
    if not names:
        return []
    marks = ", ".join(["%s"] * len(names))
    return list(connection.exec_driver_sql(sql.format(marks), tuple(names)).scalars())
