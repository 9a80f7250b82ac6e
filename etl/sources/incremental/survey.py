"""Before a run reads anything: which rows are late, and how far the new ones go."""

from dataclasses import dataclass, replace

from etl.errors import EtlError
from etl.sources.incremental import ledger
from etl.sources.incremental.audit import Audit, Findings
from etl.sources.incremental.cursor import Mark
from etl.sources.incremental.ledger import EVERY_RANGE, Ledger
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

    @property
    def has_lost_rows(self) -> bool:
        """Whether a row that the last run saw has since been changed or deleted."""
        differ, expected = self.findings.differ, ledger.from_text(self.state.checksums)
        return bool((ledger.checksums(self.findings.known) != expected)[differ].any())


def first(table: Table, source: SqlSource, state: State, hasher: RowHasher, merges: bool) -> Survey:
    """Survey a run that starts a new ledger."""
    cursor, findings, fresh = table.cursor, Findings.none(), source
    if state.start and not merges:
        # The rows that have no cursor yet are among those that last_value leaves behind.
        skipped = Audit(source.narrowed(cursor.is_null), hasher).tokens(EVERY_RANGE)
        findings = replace(findings, known=ledger.joined(skipped))
        fresh = source.narrowed(cursor.above(None))
    return Survey(state, hasher, source, fresh, True, findings, True, fresh.ask(cursor.highest))


def later(table: Table, source: SqlSource, state: State, imported: Ledger, bounded: bool) -> Survey:
    """Survey a later run.

    It is `bounded` if a floor or a lookback limits which late rows the next run can see.
    """
    cursor, key, destination = table.cursor, table.indexed_key, imported.destination
    hasher = table.hasher_of(state, destination.url)
    above, expected = cursor.above(state.mark), ledger.from_text(state.checksums)
    audit = Audit(source, hasher)
    audit = audit.sliced(key, state.rows) if key else audit
    below = replace(audit, source=source.narrowed(cursor.up_to(state.mark)))
    fresh, has_fresh, differ = source.narrowed(above), True, EVERY_RANGE
    if hasher.sql:
        total, least = audit.total(above, key)
        differ = ~differ if total == int(expected.sum()) else below.checksums() != expected
        if not bounded:  # The next run finds a row that arrives after this sum.
            has_fresh = least is not None
            if key and has_fresh:  # Without an index on the cursor, this saves further scans.
                fresh = fresh.narrowed(f"({key} >= {least} OR {cursor.sql.is_null(key)})")
    findings = below.compare(imported, differ)
    if findings.late and not destination.lineage and (state.whole or findings.repeated):
        raise _ambiguous(table, state, findings, destination.url)

    highest = fresh.ask(cursor.highest) if has_fresh else None
    mark = highest or state.mark
    return Survey(state, hasher, source, fresh, False, findings, bool(highest), mark)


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
    return EtlError(
        f'{label} has {count:,} row(s) that are not in {url}, although their "{cursor}" is {place}'
        f". {reason}, and an append could lose or repeat them. Nothing was written. {way_out}. Or "
        "pass over them with last_value=."
    )
