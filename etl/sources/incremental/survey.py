"""Before a run reads anything: which rows are late, and how far the new ones go."""

from dataclasses import dataclass, replace

import numpy as np

from etl.errors import EtlError
from etl.incremental import Destination
from etl.sources.incremental import ledger
from etl.sources.incremental.audit import Audit, Findings
from etl.sources.incremental.cursor import Mark
from etl.sources.incremental.ledger import EVERY_RANGE, Ledger
from etl.sources.incremental.listing import Listing
from etl.sources.incremental.options import AFRESH
from etl.sources.incremental.state import State
from etl.sources.incremental.table import Table
from etl.sources.incremental.tokens import RowHasher
from etl.sources.sql.source import SqlSource


@dataclass(frozen=True)
class Survey:
    """What a run starts from, and what it has to read. `mark` is the highest cursor for that."""

    state: State
    hasher: RowHasher
    rows: SqlSource
    fresh: SqlSource
    """Those of the rows that are above the state's mark."""
    is_first: bool
    findings: Findings
    has_fresh: bool
    mark: Mark | None
    listing: Listing | None = None
    """The keys of all rows, if they were asked for and some may be gone."""
    listed_sum: int = 0
    """The sum of those rows' tokens."""

    @property
    def has_lost_rows(self) -> bool:
        """Whether a row that the last run saw has since been changed or deleted."""
        differ, expected = self.findings.differ, ledger.from_text(self.state.checksums)
        return bool((ledger.checksums(self.findings.known) != expected)[differ].any())


def first(
    table: Table, source: SqlSource, state: State, hasher: RowHasher, destination: Destination
) -> Survey:
    """Survey a run that starts a new ledger. One that deletes takes its mark only at the end."""
    cursor, findings, fresh = table.cursor, Findings.none(), source
    if state.start and not destination.lineage:
        # The rows that have no cursor yet are among those that last_value leaves behind.
        skipped = Audit(source.narrowed(cursor.is_null), hasher).tokens(EVERY_RANGE)
        findings = replace(findings, known=ledger.joined(skipped))
        fresh = source.narrowed(cursor.above(None))
    mark = None if destination.deletes else fresh.ask(cursor.highest)
    return Survey(state, hasher, source, fresh, True, findings, True, mark)


def later(
    table: Table,
    source: SqlSource,
    state: State,
    imported: Ledger,
    bounded: bool,
    listing: Listing | None,
) -> Survey:
    """Survey a later run.

    It is `bounded` if a floor or a lookback limits which late rows the next run can see.
    """
    cursor, key, destination = table.cursor, table.indexed_key, imported.destination
    hasher = table.hasher_of(state, destination.url)
    above, expected = cursor.above(state.mark), ledger.from_text(state.checksums)
    audit = Audit(source, hasher)
    audit = audit.sliced(key, state.rows) if key else audit
    below = replace(audit, source=source.narrowed(cursor.up_to(state.mark)))
    fresh, has_fresh, is_unchanged = source.narrowed(above), True, False
    if hasher.sql:
        total, least = audit.total(above, key)
        is_unchanged = total == int(expected.sum()) and not (listing and state.unsettled)
        if not bounded:  # The next run finds a row that arrives after this sum.
            has_fresh = least is not None
            if key and has_fresh:  # Without an index on the cursor, this saves further scans.
                fresh = fresh.narrowed(f"({key} >= {least} OR {cursor.sql.is_null(key)})")
    fetched = None
    if is_unchanged:
        sums = expected
    elif hasher.sql and not listing:
        sums = below.checksums()
    else:
        fetched = below.tokens(EVERY_RANGE, listing)
        sums = np.sum(list(map(ledger.checksums, fetched)), axis=0)
    # An unrevised token of the client's may be zero, which shows in no sum. No listing has those.
    differ = sums != expected if hasher.sql or listing else EVERY_RANGE
    findings = below.compare(imported, differ, fetched)
    if findings.late and not destination.lineage and (state.whole or findings.repeated):
        raise _ambiguous(table, state, findings, destination.url)

    found = Survey(state, hasher, source, fresh, False, findings, False, state.mark)
    if listing and (found.has_lost_rows or state.unsettled):
        # These come second, so that a row whose cursor moves on meanwhile is in one of the two.
        newer = replace(audit, source=source.narrowed(above)).tokens(EVERY_RANGE, listing)
        found = replace(found, listing=listing, listed_sum=int(ledger.joined([sums, *newer]).sum()))
    highest = fresh.ask(cursor.highest) if has_fresh else None
    return replace(found, has_fresh=bool(highest), mark=highest or state.mark)


def _ambiguous(table: Table, state: State, findings: Findings, url: str) -> EtlError:
    label, cursor = table.source.request.label, table.cursor.column.name
    count = sum(len(tokens) for _, tokens in findings.late)
    place = f"NULL or at most {state.mark.text}" if state.mark else "NULL"
    way_out = f"Name unique columns with key= in read_sql, and {AFRESH}"
    if not state.whole:
        reason = f"Its key ({', '.join(table.key)}) does not tell them from rows that were imported"
    elif table.key:
        reason = "A merge or a read without a key wrote there, so they may be changed rows"
        way_out = f'Take them with mode="merge", or {AFRESH}'
    else:
        reason = "It has no unique key, so they cannot be told from changed rows"
    although = f', although their "{cursor}" is {place}' if cursor else ""
    return EtlError(
        f"{label} has {count:,} row(s) that are not in {url}{although}. {reason}, and an append "
        f"could lose or repeat them. Nothing was written. {way_out}."
        + " Or pass over them with last_value=."
        * bool(cursor)
    )
