"""Merge staged rows into a table by key. It is the rule of `etl.ops.merge`, in SQL."""

from collections import Counter
from collections.abc import Callable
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
from etl.sinks.sql.matching import MATCH, Key
from etl.sinks.sql.statements import Statements
from etl.sinks.sql.traces import Traces

ROWS_UNMATCHED = "ROWS_UNMATCHED"


def keep_newest(key: Key, staged: str, marker: str, age: Callable[[str], str]) -> int:
    """Drop each staged row that has a newer version, and return how many those were.

    `age` writes, for the row of an alias, what is higher in a newer version.
    """
    writer, own, other = key.writer, age("r"), age(MATCH)
    is_newer = f"({other} > {own} OR {own} IS NULL AND {other} IS NOT NULL)"
    tests = f"{MATCH}.{marker} <> r.{marker}", is_newer
    # MySQL lets a DELETE read its own table only through a derived one.
    older = f"SELECT DISTINCT r.{marker} FROM {staged} r WHERE {key.is_in('r', staged, *tests)}"
    return writer.change(
        f"DELETE FROM {staged} WHERE {marker} IN (SELECT {marker} FROM ({older}) o)"
    )


def require_distinct(key: Key, staged: str, label: str) -> None:
    if repeated := key.repeated(staged, " AND ".join(f"{t} IS NOT NULL" for t in key.terms("r"))):
        raise EtlError(
            f"Cannot write to {label}: several of the new rows have {repeated}. Nothing was "
            "changed. Mend the input, or pass a key= that tells them apart. In Python, "
            ".distinct(key) keeps the first row of each key."
        )


def update(statements: Statements, staged_rows: int) -> Counter[str]:
    """Change the rows that are there, and leave out the others, as Sqoop's updateonly does."""
    matched = statements.writer.count(f"{statements.staged} n WHERE {statements.has_match('n')}")
    unmatched = staged_rows - matched
    replaced = statements.update() if matched else 0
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

    def take_out(self) -> Counter[str]:
        """Remove or flag the rows that are out of date, and that no staged row replaces."""
        return self._checking_gone(self._take_out)

    def put_in(self, staged_rows: int) -> Counter[str]:
        statements = self.statements
        if staged_rows and (is_late := self._is_late()):
            deleting = f"DELETE FROM {statements.staged} WHERE {is_late}"
            staged_rows -= statements.writer.change(deleting)
        revived = self._count_revived()
        inserted = statements.upsert() + revived if staged_rows else 0
        return Counter({ROWS_INSERTED: inserted, ROWS_REPLACED: staged_rows - inserted})

    def preview(self, staged_rows: int) -> Counter[str]:
        """Count what the two steps would change, and raise if the first would."""
        statements, count = self.statements, self.statements.writer.count
        counts = self._checking_gone(self._count_gone)
        is_held = statements.has_match("n", lambda row: [self._is_live(MATCH)])
        held = count(f"{statements.staged} n WHERE {is_held}") if staged_rows else 0
        is_late = self._is_late()
        late = count(f"{statements.staged} WHERE {is_late}") if held and is_late else 0
        counts.update({ROWS_INSERTED: staged_rows - held, ROWS_REPLACED: held - late})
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
        is_unique = key.is_unique_in(statements.table)
        is_staged = key.is_in("r", statements.staged)
        if not is_unique and (repeated := key.repeated(statements.target, is_staged)):
            raise UsageError(
                f"Cannot merge into {self.rule.url}: several of its rows have {repeated}, so "
                "nothing says which one is to be replaced. Pass a key= that tells the rows apart."
            )
        if self.rule.renews_all and key.show("r", f"{statements.target} r WHERE NOT {is_staged}"):
            raise untraced(self.rule.url, self.rule.merge.key)

    def _checking_gone(self, count_gone: Callable[[list[str]], int]) -> Counter[str]:
        """Have a function deal with the rows that meet any of some conditions, and count them."""
        statements, target = self.statements, self.statements.target
        self._check_earlier_rows()
        deletes, live = self.rule.merge.deletes, f"{target} WHERE {self._is_live(target)}"
        before = statements.writer.count(live) if deletes != "keep" else 0
        is_staged = statements.key.is_in(target, statements.staged)
        # Joined by OR, the conditions would make a server look up each row by itself.
        outdated = self.traces.outdated(statements.writer, target, self.rule.sweeps)
        gone = count_gone(
            [
                " AND ".join([each, f"NOT {is_staged}", *(f"NOT ({e})" for e in outdated[:n])])
                for n, each in enumerate(outdated)
            ]
        )
        check_deletes(self.rule, self.max_deletes, gone, before, self.rejected)
        name = ROWS_FLAGGED if deletes == "flag" else ROWS_REMOVED
        return Counter({ROWS_REMOVED: 0} | {name: gone})

    def _count_gone(self, conditions: list[str]) -> int:
        writer, target = self.statements.writer, self.statements.target
        is_live = self._is_live(target)
        return sum(writer.count(f"{target} WHERE {is_live} AND {each}") for each in conditions)

    def _take_out(self, conditions: list[str]) -> int:
        statements, writer, target = self.statements, self.statements.writer, self.statements.target
        is_live, gone = self._is_live(target), 0
        for is_gone in conditions:
            if self.rule.merge.deletes == "flag":
                flagging = f"UPDATE {target} SET {self._flag} = {writer.booleans[1]}"
                gone += writer.change(f"{flagging} WHERE {is_live} AND {is_gone}")
                continue
            gone += statements.delete(f"{is_live} AND {is_gone}")
            if self._flag:
                statements.delete(is_gone)
        return gone

    def _is_late(self) -> str | None:
        """Write the test for a staged row of which the table has a newer version that is good."""
        statements, staged, cursor = self.statements, self.statements.staged, self.cursor
        if not cursor or self.rule.current or self.rule.renews_all:
            return None
        outdated = self.traces.outdated(statements.writer, MATCH, self.rule.sweeps)

        def conditions(row: str) -> list[str]:
            earlier, new = (f"{table}.{statements.writer.quote(cursor)}" for table in (MATCH, row))
            is_newer = f"({earlier} > {new} OR {new} IS NULL AND {earlier} IS NOT NULL)"
            return [is_newer, self._is_live(MATCH), *(f"NOT ({each})" for each in outdated)]

        return statements.has_match(staged, conditions)

    def _count_revived(self) -> int:
        if not self._flag:
            return 0
        statements = self.statements
        is_back = f"NOT ({self._is_live('t')}) AND {statements.key.is_in('t', statements.staged)}"
        return statements.writer.count(f"{statements.target} t WHERE {is_back}")
