"""Carry a commit out: note it, put its files in place, and make the one call that decides."""

import posixpath
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from etl.errors import EtlError, OvertakenError
from etl.hive.definition import new_partition, redefined, renewed
from etl.hive.journal import COMMIT, JOURNAL, Definition, Journal
from etl.hive.metastore import AlreadyExistsError, Metastore, Struct
from etl.hive.places import Place, StorageOptions
from etl.hive.table import Table, values_in
from etl.sinks.files.access import take_over
from etl.sinks.hive import recovery
from etl.sinks.hive.plan import Change
from etl.sinks.hive.workspace import Workspace

_FOLDERS_AT_ONCE = 8


@dataclass(frozen=True)
class Commit:
    """One commit, in its run's turn. `table` is as it is now, or as it is to be created.

    `waiting` is below where new partitions stand until a switch, and `extras` has the staged file
    for each further name in the home.
    """

    metastore: Metastore
    workspace: Workspace
    options: StorageOptions
    table: Table
    journal: Journal
    changes: Sequence[Change]
    waiting: Place
    extras: Mapping[str, str]

    def run(self) -> None:
        """Return once the commit is made. After an error it is undone, now or by the next run."""
        metastore, workspace, journal = self.metastore, self.workspace, self.journal
        workspace.put(JOURNAL, journal.encode())
        try:
            self._place_files()
            table = self._decide()
        except BaseException as error:
            if not self._was_made_anyway(error) or not isinstance(error, Exception):
                if isinstance(error, AlreadyExistsError):
                    raise OvertakenError(f"{error} Run the job again.") from None
                raise
            return
        finally:
            workspace.keep_folders()
        try:
            recovery.finish(metastore, workspace, journal, table, self.options)
        except EtlError as error:
            try:  # A new connection may get through.
                recovery.recover(metastore, workspace, table.name, self.options)
            except EtlError:
                if journal.witness:  # Until then, Hive may know the old columns and partitions.
                    raise EtlError(
                        f"The rows of {table.name} are committed, but the job could not end. "
                        f"{error} The next write to the table finishes it."
                    ) from None

    def _was_made_anyway(self, error: BaseException) -> bool:
        """Undo the commit, unless it was only the metastore's answer that got lost."""
        try:
            self.workspace.check_turn()
            return recovery.recover(self.metastore, self.workspace, self.table.name, self.options)
        except EtlError as second:
            raise EtlError(
                f"{error} Whether the commit to {self.table.name} was made is not known: {second} "
                "read_hive shows the old rows or the new, and the next write clears up."
            ) from None

    def _place_files(self) -> None:
        workspace = self.workspace
        for name, staged in self.extras.items():
            workspace.move_in(staged, name)
        if location := self.journal.definition.location:
            place = Place.of(location, self.options)
            workspace.make_folders(place.path)
            self._keep_access(Place.of(self.table.location, self.options), place)
        with ThreadPoolExecutor(_FOLDERS_AT_ONCE) as pool:
            list(pool.map(self._fill, self.changes))

    def _fill(self, change: Change) -> None:
        workspace, store, old = self.workspace, self.workspace.store, change.old
        workspace.make_folders(change.place.path)
        if old and change.switches:
            self._keep_access(old.place, change.place)
        elif not old and self.journal.witness:
            workspace.make_folders((self.waiting / change.name).path)
        is_near = old and old.place.store == store
        model = old.files[0] if old and old.files and is_near else None
        for name, file in change.files.items():
            if model:
                take_over(store, model, file.staged, is_dir=False)
            store.rename(file.staged, (change.place / name).path)
        workspace.check_turn()

    def _keep_access(self, old: Place, new: Place) -> None:
        """Give a new folder, and the partition folders above it, the access of the old ones."""
        store = self.workspace.store
        while old.store == store and old != new and (status := store.stat(old.path)):
            take_over(store, status, new.path, is_dir=True)
            old, new = (Place(store, posixpath.dirname(each.path)) for each in (old, new))
            name = posixpath.basename(new.path)
            if "=" not in name or name != posixpath.basename(old.path):
                break

    def _decide(self) -> Table:
        """Tell the metastore. Return the table as it then is."""
        metastore, journal, table = self.metastore, self.journal, self.table
        if journal.creates:
            table = self._create(table if journal.added else redefined(table, journal.definition))
            if not journal.added:
                return table
        if journal.witness or COMMIT not in table.properties:
            # This drops its statistics, and shows in time whether this user may alter it. The
            # property is what the commit then expects, and what a repair changes to stop it.
            last = table.properties.get(COMMIT, "0-")
            table = recovery.alter(metastore, table, Definition({COMMIT: last}))
        if table.keys:
            self._register(redefined(table, journal.definition))
        if journal.witness:
            return table
        self.workspace.check_turn()
        return recovery.alter(metastore, table, journal.definition)

    def _create(self, table: Table) -> Table:
        """Create a table, and see that the metastore's own rules have left it ours to write."""
        metastore, name = self.metastore, table.name
        metastore.create_database(name.database)
        self.workspace.check_turn()
        metastore.create_table(table.raw)
        made = Table(metastore.table(name) or table.raw)
        asked, given = (Place.of(each.location, self.options) for each in (table, made))
        if made.other_kind() or given.below(asked) != "":
            metastore.drop_table(name)
            raise EtlError(
                f"The metastore makes a new table such as {name} transactional, or moves it from "
                f"{asked}. Nothing was written. Pass external=True, or a location=."
            )
        return made

    def _register(self, table: Table) -> None:
        """Add and change partitions. In a switch, new ones come empty and are switched too."""
        metastore, is_switch = self.metastore, self.journal.witness is not None
        new = [each for each in self.changes if not each.old]

        def at(change: Change, place: Place) -> Struct:
            values = change.old.values if change.old else values_in(change.name)
            return new_partition(table, values, place.location)

        def after(change: Change) -> Struct:
            partition = at(change, change.place)
            if change.old and change.old.partition:
                if not change.switches:  # Its location may be spelt in another way than ours.
                    partition.sd.location = change.old.partition.sd.location
                partition = renewed(change.old.partition, partition.sd)
            partition.parameters[COMMIT] = self.journal.id
            return partition

        first = [at(each, self.waiting / each.name if is_switch else each.place) for each in new]
        metastore.add_partitions(first)
        self.workspace.check_turn()
        altered = [after(each) for each in self.changes if each.old or is_switch]
        metastore.alter_partitions(table.name, altered)
