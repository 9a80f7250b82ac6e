"""The statements that move staged rows into the table, and find the row at fault if one fails."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import sqlalchemy as sa

from etl.databases.target_table import Reference, TargetTable
from etl.databases.writer import Writer
from etl.errors import EtlError
from etl.sinks.sql.matching import MATCH, Key
from etl.sinks.sql.staging import Loaded, Rows

_ALL = "1 = 1"


@dataclass(frozen=True)
class Statements:
    """They run in the publishing transaction. The `key` is what tells a user which row it is.

    A row to which an `awaited` foreign key refers is deleted only by `delete_postponed`.
    """

    writer: Writer
    label: str
    table: TargetTable
    rows: Rows
    key: Key
    receipts: Sequence[Loaded]
    awaited: Sequence[Reference] = ()
    _postponed: list[str] = field(default_factory=list)

    @property
    def target(self) -> str:
        return self.writer.qualify(self.table.schema, self.table.name)

    @property
    def staged(self) -> str:
        return self.rows.sql(self.writer)

    @property
    def _can_look_up(self) -> bool:
        return not self.writer.scans_without_index or self.key.is_unique_in(self.table)

    def has_match(
        self, row: str, conditions: Callable[[str], Sequence[str]] = lambda row: ()
    ) -> str:
        """Write the test for a staged row whose key a row of the table, called `MATCH`, has.

        `conditions` writes further ones for the two, given what the staged row is called.
        """
        if self._can_look_up:
            return self.key.is_in(row, self.target, *conditions(row))
        # The staging has an index, so each row of the table is looked up there instead.
        marker = self.writer.quote(self.rows.marker.name)
        tests = " AND ".join([self.key.equal(MATCH, "s"), *conditions("s")])
        pairs = (
            f"SELECT DISTINCT s.{marker} FROM {self.target} {MATCH} JOIN {self.staged} s ON {tests}"
        )
        return f"{row}.{marker} IN (SELECT {marker} FROM ({pairs}) matched)"

    def insert(self, *, only_new: bool = False) -> int:
        """Insert the staged rows, or just those whose key the table lacks."""
        writer, names, target, staged = self.writer, self.rows.names, self.target, self.staged
        if only_new and self._can_look_up:
            match = self.key.equal("t", "etl_new"), self.key.terms("t")[0]
            return self._run(lambda which: writer.insert_new(target, names, staged, which, *match))
        select = f"SELECT {writer.listed(names, 'etl_new')} FROM {staged} etl_new WHERE"
        select += f" NOT ({self.has_match('etl_new')}) AND" if only_new else ""
        return self._run(lambda which: writer.insert(target, names, f"{select} {which}"))

    def update(self) -> int:
        """Give rows the values of the staged ones with their keys."""
        others = [each for each in self.rows.columns if each.name not in self.key.names]
        names = [each.name for each in others if not each.insert_only]
        for name in (each.name for each in others if each.insert_only):
            self._require_same(name)
        if not names:
            return self.writer.count(f"{self.target} t WHERE {self.key.is_in('t', self.staged)}")
        matches = self.key.equal("etl_new", self.target)
        return self._run(
            lambda which: self.writer.update(
                self.target, names, self.staged, f"{matches} AND {which}"
            )
        )

    def _require_same(self, name: str) -> None:
        column, matches = self.writer.quote(name), self.key.equal("t", "s")
        pairs = f"{self.target} t JOIN {self.staged} s ON {matches}"
        if key := self.key.show("s", f"{pairs} WHERE s.{column} <> t.{column}"):
            raise EtlError(
                f'Cannot write to {self.label}: its identity column "{name}" cannot be changed, '
                f"and the new row with {key} has another value there. Drop it from the rows."
            )

    def upsert(self) -> int:
        """Update and insert, and return the number of new rows."""
        # A changed row may refer to a new one. Otherwise it may give up a value that one needs.
        if any(each.is_own for each in self.table.references):
            inserted = self.insert(only_new=True)
            self.update()
            return inserted
        self.update()
        return self.insert(only_new=True)

    def delete(self, condition: str) -> int:
        """Delete some rows, now or later, and count them."""
        free = [f"NOT {self._has_child(each)}" for each in self.awaited]
        deleted = self._delete(" AND ".join([condition, *free]))
        if free and (left := self.writer.count(f"{self.target} WHERE {condition}")):
            self._postponed.append(condition)
            return deleted + left
        return deleted

    def delete_postponed(self, settled: Sequence[Reference]) -> None:
        """The tables of the `settled` keys have their final rows, which no cascade may change."""
        for condition in self._postponed:
            if key := self._referred_to(condition, settled):
                raise EtlError(
                    f"Cannot write to {self.label}: a row that is to go has {key}. Leave out the "
                    "rows that refer to it too, or keep it."
                )
            self._delete(condition)

    def _delete(self, condition: str) -> int:
        try:
            return self.writer.change(f"DELETE FROM {self.target} WHERE {condition}")
        except sa.exc.DBAPIError as error:
            if not self._lacks_key(error):
                raise
            key = None
            with suppress(sa.exc.DBAPIError):  # The error may have ended the transaction.
                key = self._referred_to(condition, self.table.references)
            raise self._broken(error, key) from None

    def _run(self, statement: Callable[[str], int]) -> int:
        """Run a statement for the staged rows that meet a condition, which at first all do."""
        try:
            return statement(_ALL)
        except sa.exc.DBAPIError as error:
            if not self._lacks_key(error):
                raise
            raise self._broken(error, self._first_refused(statement)) from None

    def _lacks_key(self, error: sa.exc.DBAPIError) -> bool:
        return not self.writer.names_culprits and self.writer.is_violation(error)

    def _broken(self, error: sa.exc.DBAPIError, key: str | None) -> EtlError:
        database = self.writer.database
        said = database.address.scrub(database.transport.explain(error.orig or error)).rstrip(".")
        where = f" The row at fault has {key}." if key else ""
        return EtlError(f"Cannot write to {self.label}: {said}.{where}")

    def _first_refused(self, statement: Callable[[str], int]) -> str | None:
        """Halve the rows until one is left. The halves that pass stay until the rollback."""
        marker = f"etl_new.{self.writer.quote(self.rows.marker.name)}"
        receipts = sorted((each for each in self.receipts if each.rows), key=lambda r: r.attempt)
        starts = [0, *itertools.accumulate(each.rows for each in receipts)]

        def between(first: int, last: int) -> str:
            places = ((row, bisect.bisect_right(starts, row) - 1) for row in (first, last))
            low, high = (receipts[at].first_marker + row - starts[at] for row, at in places)
            return f"{marker} BETWEEN {low} AND {high}"

        first, last, culprit = 0, starts[-1] - 1, None
        with suppress(sa.exc.DBAPIError):  # The server's own message has to do.
            while first <= last and culprit is None:
                middle = (first + last) // 2
                try:
                    statement(between(first, middle))
                    first = middle + 1
                except sa.exc.DBAPIError as error:
                    if not self.writer.is_violation(error):
                        raise
                    culprit, last = first if first == middle else None, middle
            if culprit is not None:
                return self.key.show(
                    "etl_new", f"{self.staged} etl_new WHERE {between(culprit, culprit)}"
                )
        return None

    def _referred_to(self, condition: str, references: Sequence[Reference]) -> str | None:
        for each in references:
            rows = f"{self.target} WHERE {condition} AND {self._has_child(each)}"
            if key := self.key.show(self.target, rows):
                return f"{key}, and {each.table} refers to it"
        return None

    def _has_child(self, reference: Reference) -> str:
        children, link = reference.table, self.writer.link(reference, "etl_child", self.target)
        if reference.is_own:  # MySQL lets a DELETE read its own table only through a derived one.
            children = f"(SELECT DISTINCT {self.writer.listed(reference.columns)} FROM {children})"
        return f"EXISTS (SELECT 1 FROM {children} etl_child WHERE {link})"
