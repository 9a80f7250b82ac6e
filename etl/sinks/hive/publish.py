"""Turn what a job has staged into a commit, on top of what other jobs have committed meanwhile."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

from etl.counters import BYTES_WRITTEN
from etl.errors import EtlError, OvertakenError
from etl.formats.registry import format_of_part
from etl.hive.definition import new_table
from etl.hive.journal import COMMIT, Definition, Journal
from etl.hive.layout import Layout
from etl.hive.metastore import Metastore
from etl.hive.places import Place
from etl.hive.snapshot import Folder
from etl.hive.table import Table
from etl.hive.types import Columns
from etl.incremental import files_of
from etl.result import Result
from etl.sinks.files import backfill
from etl.sinks.files.staged import Staged
from etl.sinks.hive import plan, recovery, retirement
from etl.sinks.hive.base import CREATED, RUN, STATE, STATES, HiveBase, Memory, listing_of, path_in
from etl.sinks.hive.commit import Commit
from etl.sinks.hive.plan import Change, File, Planner
from etl.sinks.hive.target import HiveTarget
from etl.sinks.hive.workspace import Workspace
from etl.sinks.state import State


@dataclass(frozen=True)
class Ready:
    """All that a job has prepared.

    Attributes
    ----------
    then
        The table as the job found it.
    columns, keys, layout
        What the table is to have.
    files
        The staged files, each with its folder: first copies of those that stay, then the new ones.
    switched, covered
        The folders that lose their files, and those that are to exist even without any.
    """

    target: HiveTarget
    staged: Staged
    then: HiveBase | None
    columns: Columns
    keys: Columns
    layout: Layout
    files: Sequence[tuple[str, File]]
    switched: frozenset[str]
    covered: frozenset[str]


@dataclass(frozen=True)
class Publication:
    """The commit of what is `ready` to the table as it is `now`, in the run's turn."""

    metastore: Metastore
    workspace: Workspace
    ready: Ready
    now: HiveBase | None

    def run(self) -> Result:
        ready, now, home = self.ready, self.now, self.workspace.home
        target, staged = ready.target, ready.staged
        self._check_still_fits()
        id = recovery.commit_id(now.table if now else None, self.workspace.id)
        planner = self._planner(id)
        switched = set(planner.folders) if target.replaces_all else ready.switched
        if target.replaces_all and ready.keys:
            switched &= {folder for folder, _ in ready.files}
        changes = planner.changes(ready.files, switched, ready.covered)
        if target.replaces_all:
            changes += planner.leaving({each.folder for each in changes})
        memory = self._memory(changes)
        definition = self._definition(id, planner, changes)
        extras = {f"{STATES}/{id}": memory.encode()}
        if rejects := staged.job.rejects():
            extras[rejected := f"{recovery.REJECTED}/{id}.jsonl"] = self._joined(rejects)
        if changes or rejects or self._has_news(memory, definition):
            table = now.table if now else self._new_table(definition)
            journal = self._journal(id, table, definition, planner, changes)
            options, waiting = target.storage_options, planner.switched("empty")
            arguments = self.metastore, self.workspace, options, table, journal, changes
            Commit(*arguments, waiting, extras).run()
        new = [(c.place / n, f) for c in changes for n, f in c.files.items() if not f.is_copy]
        staged.summary.counters[BYTES_WRITTEN] = size = sum(file.bytes for _, file in new)
        return replace(
            staged.summary,
            rows=staged.rows,
            bytes=size,
            files=[
                str(place) for place, _ in sorted(new, key=lambda e: posixpath.basename(e[0].path))
            ],
            rejected=str(home / rejected) if rejects else None,
        )

    def _check_still_fits(self) -> None:
        if reason := self._conflict():
            raise OvertakenError(
                f"Cannot commit to {self.ready.target.url}: while this job ran, {reason}. This job "
                "published nothing. Run it again."
            )

    def _conflict(self) -> str | None:
        ready, then, now = self.ready, self.ready.then, self.now
        target, staged = ready.target, ready.staged
        if not (then and now):
            return "the table was made or dropped" if then or now else None
        if _defined(then) != _defined(now):
            return "the table's definition changed"
        if staged.watermarks and not target.replaces_all and then.bookmarks != now.bookmarks:
            return "another incremental run committed"
        changed = {posixpath.dirname(path) for path, _ in _files(then) ^ _files(now)}
        own = {f"hive {target.name}"} & {source.describe() for source in staged.job.sources}
        if changed and (target.key or own or then.differs_from(staged.schema)):
            return "another job changed the rows that this one read"
        if not target.replaces_all and (both := changed & ready.switched):
            return f"another job wrote to the partition {min(both)}"
        moved = (n for n in ready.switched | {f for f, _ in ready.files} if n in now.folders)
        if not target.replaces_all and any(
            now.folders[n].layout != ready.layout and n not in ready.switched for n in moved
        ):
            return "a partition got another format"
        return None

    def _planner(self, id: str) -> Planner:
        ready, now, home = self.ready, self.now, self.workspace.home
        planner = Planner(id, home, home, ready.keys, now.folders if now else {})
        if now:
            # With a new location, MSCK REPAIR does not find the partitions that have gone.
            moves = ready.target.replaces_all and now.snapshot.folders
            location = Place.of(now.table.location, ready.target.storage_options)
            return replace(planner, location=planner.switched("data") if moves else location)
        files = [each.path[len(home.path) + 1 :] for each in home.data_files()]
        retired = retirement.retired_files(home) if files else set()
        if not files:
            return planner
        if ready.target.mode == "overwrite" or retired.issuperset(files):
            return replace(planner, location=planner.switched("data"))
        self._check_adoptable(files, retired)
        return planner if ready.keys else replace(planner, folders={"": Folder(home, ready.layout)})

    def _check_adoptable(self, files: list[str], retired: set[str]) -> None:
        """Raise unless an append may make a table around the files that its folder has."""
        ready = self.ready
        is_alike = all(format_of_part(posixpath.basename(f)) == ready.layout.format for f in files)
        if not (ready.target.mode == "append" and is_alike and retired.isdisjoint(files)):
            raise EtlError(
                f"Will not create {ready.target.url} in {self.workspace.home}, which holds "
                f'{files[0]} already. Name another location=, or pass mode="overwrite" to leave '
                'such files out of the table. mode="append" takes in files of its own format.'
            )

    def _memory(self, changes: Sequence[Change]) -> Memory:
        ready, now = self.ready, self.now
        target, kept = ready.target, None if ready.target.replaces_all else now
        switched = {each.folder for each in changes if each.switches}
        entries = (
            [e for e in kept.files if posixpath.dirname(e.path) not in switched] if kept else []
        )
        files = {e.path: (e.rows, e.bytes) for e in entries}
        files |= {
            path_in(c.folder, n): (f.rows, f.bytes) for c in changes for n, f in c.files.items()
        }
        staged = replace(ready.staged, base=kept)
        bookmarks = backfill.next_bookmarks(staged, target)
        known = now.memory.state.files if now else {}
        attached = {n: known[n] if n in known else self._joined([n]) for n in files_of(bookmarks)}
        has_rows = any(size if rows is None else rows for rows, size in files.values())
        merge = staged.merge or (kept.last_merge if kept and not changes else None)
        return Memory(
            State(has_rows, bookmarks, attached, merge),
            {posixpath.basename(path): n for path, (n, _) in files.items() if n is not None},
            listing_of({path.lower(): size for path, (_, size) in files.items()}),
        )

    def _definition(self, id: str, planner: Planner, changes: Sequence[Change]) -> Definition:
        ready, table = self.ready, self.now and self.now.table
        properties = {COMMIT: id, STATE: id} | ({RUN: ready.target.run} if ready.target.run else {})
        location = planner.location if ready.keys or not changes else changes[0].place
        has_columns = table and list(table.columns.items()) == list(ready.columns.items())
        has_layout = table and table.layout == ready.layout
        is_there = table and Place.of(table.location, ready.target.storage_options) == location
        return Definition(
            properties,
            columns=None if has_columns else dict(ready.columns),
            location=None if is_there else location.location,
            format=None if has_layout else ready.layout.format,
            settings=None if has_layout or not ready.layout.text else ready.layout.text.settings(),
        )

    def _has_news(self, memory: Memory, definition: Definition) -> bool:
        """Whether a job that changes no file has still something to tell the next one."""
        now = self.now
        if not now or definition.columns or definition.format or self.ready.target.run:
            return True
        return (memory.state.bookmarks, memory.state.merge) != (now.bookmarks, now.last_merge)

    def _new_table(self, definition: Definition) -> Table:
        target = self.ready.target
        external = bool(target.location) if target.external is None else target.external
        uncommitted = replace(definition, properties={CREATED: self.workspace.id})
        return new_table(target.name, self.ready.keys, uncommitted, external=external)

    def _journal(
        self,
        id: str,
        table: Table,
        definition: Definition,
        planner: Planner,
        changes: Sequence[Change],
    ) -> Journal:
        home, partitions = self.workspace.home, changes if table.keys else ()
        witness = next((each.name for each in partitions if each.switches), None)
        added = [each.name for each in partitions if not each.old]
        waiting = [f"{planner.switched('empty', n).below(home)}/" for n in added if witness]
        fresh = (each.place.below(home) for each in changes if each.switches or not each.old)
        return Journal(
            id,
            str(table.name),
            definition,
            creates=self.now is None,
            placed={each.place.location: list(each.files) for each in changes},
            added=added,
            dropped=[each.name for each in partitions if each.leaves],
            witness=witness,
            replaced=[*plan.replaced_paths(changes, home, owns_files=table.owns_files), *waiting],
            made=[*(f"{path}/" for path in fresh if path), *waiting],
            earlier_state=table.properties.get(STATE),
        )

    def _joined(self, names: Sequence[str]) -> bytes:
        """Read files that the tasks have staged."""
        contents = []
        for name in names:
            with self.workspace.store.open(f"{self.workspace.folder}/{name}") as stream:
                contents.append(stream.read())
        return b"".join(contents)


def _defined(base: HiveBase) -> tuple[object, ...]:
    table = base.table
    columns = list(table.columns.items()), list(table.keys.items())
    return columns, table.layout, base.home, table.properties.get(CREATED)


def _files(base: HiveBase) -> set[tuple[str, tuple[str, str]]]:
    return {(path, (file.path, file.version)) for path, (_, file) in base.statuses.items()}
