"""Decide where a run starts: at the output's state, or at the beginning of the table."""

from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from etl.errors import EtlError
from etl.incremental import Changes, Destination
from etl.source import to_record
from etl.sources.incremental import ledger, merging, sample, state, survey
from etl.sources.incremental.increment import SqlIncrement
from etl.sources.incremental.ledger import Ledger
from etl.sources.incremental.options import AFRESH, Lookback, Options
from etl.sources.incremental.pooling import pool
from etl.sources.incremental.state import Identity, State
from etl.sources.incremental.survey import Survey
from etl.sources.incremental.table import Table
from etl.sources.incremental.tokens import RowHasher
from etl.sources.sql.source import SqlSource


@dataclass(frozen=True)
class Start:
    """One run of a table into an output. `source` is the table within the job's session."""

    table: Table
    source: SqlSource
    identity: Identity
    options: Options
    destination: Destination

    def increment(self, label: str) -> SqlIncrement:
        """Find the rows that the run has to read."""
        lineage, lookback = self.destination.lineage, self.options.lookback
        states = self._states
        changes = merging.changes(self.table, self.source, lineage) if lineage else None
        if not states:
            return self._from_beginning(label, None, changes)
        saved = states[0]
        if changes and (changes.lineage.afresh or not all(map(self._sees_all_changes, states))):
            return self._from_beginning(label, saved, replace(changes, updated=True))
        pooling = len(states) > 1 or (saved.pooled and saved.selection != self.identity.selection)
        if pooling:
            saved = pool(self.table, self.source, self.identity, states, self.destination)
            lookback = None  # it would be measured from another filter's mark
        if self._was_refilled(saved):
            if changes:
                return self._from_beginning(label, saved, replace(changes, updated=True))
            if self.identity.restarts(saved):
                return self._from_beginning(label, None, None)
            raise self._refilled()

        hasher = self.table.hasher_of(saved, self.destination.url)
        rows, imported = self._window(saved, lookback), Ledger(self.destination, saved.ledger)
        bounded = self.identity.floor is not None or lookback is not None
        found, fresh = survey.later(self.table, rows, saved, hasher, imported, bounded)
        if changes:
            # The sums know nothing of the rows beyond a lookback, or of pooled ones.
            updated = found.has_lost_rows or lookback is not None or pooling
            changes = replace(changes, updated=updated)
            if updated and changes.old_versions == "untraced":
                return self._from_beginning(label, saved, changes)
            # A row above the mark beats its old version anyway, unless another filter took that.
            if found.findings.late or saved.pooled or not changes.lineage.alone:
                changes = merging.with_uniqueness(changes, rows)
            changes = replace(changes, complete=False)
        return self._made(label, rows, fresh, hasher, found, changes)

    @cached_property
    def _states(self) -> list[State]:
        return state.load(self.destination, self.identity)

    def _hasher(self, whole: bool) -> RowHasher:
        """Hash where the earlier runs did, or the saved sample would match no row."""
        return self.table.hasher(whole, self._states[0].method if self._states else None)

    def _from_beginning(
        self, label: str, saved: State | None, changes: Changes | None
    ) -> SqlIncrement:
        """Read every row, for a new ledger. Of a `saved` state only the floor still holds."""
        # A merge can take a row twice, so it may as well notice every change.
        whole = bool(changes) or not self.table.key
        hasher, identity = self._hasher(whole), self.identity
        start = (saved.start, saved.firm) if saved else (identity.floor, self.destination.has_rows)
        blank = State(identity.origin, hasher.method, hasher.recipe, whole, *start)
        blank = replace(blank, checksums=ledger.no_checksums())
        rows = self._window(blank, None)
        found, fresh = survey.first(self.table, rows, blank, hasher, bool(changes))
        if changes and self.destination.has_rows:
            changes = merging.with_uniqueness(changes, rows)
        return self._made(label, rows, fresh, hasher, found, changes)

    def _made(
        self,
        label: str,
        rows: SqlSource,
        fresh: SqlSource,
        hasher: RowHasher,
        found: Survey,
        changes: Changes | None,
    ) -> SqlIncrement:
        before, identity, cursor = found.state, self.identity, self.table.cursor
        renewed = replace(
            before,
            origin=identity.origin,
            selection=identity.selection,
            last_value=identity.last_value,
            sample=sample.updated(before.sample, self._sample),
        )
        return SqlIncrement(
            earlier=rows.narrowed(cursor.up_to(before.mark)),
            fresh=fresh,
            cursor=cursor,
            hasher=hasher,
            ledger=Ledger(self.destination, before.ledger),
            label=label,
            options=to_record(self.options),
            survey=replace(found, state=renewed),
            changes=changes,
            must_save=found.is_first or identity.is_vague(before),
        )

    def _window(self, saved: State, lookback: Lookback | None) -> SqlSource:
        """Return the rows that the floors and the lookback let through."""
        cursor, floor = self.table.cursor, self.identity.floor
        floors = dict.fromkeys([floor, saved.start if saved.firm or not floor else None])
        window = [cursor.or_null(cursor.over(each)) for each in floors if each]
        window += () if lookback is None else cursor.within(lookback, saved.mark)
        return self.source.narrowed(*window)

    def _sees_all_changes(self, saved: State) -> bool:
        """Whether a state's tokens cover every column that is read."""
        return saved.whole and set(self._steady) <= saved.recipe.keys()

    @property
    def _steady(self) -> list[str]:
        return [name for name in self.table.steady if name in self.source.schema.names]

    @cached_property
    def _sample(self) -> sample.Sample:
        """The table's first rows, where a restart of its numbering could go unnoticed."""
        table, relation = self.table, self.source.layout.relation
        # Without a lookback, a merge sees the new rows as changed ones.
        noticed = self.destination.lineage and self.options.lookback is None
        counters = [name for name in table.key if _is_number(relation.column(name).type)]
        if noticed or not counters or not _is_number(table.cursor.column.type):
            return {}
        return sample.take(self.source, counters[0], self._steady, self._hasher(whole=False))

    def _was_refilled(self, saved: State) -> bool:
        if not sample.are_other_rows(saved.sample, self._sample):
            return False
        cursor = self.table.cursor
        numbered = cursor.column.name in self.table.key
        if numbered and sample.is_mostly_changed(saved.sample, self._sample):
            return True
        # Otherwise it looks like an update of every row, unless the cursor has gone back too.
        reached = saved.mark and f"{cursor.name} >= {saved.mark.sql}"
        return bool(reached and not self.source.ask(lambda scan: scan.count(reached)))

    def _refilled(self) -> EtlError:
        cursor = self.table.cursor.column.name
        return EtlError(
            f"The first rows of {self.source.request.label} have the keys of rows in "
            f"{self.destination.url}, but other values. If the table was emptied and its numbering "
            "restarted, an append would miss its new rows. Nothing was written. Pass a new "
            f'last_value= to go on from there: one below the lowest "{cursor}" adds all its rows, '
            f"and the highest that was imported passes over a mere update. Or {AFRESH}."
        )


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind))
