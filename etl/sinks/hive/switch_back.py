"""After a switch, bring a table's rows back to its own folder, for those who count on that.

The table stays on the new folder meanwhile. While its own is being refilled, a file lies there
that no reader can decode, so that none takes a part of the rows for all.
"""

import json
import posixpath

from etl.errors import EtlError
from etl.hive.journal import Definition
from etl.hive.metastore import Metastore, TableName
from etl.hive.places import OWN, Place
from etl.hive.retired import retired_files
from etl.hive.snapshot import Folder
from etl.hive.table import Table
from etl.sinks.files.access import take_over
from etl.sinks.hive import recovery, retirement
from etl.sinks.hive.names import BARRIER, is_own_file
from etl.sinks.hive.plan import Change
from etl.sinks.hive.workspace import Workspace


def in_the_way(home: Place, old: Folder) -> set[str]:
    """Name the home's files that would become rows if the table came back from `old`."""
    if old.place.below(home) == "":
        return set()
    names = home.data_files_by_name().keys() - _replaced_earlier(home) - {BARRIER}
    return {name for name in names if not is_own_file(name)}


def switch_back(
    metastore: Metastore, workspace: Workspace, name: TableName, change: Change
) -> None:
    """Put the twins of a committed change's files in the home, and make that the location."""
    store, home, old = workspace.store, workspace.home, change.old
    assert old
    if strays := in_the_way(home, old):
        raise EtlError(f"{home / min(strays)} is not one of the table's files. Move it away.")
    going = home.data_files_by_name().keys() - {BARRIER}
    if old.place.below(home) == "":  # What an INSERT has added just now stays, as later rows.
        going &= old.place.by_name(old.files).keys()
    workspace.put(BARRIER, json.dumps(sorted(going)).encode())
    _empty_home(workspace, sorted(going), _load(metastore, name))
    switched = change.place.data_files_by_name()
    if not switched.keys() >= change.files.keys():
        raise EtlError("Another tool has replaced the table's rows just now.")
    for file_name, staged in change.files.items():
        take_over(store, switched[file_name], staged.twin, is_dir=False)
        store.rename(staged.twin, workspace.path(file_name))
    table = _load(metastore, name)
    workspace.check_turn()
    store.delete(workspace.path(BARRIER))
    folder = change.place.below(home)
    retirement.retire(workspace, [f"{folder}/", *(f"{folder}/{each}" for each in change.files)])
    recovery.alter(metastore, table, Definition({}, location=home.location))


def _empty_home(workspace: Workspace, names: list[str], table: Table) -> None:
    """Another tool's files are moved into `_etl`. Those of an external table stay there."""
    store, aside = workspace.store, f"{OWN}/{workspace.id}/replaced"
    foreign = (name for name in names if not is_own_file(name))
    moves = {name: f"{aside}/{n}-{posixpath.basename(name)}" for n, name in enumerate(foreign)}
    if table.owns_files:
        retirement.retire(workspace, list(moves.values()))
    for name in names:
        workspace.check_turn()
        if name in moves:
            workspace.move_in(workspace.path(name), moves[name])
        else:
            store.delete(workspace.path(name))
        while name := posixpath.dirname(name):  # Hive fails on a subfolder that it does not expect.
            store.delete_if_empty(workspace.path(name))


def _replaced_earlier(home: Place) -> set[str]:
    return retired_files(home) | set(json.loads((home / BARRIER).read() or "[]"))


def _load(metastore: Metastore, name: TableName) -> Table:
    if table := Table.load(metastore, name):
        return table
    raise EtlError("Another tool has dropped the table just now.")
