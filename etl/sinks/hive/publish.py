"""Turn a job that is ready into a commit, on top of the table as it is in the job's turn."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from etl.counters import BYTES_WRITTEN
from etl.errors import EtlError
from etl.hive.definition import new_table
from etl.hive.journal import COMMIT, CREATED, Definition, Journal
from etl.hive.metastore import PARTITIONS_PER_CALL, Metastore
from etl.hive.places import Place
from etl.hive.retired import has_switched_rows
from etl.hive.snapshot import Folder
from etl.hive.table import Table
from etl.incremental import files_of
from etl.result import Result
from etl.sinks.files import backfill
from etl.sinks.files.scratch import join_rejects
from etl.sinks.hive import guards, late, plan, recovery
from etl.sinks.hive.base import RUN, STATE, STATES, HiveBase, Memory, listing_of, path_in
from etl.sinks.hive.commit import Commit
from etl.sinks.hive.plan import Change, Planner
from etl.sinks.hive.ready import Ready
from etl.sinks.hive.switch_back import switch_back
from etl.sinks.hive.target import HiveTarget
from etl.sinks.hive.workspace import Workspace
from etl.sinks.state import State


@dataclass(frozen=True)
class Publication:
    metastore: Metastore
    workspace: Workspace
    ready: Ready
    now: HiveBase | None

    def run(self) -> Result:
        staged, changes = self.ready.staged, self._changes
        memory, definition = self._memory(), self._definition()
        extras, rejected = {f"{STATES}/{self._id}": self.workspace.stage(memory.encode())}, None
        if rejects := staged.job.rejects():
            name = f"{recovery.REJECTED}/{self._id}.jsonl"
            extras[name] = f"{self.workspace.folder}/rejected"
            join_rejects(self.workspace.store, self.workspace.folder, rejects, extras[name])
            rejected = str(self.workspace.home / name)
        if changes or rejects or self._has_news(memory, definition):
            table = self.now.table if self.now else self._new_table(definition)
            Commit(
                self.metastore,
                self.workspace,
                self._target.storage_options,
                table,
                self._journal(table, definition),
                changes,
                self._planner.switched("empty"),
                extras,
            ).run()
            if self._target.keep_location and changes and changes[0].switches:
                changes = [self._switched_back(changes[0])]
        new = {n: (c.place / n, f) for c in changes for n, f in c.files.items() if not f.is_copy}
        staged.summary.counters[BYTES_WRITTEN] = size = sum(f.bytes for _, f in new.values())
        files = [str(new[name][0]) for name in sorted(new)]
        return replace(staged.summary, rows=staged.rows, bytes=size, files=files, rejected=rejected)

    def _switched_back(self, change: Change) -> Change:
        name, home = self._target.name, self.workspace.home
        try:
            switch_back(self.metastore, self.workspace, name, change)
        except EtlError as error:
            raise EtlError(
                f"The rows of {name} are committed, but lie in {change.place}, and not yet in "
                f"{home}. {error} The next overwrite or merge with keep_location=True puts its own "
                "there."
            ) from None
        return replace(change, place=home)

    @property
    def _target(self) -> HiveTarget:
        return self.ready.setup.target

    @cached_property
    def _id(self) -> str:
        return recovery.commit_id(self.now.table if self.now else None, self.workspace.id)

    @cached_property
    def _is_adopting(self) -> bool:
        return guards.adopts_files(self._target, self.workspace.home)

    @cached_property
    def _planner(self) -> Planner:
        ready, now, home, target = self.ready, self.now, self.workspace.home, self._target
        planner = Planner(self._id, home, home, ready.keys, now.folders if now else {})
        elsewhere = replace(planner, location=planner.switched("data"))
        if now:
            # Below a new location, MSCK REPAIR does not find the partitions that have gone.
            if target.replaces_all and now.folders:
                return elsewhere
            return replace(planner, location=Place.of(now.table.location, target.storage_options))
        if self._is_adopting:
            whole = {"": Folder(home, ready.setup.layout, home.data_files())}
            return planner if ready.keys else replace(planner, folders=whole)
        # A renamed table may have its rows in the home, which a DROP TABLE of this one would take.
        return elsewhere if home.data_files() or has_switched_rows(home) else planner

    @cached_property
    def _changes(self) -> Sequence[Change]:
        ready, planner = self.ready, self._planner
        if not self._target.replaces_all:
            changes = planner.changes(ready.files, ready.switched, ready.setup.covered)
            return planner.without_emptied(changes) if self._target.key and ready.keys else changes
        filled = {folder for folder, _ in ready.files} if ready.keys else {""}
        return [*planner.changes(ready.files, filled, ()), *planner.leaving(filled)]

    def _memory(self) -> Memory:
        now, changes, staged = self.now, self._changes, self.ready.staged
        kept = None if self._target.replaces_all else now
        switched = {each.folder for each in changes if each.switches}
        entries = (
            e for e in (kept.files if kept else ()) if posixpath.dirname(e.path) not in switched
        )
        files = {e.path: (e.rows, e.bytes) for e in entries}
        files |= {
            path_in(c.folder, n): (f.rows, f.bytes) for c in changes for n, f in c.files.items()
        }
        bookmarks = backfill.next_bookmarks(replace(staged, base=kept), self._target)
        known = now.memory.state.files if now else {}
        used = {n: known[n] if n in known else self.workspace.read(n) for n in files_of(bookmarks)}
        has_rows = any(size if rows is None else rows for rows, size in files.values())
        merge = staged.merge or (kept.last_merge if kept and not changes else None)
        fitting = None if kept and kept.differs_from(staged.schema) else kept
        return Memory(
            State(has_rows, bookmarks, used, merge),
            {posixpath.basename(path): n for path, (n, _) in files.items() if n is not None},
            listing_of({path: size for path, (_, size) in files.items()}),
            late.folders_to_watch(self._target, self.workspace.home, fitting, changes),
        )

    def _definition(self) -> Definition:
        ready, target, changes = self.ready, self._target, self._changes
        table, layout = self.now.table if self.now else None, ready.setup.layout
        location = self._planner.location if ready.keys or not changes else changes[0].place
        has_columns = table and list(table.columns.items()) == list(ready.columns.items())
        has_layout = table and table.layout == layout
        is_there = table and Place.of(table.location, target.storage_options) == location
        return Definition(
            {COMMIT: self._id, STATE: self._id} | ({RUN: target.run} if target.run else {}),
            columns=None if has_columns else dict(ready.columns),
            location=None if is_there else location.location,
            format=None if has_layout else layout.format,
            settings=None if has_layout or not layout.text else layout.text.settings(),
        )

    def _has_news(self, memory: Memory, definition: Definition) -> bool:
        """Whether a job that changes no file has still something to tell the next one."""
        now, target = self.now, self._target
        if not now or definition.columns or definition.format or target.run or target.replaces_all:
            return True
        return (memory.state.bookmarks, memory.state.merge) != (now.bookmarks, now.last_merge)

    def _new_table(self, definition: Definition) -> Table:
        target = self._target
        external = bool(target.location) if target.external is None else target.external
        uncommitted = replace(definition, properties={CREATED: self.workspace.id})
        return new_table(target.name, self.ready.keys, uncommitted, external=external)

    def _journal(self, table: Table, definition: Definition) -> Journal:
        home, changes = self.workspace.home, self._changes
        partitions = changes if table.keys else ()
        witness = next((each.name for each in partitions if each.switches), None)
        added = [each.name for each in partitions if not each.old]
        if len(added) > PARTITIONS_PER_CALL and self._target.mode != "append":
            witness = witness or added[0]  # They come in several calls, so at first without rows.
        waiting = [f"{self._planner.switched('empty', n).below(home)}/" for n in added if witness]
        fresh = (each.place.below(home) for each in changes if each.switches or not each.old)
        replaced = plan.replaced_paths(changes, home, owns_files=table.owns_files)
        return Journal(
            self._id,
            str(table.name),
            definition,
            creates=self.now is None,
            placed={each.place.location: list(each.files) for each in changes},
            added=added,
            dropped=[each.name for each in partitions if each.leaves],
            witness=witness,
            replaced=[*replaced, *waiting, *self._states_of_dropped_tables()],
            made=[*(f"{path}/" for path in fresh if path), *waiting],
            earlier_state=table.properties.get(STATE),
        )

    def _states_of_dropped_tables(self) -> list[str]:
        """DROP TABLE leaves the state of a switched table, so the next of that name retires it."""
        home = self.workspace.home
        if self.now or self._is_adopting or has_switched_rows(home):
            return []
        return [f"{STATES}/{each.name}" for each in (home / STATES).children()]
