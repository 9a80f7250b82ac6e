"""Merge staged rows into a table by key. It is the rule of `etl.ops.merge`, in SQL."""

from collections import Counter
from dataclasses import dataclass

from etl.databases import reflection
from etl.errors import EtlError, UsageError
from etl.ops.merge import (
    DELETED,
    ROWS_FLAGGED,
    ROWS_INSERTED,
    ROWS_REMOVED,
    ROWS_REPLACED,
    Newest,
    untraced,
)
from etl.sinks.changes import check_deletes
from etl.sinks.sql.matching import Key
from etl.sinks.sql.statements import Statements
from etl.sinks.sql.traces import Traces

ROWS_UNMATCHED = "ROWS_UNMATCHED"


def keep_newest(key: Key, staged: str, marker: str, cursor: str) -> int:
    """Drop each staged row that has a newer version, and return how many those were."""
    writer = key.writer
    own, other = (f"{table}.{writer.quote(cursor)}" for table in ("r", "m"))
    is_newer = f"({other} > {own} OR {own} IS NULL AND {other} IS NOT NULL)"
    # MySQL lets a DELETE read its own table only through a derived one.
    older = f"SELECT DISTINCT r.{marker} FROM {staged} r WHERE {key.is_in('r', staged, is_newer)}"
    return writer.change(
        f"DELETE FROM {staged} WHERE {marker} IN (SELECT {marker} FROM ({older}) o)"
    )


def require_distinct(key: Key, staged: str, label: str) -> None:
    if repeated := key.repeated(staged):
        raise EtlError(
            f"Cannot write to {label}: several of the new rows have {repeated}. Nothing was "
            "changed. Mend the input, or pass a key= that tells them apart. In Python, "
            ".distinct(key) keeps the first row of each key."
        )


def update(statements: Statements, staged_rows: int) -> Counter[str]:
    """Change the rows that are there, and leave out the others, as Sqoop's updateonly does."""
    key, target = statements.key, statements.target
    source = f"{statements.staged} n LEFT JOIN {target} t ON {key.equal('t', 'n')}"
    unmatched = statements.writer.count(f"{source} WHERE {key.terms('t')[0]} IS NULL")
    replaced = statements.update() if unmatched < staged_rows else 0
    return Counter({ROWS_REPLACED: replaced, ROWS_UNMATCHED: unmatched})


@dataclass(frozen=True)
class Merging:
    """One merge. `cursor` is the table's name for that of the `rule`, if the rows have it."""

    statements: Statements
    rule: Newest
    traces: Traces
    cursor: str | None
    max_deletes: float | None
    rejected: int

    def run(self, staged_rows: int) -> Counter[str]:
        statements, deletes = self.statements, self.rule.merge.deletes
        self._check_earlier_rows()
        gone = self._take_out_gone()
        counts = Counter(
            {ROWS_REMOVED: 0} | {ROWS_FLAGGED if deletes == "flag" else ROWS_REMOVED: gone}
        )
        if staged_rows and self.cursor and not (self.rule.current or self.rule.renews_all):
            staged_rows -= self._drop_late_rows(self.cursor)
        revived = self._count_revived()
        inserted = 0
        if staged_rows:
            statements.update()
            inserted = statements.insert(only_new=True) + revived
        counts.update({ROWS_INSERTED: inserted, ROWS_REPLACED: staged_rows - inserted})
        return counts

    @property
    def _flag(self) -> str | None:
        name = reflection.match(DELETED, self.statements.table.names)
        is_ours = any(
            each.name == name and not each.given for each in self.statements.rows.placements
        )
        return self.statements.writer.quote(name) if name and is_ours else None

    def _is_live(self, row: str) -> str:
        flag, false = f"{row}.{self._flag}", self.statements.writer.booleans[0]
        return f"({flag} IS NULL OR {flag} = {false})" if self._flag else "1 = 1"

    def _check_earlier_rows(self) -> None:
        statements, key = self.statements, self.statements.key
        is_unique = any(set(each) <= set(key.names) for each in statements.table.unique)
        is_staged = key.is_in("r", statements.staged)
        if not is_unique and (repeated := key.repeated(statements.target, is_staged)):
            raise UsageError(
                f"Cannot merge into {self.rule.url}: several of its rows have {repeated}, so "
                "nothing says which one is to be replaced. Pass a key= that tells the rows apart."
            )
        if self.rule.renews_all and key.show("r", f"{statements.target} r WHERE NOT {is_staged}"):
            raise untraced(self.rule.url, self.rule.merge.key)

    def _take_out_gone(self) -> int:
        """Remove or flag the rows that are out of date, and that no staged row replaces."""
        statements, writer, target = self.statements, self.statements.writer, self.statements.target
        deletes, is_live = self.rule.merge.deletes, self._is_live(target)
        before = writer.count(f"{target} WHERE {is_live}") if deletes != "keep" else 0
        gone = 0
        # Joined by OR, the conditions would make a server look up each row by itself.
        for is_outdated in self.traces.outdated(target, self.rule.sweeps):
            is_gone = f"{is_outdated} AND NOT {statements.key.is_in(target, statements.staged)}"
            if deletes == "flag":
                flagging = f"UPDATE {target} SET {self._flag} = {writer.booleans[1]}"
                gone += writer.change(f"{flagging} WHERE {is_live} AND {is_gone}")
                continue
            gone += statements.delete(f"{is_live} AND {is_gone}")
            if self._flag:
                statements.delete(is_gone)
        check_deletes(self.rule, self.max_deletes, gone, before, self.rejected)
        return gone

    def _drop_late_rows(self, cursor: str) -> int:
        """Drop the staged rows of which the table has a newer version that is still good."""
        statements, staged = self.statements, self.statements.staged
        earlier, new = (f"{table}.{statements.writer.quote(cursor)}" for table in ("e", staged))
        conditions = [
            statements.key.equal("e", staged),
            f"({earlier} > {new} OR {new} IS NULL AND {earlier} IS NOT NULL)",
            self._is_live("e"),
            *(f"NOT ({each})" for each in self.traces.outdated("e", self.rule.sweeps)),
        ]
        wins = f"SELECT 1 FROM {statements.target} e WHERE {' AND '.join(conditions)}"
        return statements.writer.change(f"DELETE FROM {staged} WHERE EXISTS ({wins})")

    def _count_revived(self) -> int:
        if not self._flag:
            return 0
        statements = self.statements
        is_back = f"NOT ({self._is_live('t')}) AND {statements.key.is_in('t', statements.staged)}"
        return statements.writer.count(f"{statements.target} t WHERE {is_back}")
