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
    is_first: bool
    findings: Findings
    has_fresh: bool
    mark: Mark | None

    @property
    def has_lost_rows(self) -> bool:
        """Whether a row that the last run saw has since been changed or deleted."""
        differ, expected = self.findings.differ, ledger.from_text(self.state.checksums)
        return bool((ledger.checksums(self.findings.known) != expected)[differ].any())


def first(
    table: Table, source: SqlSource, state: State, hasher: RowHasher, merging: bool
) -> tuple[Survey, SqlSource]:
    """Survey a run that starts a new ledger, and return the source of its rows too."""
    cursor, findings = table.cursor, Findings.none()
    if state.start and not merging:
        # The rows that have no cursor yet are among those that last_value leaves behind.
        unplaced = Audit(source.narrowed(cursor.is_null), hasher).tokens(EVERY_RANGE)
        findings = replace(findings, known=ledger.joined(unplaced))
        source = source.narrowed(cursor.above(None))
    return Survey(state, True, findings, True, source.ask(cursor.highest)), source


def later(
    table: Table,
    source: SqlSource,
    state: State,
    hasher: RowHasher,
    imported: Ledger,
    bounded: bool,
) -> tuple[Survey, SqlSource]:
    """Survey a later run, and return the source of its rows above the mark too.

    It is `bounded` if a floor or a lookback limits which late rows the next run can see.
    """
    cursor, lead, destination = table.cursor, table.lead, imported.destination
    above, expected = cursor.above(state.mark), ledger.from_text(state.checksums)
    audit = Audit(source, hasher)
    audit = audit.sliced(lead, state.rows) if lead else audit
    below = replace(audit, source=source.narrowed(cursor.up_to(state.mark)))
    fresh, has_fresh, differ = source.narrowed(above), True, EVERY_RANGE
    if hasher.sql:
        total, least = audit.total(above, lead)
        differ = ~differ if total == int(expected.sum()) else below.checksums() != expected
        if not bounded:  # A row that this rules out came just now, and the next run finds it.
            has_fresh = least is not None
            if lead and has_fresh:  # Without an index on the cursor, this saves further scans.
                fresh = fresh.narrowed(
                    f"({lead} >= {least} OR {source.database.sql.is_null(lead)})"
                )
    findings = below.compare(imported, differ)
    if findings.late and not destination.lineage and (state.whole or findings.repeated):
        raise _ambiguous(table, state, findings, destination.url)

    highest = fresh.ask(cursor.highest) if has_fresh else None
    return Survey(state, False, findings, bool(highest), highest or state.mark), fresh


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
