"""Decide where a run starts: at the output's state, or at the beginning of the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from etl.cached import cached_property
from etl.databases.reflection import is_exact_number
from etl.errors import EtlError
from etl.incremental import Changes, Destination, Lineage
from etl.source import to_record
from etl.sources.incremental import ledger, sample, state, survey
from etl.sources.incremental.audit import Audit
from etl.sources.incremental.cursor import Mark
from etl.sources.incremental.increment import SqlIncrement
from etl.sources.incremental.ledger import EVERY_RANGE, Ledger
from etl.sources.incremental.listing import Listing
from etl.sources.incremental.options import AFRESH, Lookback, Options
from etl.sources.incremental.state import Identity, State
from etl.sources.incremental.survey import Survey
from etl.sources.incremental.table import Table
from etl.sources.incremental.tokens import CLIENT, UNREVISED, RowHasher
from etl.sources.sql.source import SqlSource


@dataclass(frozen=True)
class Start:
    """One run of a table into an output. `source` is the table within the job's session."""

    table: Table
    source: SqlSource
    identity: Identity
    options: Options
    destination: Destination
    label: str

    def increment(self) -> SqlIncrement:
        """Find the rows that the run has to read."""
        lineage, lookback, states = self.destination.lineage, self._lookback, self._states
        changes, deletes = (
            _changes(self.table, lineage) if lineage else None,
            self.destination.deletes,
        )
        if not states:
            return self._from_beginning(None, changes)
        saved = states[0]
        if changes and not self._can_merge_from(states, changes.lineage):
            return self._from_beginning(None if deletes else saved, replace(changes, updated=True))
        if self.identity.restarts(saved) and self.table.change_since(saved):
            return self._from_beginning(None, changes)
        other_filter = saved.combined and saved.selection != self.identity.selection
        if combining := len(states) > 1 or other_filter:
            saved = self._combined(states)
            lookback = None  # It would be measured from another filter's mark.
        if self._was_refilled(saved):
            if changes:
                return self._from_beginning(saved, replace(changes, updated=True))
            if self.identity.restarts(saved):
                return self._from_beginning(None, None)
            raise self._refilled()

        rows, imported = self._window(saved, lookback), Ledger(self.destination, saved.ledger)
        bounded = self.identity.floor is not None or lookback is not None
        listing = _listing(self.table, changes) if changes and deletes else None
        found = survey.later(self.table, rows, saved, imported, bounded, listing)
        if changes:
            # The sums know nothing of the rows beyond a lookback, or of combined ones.
            updated = found.has_lost_rows or lookback is not None or combining
            changes = replace(changes, updated=updated or (deletes and saved.unsettled))
            if changes.updated and (not listing if deletes else changes.old_versions == "untraced"):
                return self._from_beginning(saved, changes)
            # A row above the mark beats its old version anyway, unless another filter took that.
            if found.findings.late or saved.combined or not changes.lineage.alone:
                changes = _with_uniqueness(changes, rows)
            changes = replace(changes, complete=False)
        return self._increment(found, changes)

    @cached_property
    def _states(self) -> list[State]:
        """A merge can take a row twice, so it moves on to the revised tokens at once."""
        states, merges = state.load(self.destination, self.identity), self.destination.lineage
        return [
            replace(s, method=CLIENT) if merges and s.method == UNREVISED else s for s in states
        ]

    @property
    def _lookback(self) -> Lookback | None:
        """Deletes are looked for in the whole table, so a lookback would spare it nothing."""
        return None if self.destination.deletes else self.options.lookback

    def _can_merge_from(self, states: list[State], lineage: Lineage) -> bool:
        """Whether the states show every row that a merge has to read."""
        if lineage.afresh or not all(map(self._sees_all_changes, states)):
            return False
        if not self.destination.deletes:
            return True
        # Another filter or other steps may leave out a row that has not changed.
        made_by = [(each.selection, each.steps_digest, each.start) for each in states]
        return made_by == [(self.identity.selection, lineage.steps_digest, None)]

    def _hasher(self, whole: bool) -> RowHasher:
        """Keep the method of the earlier runs, or their sample would match no row."""
        return self.table.hasher(whole, self._states[0].method if self._states else None)

    def _combined(self, states: list[State]) -> State:
        """Join the states that other filters left. A row counts as imported if any has it."""
        table, source, output = self.table, self.table.source, self.destination
        # Whole-row tokens of other columns stand for other output rows, so leave those states out.
        if all(each.whole for each in states):
            column_kinds = table.hasher(True, states[0].method).column_kinds
            states = [each for each in states if each.column_kinds == column_kinds] or states
        first = max(states, key=lambda each: each.last_value == self.identity.last_value)
        hashing = first.method, first.column_kinds
        if any((each.method, each.column_kinds) != hashing for each in states):
            raise EtlError(
                f"Cannot tell which rows of {source.request.label} are in {output.url}: several "
                "reads with other columns or keys wrote it, and this one matches none of them. "
                f"Give each read its earlier where= and columns=, or {AFRESH}."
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
            if not imported.holds(np.unique(ledger.joined(above))).any():
                break
        else:
            mark = source.ask(cursor.highest)
        return replace(
            first, mark=mark, checksums=ledger.no_checksums(), ledger=files, combined=True
        )

    def _from_beginning(self, saved: State | None, changes: Changes | None) -> SqlIncrement:
        """Read every row, for a new ledger. Of a `saved` state only the floor still holds."""
        # A merge can take a row twice, so it may as well notice every change.
        whole = bool(changes) or not self.table.key
        hasher, identity = self._hasher(whole), self.identity
        floor = saved.start if saved else identity.floor
        binds = saved.start_binds if saved else self.destination.has_rows
        blank = State(identity.origin, hasher.method, hasher.column_kinds, whole, floor, binds)
        blank = replace(blank, checksums=ledger.no_checksums())
        rows = self._window(blank, None)
        found = survey.first(self.table, rows, blank, hasher, self.destination)
        if changes and self.destination.has_rows:
            changes = _with_uniqueness(changes, rows)
        return self._increment(found, changes)

    def _increment(self, found: Survey, changes: Changes | None) -> SqlIncrement:
        before, identity, cursor = found.state, self.identity, self.table.cursor
        renewed = replace(
            before,
            origin=identity.origin,
            selection=identity.selection,
            last_value=identity.last_value,
            sample=sample.updated(before.sample, self._sample),
            steps_digest=changes.lineage.steps_digest if changes else None,
        )
        return SqlIncrement(
            earlier=found.rows.narrowed(cursor.up_to(before.mark)),
            fresh=found.fresh,
            cursor=cursor,
            hasher=found.hasher,
            ledger=Ledger(self.destination, before.ledger),
            label=self.label,
            options=to_record(self.options),
            survey=replace(found, state=renewed),
            changes=changes,
            must_save=bool(found.is_first or found.listing) or identity.lacks_database_name(before),
            sweeps=found.is_first and self.destination.deletes,
        )

    def _window(self, saved: State, lookback: Lookback | None) -> SqlSource:
        """Return the rows that the floors and the lookback let through."""
        cursor, floor = self.table.cursor, self.identity.floor
        floors = dict.fromkeys([floor, saved.start if saved.start_binds or not floor else None])
        window = [cursor.or_null(cursor.over(each)) for each in floors if each]
        window += () if lookback is None else cursor.within(lookback, saved.mark)
        return self.source.narrowed(*window)

    def _sees_all_changes(self, saved: State) -> bool:
        """Whether a state's tokens cover every column that is read, as the table now has it."""
        covers = saved.whole and set(self._hashed_columns) <= saved.column_kinds.keys()
        return covers and not self.table.change_since(saved)

    @property
    def _hashed_columns(self) -> list[str]:
        return [name for name in self.table.repeatable_columns if name in self.source.schema.names]

    @cached_property
    def _sample(self) -> sample.Sample:
        """The table's first rows, where a restart of its numbering could go unnoticed."""
        table, relation = self.table, self.source.layout.relation
        # Without a lookback, a merge sees the new rows as changed ones.
        merge_sees_it = self.destination.lineage and self._lookback is None
        counters = [name for name in table.key if is_exact_number(relation.column(name).type)]
        if merge_sees_it or not counters or not is_exact_number(table.cursor.column.type):
            return {}
        hasher = self._hasher(whole=False)
        return sample.take(self.source, counters[0], self._hashed_columns, hasher)

    def _was_refilled(self, saved: State) -> bool:
        if not sample.all_rows_changed(saved.sample, self._sample):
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


def _changes(table: Table, lineage: Lineage) -> Changes:
    """Decide how a merge rids the output of old versions, and which row of a key wins."""
    key, cursor = lineage.source_key, table.cursor.column.name
    current = table.is_key(key)
    if not lineage.drops:
        # An update keeps a computed key if it is made of columns that identify the row.
        key_is_stable = lineage.inputs <= {*table.key, *key}
        replaced = current or key_is_stable
        current |= key_is_stable and table.is_key([*key, *lineage.inputs])
        found = Changes(lineage, cursor, current, "replaced" if replaced else "untraced")
    elif lineage.traceable and (current or _is_unique(table.source, key)):
        found = Changes(lineage, cursor, True, "traced")
    else:
        found = Changes(lineage, cursor, current and not lineage.rekeys, "untraced")
    copies = [name for name, origin in lineage.copies.items() if origin == cursor]
    return replace(found, cursor=copies[-1] if copies else cursor)


def _listing(table: Table, changes: Changes) -> Listing | None:
    """Return a listing if the table's keys tell which of the output's rows are gone."""
    lineage = changes.lineage
    is_traced = lineage.traceable and changes.old_versions != "untraced"
    return Listing(lineage) if is_traced and table.is_key(lineage.source_key) else None


def _with_uniqueness(changes: Changes, source: SqlSource) -> Changes:
    """Ask the database whether the key is unique, if no index says so."""
    current = changes.current or _is_unique(source, changes.lineage.source_key)
    return replace(changes, current=current)


def _is_unique(source: SqlSource, names: Sequence[str]) -> bool:
    """Ask whether no two rows have the same values in some columns."""
    return bool(names) and not source.ask(lambda scan: scan.repeats(names))
