"""The statements that move staged rows into the table, and find the row at fault if one fails."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from etl.databases.target_table import TargetTable
from etl.databases.writer import Writer
from etl.errors import EtlError
from etl.sinks.sql.matching import Key
from etl.sinks.sql.staging import Loaded, Rows

_ALL = "1 = 1"


@dataclass(frozen=True)
class Statements:
    """They run in the publishing transaction. The `key` is what tells a user which row it is."""

    writer: Writer
    label: str
    table: TargetTable
    rows: Rows
    key: Key
    receipts: Sequence[Loaded]

    @property
    def target(self) -> str:
        return self.writer.qualify(self.table.schema, self.table.name)

    @property
    def staged(self) -> str:
        return self.rows.sql(self.writer)

    def insert(self, *, only_new: bool = False) -> int:
        """Insert the staged rows, or just those whose key the table lacks."""
        writer, names, target, staged = self.writer, self.rows.names, self.target, self.staged
        if only_new:
            match = self.key.equal("t", "n"), self.key.terms("t")[0]
            return self._run(lambda which: writer.insert_new(target, names, staged, which, *match))
        select = f"SELECT {writer.listed(names, 'n')} FROM {staged} n WHERE"
        return self._run(lambda which: writer.insert(target, names, f"{select} {which}"))

    def update(self) -> int:
        """Give rows the values of the staged ones with their keys."""
        names = [name for name in self.rows.names if name not in self.key.names]
        if not names:
            return self.writer.count(f"{self.target} t WHERE {self.key.is_in('t', self.staged)}")
        matches = self.key.equal("n", self.target)
        return self._run(
            lambda which: self.writer.update(
                self.target, names, self.staged, f"{matches} AND {which}"
            )
        )

    def delete(self, condition: str) -> int:
        try:
            return self.writer.change(f"DELETE FROM {self.target} WHERE {condition}")
        except sa.exc.DBAPIError as error:
            if not self._lacks_key(error):
                raise
            raise self._broken(error, self._referred_to(condition)) from None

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
        marker = f"n.{self.writer.quote(self.rows.marker.name)}"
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
                return self.key.show("n", f"{self.staged} n WHERE {between(culprit, culprit)}")
        return None

    def _referred_to(self, condition: str) -> str | None:
        quote = self.writer.quote
        for reference in self.table.references:
            pairs = zip(reference.columns, reference.key, strict=True)
            link = " AND ".join(f"c.{quote(own)} = {self.target}.{quote(k)}" for own, k in pairs)
            has_child = f"EXISTS (SELECT 1 FROM {reference.table} c WHERE {link})"
            if key := self.key.show(
                self.target, f"{self.target} WHERE {condition} AND {has_child}"
            ):
                return f"{key}, and {reference.table} refers to it"
        return None
