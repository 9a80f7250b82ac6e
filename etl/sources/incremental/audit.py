"""Find the rows at or below the mark that an output lacks, without reading those that it has.

Each step runs only if the one before finds a difference: one sum over all tokens, a sum for each
range of tokens, and the tokens of the ranges that differ.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from etl.databases.cancel import in_threads
from etl.databases.model import Page, Select
from etl.sources.incremental.client_hash import Tokens
from etl.sources.incremental.ledger import (
    RANGE_BITS,
    RANGES,
    Flags,
    Ledger,
    is_among,
    joined,
    range_of,
)
from etl.sources.incremental.listing import Listing
from etl.sources.incremental.tokens import RowHasher
from etl.sources.sql.source import SqlSource

Slice = str | None
"""A condition on the key that picks one statement's share of the table."""

_USUAL_SLICES = 8
_FEWEST_ROWS = 50_000
_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Findings:
    """What an audit found in the ranges that `differ`.

    `known` are the tokens there that the ledger has. `late` are the others, by slice. If one is
    `repeated`, the ledger has it, but less often than the table does.
    """

    differ: Flags
    known: Tokens
    late: Sequence[tuple[Slice, Tokens]] = ()
    repeated: bool = False

    @classmethod
    def none(cls) -> "Findings":
        return cls(np.zeros(RANGES, bool), joined([]))


@dataclass(frozen=True)
class Audit:
    """Statements over the rows of a source, a slice to each connection."""

    source: SqlSource
    hasher: RowHasher
    slices: Sequence[Slice] = (None,)

    def sliced(self, key: str, rows: int) -> "Audit":
        """Cut evenly between the ends of `key`, an indexed integer column."""
        count = max(min(_USUAL_SLICES, rows // _FEWEST_ROWS), rows // _MOST_ROWS)
        if count < 2:
            return self
        relation = self.source.layout.relation.sql
        ends = [Select(relation, (f"{end}({key})",)) for end in ("MIN", "MAX")]
        low, high = self.source.ask(lambda scan: [int(scan.run(end)[0][0] or 0) for end in ends])
        cuts = sorted({low + (high - low) * i // count for i in range(1, count)})
        between = (f"{key} >= {a} AND {key} < {b}" for a, b in itertools.pairwise(cuts))
        slices = [f"{key} < {cuts[0]}", *between, f"{key} >= {cuts[-1]}"]
        return replace(self, slices=[*slices, self.source.database.sql.is_null(key)])

    def total(self, above: str, key: str | None) -> tuple[int, int | None]:
        """Return the sum of the tokens that are not `above` the mark, and the others' least `key`.

        Without a `key`, or for a NULL, that is 0. It is None if no row is above the mark.
        """
        columns = (
            f"SUM(CASE WHEN {above} THEN 0 ELSE {self.hasher.sql} END)",
            f"MIN(CASE WHEN {above} THEN COALESCE({key or 0}, 0) END)",
        )
        rows = self._ask(
            lambda rows: self.source.database.sql.render(replace(rows, columns=columns))
        )
        least = min((int(first) for _, first in rows if first is not None), default=None)
        return sum(int(total or 0) for total, _ in rows) % 2**64, least

    def checksums(self) -> Tokens:
        """Have the database add up the tokens of each range."""
        sql = self.source.database.sql

        def statement(rows: Select) -> str:
            tokens = sql.render(replace(rows, columns=(f"{self.hasher.sql} t",)))
            source = f"({tokens}{sql.subquery_fence}) tokens"
            return f"SELECT {_range_sql('t')}, SUM(t) FROM {source} GROUP BY 1"

        sums = [0] * RANGES
        for number, total in self._ask(statement):
            sums[number] = (sums[number] + int(total)) % 2**64
        return np.array(sums, np.uint64)

    def tokens(self, ranges: Flags, listing: Listing | None = None) -> list[Tokens]:
        """Fetch each slice's tokens in some ranges. A `listing` gets the keys of those rows."""
        source = self.source
        if not ranges.all():
            numbers = ", ".join(map(str, np.flatnonzero(ranges)))
            source = source.narrowed(f"{_range_sql(str(self.hasher.sql))} IN ({numbers})")
        keys = source.layout.select(
            list(dict.fromkeys(listing.lineage.source_key)) if listing else []
        )
        source = replace(source, looked_up=self.hasher.added_to(keys))

        def fetch(condition: Slice) -> Tokens:
            batches = source.read(Page("", 0, condition=condition))
            return joined(map(self.hasher.take, listing.noting(batches) if listing else batches))

        return in_threads(fetch, self.slices, source.max_tasks)

    def compare(self, ledger: Ledger, differ: Flags, fetched: list[Tokens] | None) -> Findings:
        """Look up in the ledger each row of the ranges that differ, which may be `fetched`."""
        if not differ.any():
            return Findings.none()
        slices = fetched or self.tokens(differ)
        tokens = joined(each[differ[range_of(each)]] for each in slices)
        tokens.sort()
        imported = ledger.holds(tokens)
        late = np.unique(tokens[~imported])
        by_slice = [
            (condition, np.unique(each[is_among(each, late)]))
            for condition, each in zip(self.slices, slices, strict=True)
        ]
        # If the table has a token more often than the ledger, all its rows are read again.
        repeated = late[is_among(late, known := tokens[imported])]
        if len(repeated):
            known = known[~is_among(known, repeated)]
        found = [pair for pair in by_slice if len(pair[1])]
        return Findings(differ, known, found, bool(len(repeated)))

    def _ask(self, write: Callable[[Select], str]) -> list[Sequence[Any]]:
        source = self.source

        def run(condition: Slice) -> Sequence[Sequence[Any]]:
            sql = write(Page("", 0, condition=condition).of(source.layout.rows))
            with source.connect() as connection, source.database.interruptible(connection):
                return connection.exec_driver_sql(sql).fetchall()

        return [row for rows in in_threads(run, self.slices, source.max_tasks) for row in rows]


def _range_sql(token: str) -> str:
    return f"(({token} >> {64 - RANGE_BITS}) & {RANGES - 1})"
