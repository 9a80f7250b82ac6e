"""Before a run reads anything: which rows are late, and how far the new ones go."""

from dataclasses import dataclass, replace

import numpy as np

from etl.errors import EtlError
from etl.sql.incremental import ledger
from etl.sql.incremental.audit import Audit, Findings, narrowed, scanning
from etl.sql.incremental.cursor import Mark
from etl.sql.incremental.ledger import RANGES, Ledger
from etl.sql.incremental.state import State
from etl.sql.incremental.table import Table
from etl.sql.incremental.tokens import Tokenizer
from etl.sql.model import Select
from etl.sql.source import SqlSource

_EVERY_RANGE = np.ones(RANGES, bool)


@dataclass(frozen=True)
class Survey:
    """What a run starts from, and what it has to read.

    `mark` is the highest cursor that it may read. `current` is as in `Progress`.
    """

    state: State
    is_first: bool
    findings: Findings
    has_fresh: bool
    mark: Mark | None
    current: bool


def first(
    table: Table, source: SqlSource, state: State, tokenizer: Tokenizer, merge_key: tuple[str, ...]
) -> tuple[Survey, SqlSource]:
    """Survey a first run, and return the source of its rows too."""
    cursor, findings = table.cursor, Findings.none()
    if state.start and cursor.column.nullable and not merge_key:
        # The rows that have no cursor yet are among those that last_value leaves behind.
        unplaced = Audit(narrowed(source, cursor.is_null), tokenizer).tokens(_EVERY_RANGE)
        findings = replace(findings, known=ledger.joined(unplaced))
        source = narrowed(source, cursor.above(None))
    with scanning(source) as scan:
        mark = cursor.highest(scan)
    return Survey(state, True, findings, True, mark, _is_key(table, merge_key)), source


def later(
    table: Table,
    source: SqlSource,
    state: State,
    tokenizer: Tokenizer,
    imported: Ledger,
    bounded: bool,
) -> tuple[Survey, SqlSource]:
    """Survey a later run, and return the source of its rows above the mark too.

    It is `bounded` if a floor or a lookback limits which late rows the next run can see.
    """
    cursor, lead, merge_key = table.cursor, table.lead, imported.destination.merge_key
    above, expected = cursor.above(state.mark), ledger.from_text(state.checksums)
    audit = Audit(source, tokenizer)
    audit = audit.sliced(lead, state.rows) if lead else audit
    below = replace(audit, source=narrowed(source, cursor.up_to(state.mark)))
    fresh, has_fresh, differ = narrowed(source, above), True, _EVERY_RANGE
    if tokenizer.sql:
        total, least = audit.total(above, lead)
        differ = ~differ if total == int(expected.sum()) else below.checksums() != expected
        if not bounded:  # A row that this rules out came just now, and the next run finds it.
            has_fresh = least is not None
            # Without an index on the cursor, this saves a scan for each later statement.
            fresh = narrowed(fresh, f"{lead} >= {least}") if lead and has_fresh else fresh
    findings = below.compare(imported, differ)
    if findings.late and not merge_key and (state.whole or findings.repeated):
        raise _ambiguous(table, state, findings, imported.destination.url)

    highest = None
    if has_fresh:
        with scanning(fresh) as scan:
            highest = cursor.highest(scan)
    current = _is_key(table, merge_key) or bool(
        merge_key and findings.late and not table.key and _is_unique(source, merge_key)
    )
    return Survey(state, False, findings, bool(highest), highest or state.mark, current), fresh


def _is_key(table: Table, names: tuple[str, ...]) -> bool:
    return bool(table.key) and set(table.key) <= set(names)


def _is_unique(source: SqlSource, names: tuple[str, ...]) -> bool:
    """Ask whether no two rows have the same values in some columns."""
    if not set(names) <= {column.name for column in source.layout.relation.columns}:
        return False
    dialect = source.dialect
    with scanning(source) as scan:
        quoted = tuple(map(dialect.quote, names))
        rows = dialect.render(replace(scan.rows, columns=quoted))
        repeats = dialect.subquery(f"{rows} GROUP BY {', '.join(quoted)} HAVING COUNT(*) > 1")
        return not scan.run(Select(repeats, ("COUNT(*)",)))[0][0]


def _ambiguous(table: Table, state: State, findings: Findings, url: str) -> EtlError:
    label, cursor = table.source.request.label, table.cursor.column.name
    count = sum(len(tokens) for _, tokens in findings.late)
    place = f"NULL or at most {state.mark.text}" if state.mark else "NULL"
    if not state.whole:
        reason = f"Its key ({', '.join(table.key)}) does not tell them from rows that were imported"
    elif table.key:
        reason = "The first run used no key, so they cannot be told from changed rows"
    else:
        reason = "It has no unique key, so they cannot be told from changed rows"
    return EtlError(
        f'{label} has {count:,} row(s) that are not in {url}, although their "{cursor}" is {place}'
        f". {reason}, and an append could lose or repeat them. Nothing was written. Import afresh "
        'with mode="overwrite" and with key= in read_sql, naming the columns that are unique, or '
        "pass over them with last_value=."
    )
