"""What a merge needs of a table, so that no old version of a row stays in the output."""

from collections.abc import Sequence
from dataclasses import replace

from etl.databases.model import Select
from etl.incremental import Changes, Lineage
from etl.sources.incremental.table import Table
from etl.sources.sql.source import SqlSource


def changes(table: Table, lineage: Lineage) -> Changes:
    """Decide how old versions leave the output, and which row of a key wins."""
    key, cursor = lineage.source_key, table.cursor.column.name
    current = table.is_key(key)
    if not lineage.drops:
        # An update keeps a computed key if it is made of columns that identify the row.
        key_is_stable = lineage.inputs <= {*table.key, *key}
        replaced = current or key_is_stable
        current |= key_is_stable and table.is_key([*key, *lineage.inputs])
        found = Changes(lineage, cursor, current, "replaced" if replaced else "untraced")
    elif lineage.traceable and (current or _is_unique(table.source, key)):
        found = Changes(lineage, cursor, True, "traced")
    else:
        found = Changes(lineage, cursor, current and not lineage.rekeys, "untraced")
    copies = [name for name, origin in lineage.copies.items() if origin == cursor]
    return replace(found, cursor=copies[-1] if copies else cursor)


def with_uniqueness(changes: Changes, source: SqlSource) -> Changes:
    """Ask the database whether the key is unique, if no index says so."""
    current = changes.current or _is_unique(source, changes.lineage.source_key)
    return replace(changes, current=current)


def _is_unique(source: SqlSource, names: Sequence[str]) -> bool:
    """Ask whether no two rows have the same values in some columns."""
    if not names:
        return False
    sql = source.database.sql
    quoted = tuple(map(sql.quote, dict.fromkeys(names)))
    rows = sql.render(Select(source.layout.relation.sql, quoted, source.layout.where))
    repeats = sql.subquery(f"{rows} GROUP BY {', '.join(quoted)} HAVING COUNT(*) > 1")
    return not source.ask(lambda scan: scan.run(Select(repeats, ("COUNT(*)",))))[0][0]
