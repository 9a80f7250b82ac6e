"""Go on from the states that other filters on the same table left."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from etl.errors import EtlError
from etl.incremental import Destination
from etl.sources.incremental import ledger
from etl.sources.incremental.audit import Audit
from etl.sources.incremental.cursor import Mark
from etl.sources.incremental.ledger import EVERY_RANGE, Ledger
from etl.sources.incremental.options import AFRESH
from etl.sources.incremental.state import Identity, State
from etl.sources.incremental.table import Table


def combine(
    table: Table, identity: Identity, states: Sequence[State], output: Destination
) -> State:
    """Make a state in which a row counts as imported if any of `states` has it."""
    source = table.source
    # Whole-row tokens of other columns stand for other output rows, so those states are left out.
    if all(each.whole for each in states):
        column_kinds = table.hasher(True, states[0].method).column_kinds
        states = [each for each in states if each.column_kinds == column_kinds] or states
    first = max(states, key=lambda each: each.last_value == identity.last_value)
    if any(
        (each.method, each.column_kinds) != (first.method, first.column_kinds) for each in states
    ):
        raise EtlError(
            f"Cannot tell which rows of {source.request.label} are in {output.url}: several "
            "reads with other columns or keys wrote it, and this one matches none of them. Give "
            f"each read its earlier where= and columns=, or {AFRESH}."
        )
    files = {name: total for each in states for name, total in each.ledger.items()}
    imported, cursor = Ledger(output, files), table.cursor
    hasher = table.hasher_of(first, output.url)

    def order(mark: Mark | None) -> tuple[str, object]:
        value = mark and cursor.value(mark.text)
        return ("", 0) if mark is None else (type(value).__name__, value)

    # Rows above the mark are read unchecked, so take the lowest with no imported row above it.
    for mark in sorted({each.mark for each in states}, key=order):
        above = Audit(source.narrowed(cursor.above(mark)), hasher).tokens(EVERY_RANGE)
        if not imported.count(np.unique(ledger.joined(above))).any():
            break
    else:
        mark = source.ask(cursor.highest)
    return replace(first, mark=mark, checksums=ledger.no_checksums(), ledger=files, combined=True)
