"""Finish the commit that a journal describes if it was made, and undo it if it was not."""

import uuid

from etl.hive.definition import redefined
from etl.hive.journal import COMMIT, JOURNAL, Definition, Journal
from etl.hive.metastore import Metastore, MetastoreError, TableName
from etl.hive.places import OWN, Place, StorageOptions, home_of
from etl.hive.table import Table, values_in
from etl.sinks.hive import retirement
from etl.sinks.hive.base import RUN, STATES
from etl.sinks.hive.workspace import Workspace, writable

REJECTED = f"{OWN}/rejected"


def commit_id(table: Table | None, run: str) -> str:
    """Name the commit after a table's last. Such names sort in the order of the commits."""
    last = table.properties.get(COMMIT, "") if table else ""
    return f"{int(last.partition('-')[0] or 0) + 1:06d}-{run}"


def alter(metastore: Metastore, table: Table, definition: Definition) -> Table:
    """Change a table, unless another commit has come since it was fetched."""
    if definition.columns is not None:
        metastore.allow_any_column_types()  # No file of the old types stays.
    expected = {key: value for key, value in table.properties.items() if key == COMMIT}
    changed = redefined(table, definition)
    metastore.alter_table(changed.raw, expected)
    return changed


def recover(
    metastore: Metastore, workspace: Workspace, name: TableName, options: StorageOptions
) -> bool:
    """In a turn: deal with any journal. Return whether its commit was made."""
    if (journal := Journal.load(workspace.home)) is None:
        return False
    table = journal.own_table(metastore, Table.load(metastore, name))
    if table and home_of(table.location, options).below(workspace.home) != "":
        table = None
    if table and not journal.is_committed(metastore, table):
        table = _fenced(metastore, table)
    if table and journal.is_committed(metastore, table):
        finish(metastore, workspace, journal, table, options)
        return True
    if table or journal.creates:
        _undo(metastore, workspace, journal, table, options)
    workspace.store.delete(workspace.path(JOURNAL))
    return False


def finish(
    metastore: Metastore,
    workspace: Workspace,
    journal: Journal,
    table: Table,
    options: StorageOptions,
) -> None:
    """Do what remains after the commit. Each step can be repeated."""
    if table.properties.get(COMMIT) != journal.id:
        alter(metastore, table, journal.definition)
    _drop_empty(metastore, table, journal.dropped, options)
    retirement.retire(workspace, journal.replaced)
    if earlier := journal.earlier_state:
        workspace.store.delete(workspace.path(f"{STATES}/{earlier}"))
    workspace.store.delete(workspace.path(JOURNAL))


def forget_run(metastore: Metastore, name: TableName, options: StorageOptions) -> None:
    if (table := Table.load(metastore, name)) is None:
        return
    workspace = Workspace(home_of(table.location, options))
    try:
        workspace.open()
        with workspace.turn():
            recover(metastore, workspace, name, options)
            if (table := Table.load(metastore, name)) and RUN in table.properties:
                alter(metastore, table, Definition({RUN: ""}))
    finally:
        workspace.close()


def _fenced(metastore: Metastore, table: Table) -> Table | None:
    """Make a dead run's last call fail, should the metastore have yet to come to it."""
    try:
        return alter(
            metastore, table, Definition({COMMIT: commit_id(table, uuid.uuid4().hex[:16])})
        )
    except MetastoreError:
        now = Table.load(metastore, table.name)
        if now and now.properties.get(COMMIT) == table.properties.get(COMMIT):
            raise
        return now


def _undo(
    metastore: Metastore,
    workspace: Workspace,
    journal: Journal,
    table: Table | None,
    options: StorageOptions,
) -> None:
    """Take the commit's files out, and the partitions and the table that it made for them."""
    switched, later = f"{OWN}/{journal.run}/", []
    for location, names in journal.placed.items():
        place = Place.of(location, options)
        # No reader sees these, and a switch that is still on its way would need them.
        path = place.below(workspace.home) or ""
        if journal.witness and path.startswith(switched):
            later += [f"{path}/", *(f"{path}/{name}" for name in names)]
            continue
        for name in names:
            writable(place).delete((place / name).path)
    if table:
        _drop_empty(metastore, table, journal.added, options)
        if journal.has_made(table) and not metastore.partition_names(table.name):
            metastore.drop_table(table.name)
    retirement.retire(workspace, [*later, *journal.made])
    for name in (f"{STATES}/{journal.id}", f"{REJECTED}/{journal.id}.jsonl"):
        workspace.store.delete(workspace.path(name))


def _drop_empty(
    metastore: Metastore, table: Table, names: list[str], options: StorageOptions
) -> None:
    """Drop partitions, but none into which another tool has written since."""
    by_values = {values_in(name): name for name in names}
    empty = [
        by_values[tuple(each.values)]
        for each in metastore.partitions(table.name, names)
        if not Place.of(each.sd.location, options).data_files()
    ]
    metastore.drop_partitions(table.name, empty)
