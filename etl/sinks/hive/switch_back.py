"""After a switch, bring a table's rows back to its own folder, for those who read that by path.

The table stays on the new folder meanwhile. While its own is being refilled, a file lies there
that no reader can decode, so that none takes a part of the rows for all.
"""

import json

from etl.errors import EtlError
from etl.hive.journal import Definition
from etl.hive.metastore import Metastore, TableName
from etl.hive.places import OWN
from etl.hive.table import Table
from etl.sinks.files.access import take_over
from etl.sinks.hive import recovery, retirement
from etl.sinks.hive.plan import Change, is_own_file
from etl.sinks.hive.workspace import Workspace

BARRIER = "being-replaced.gz"
"""It lists the files that are to go. By its name, a reader of text fails on it too."""


def switch_back(
    metastore: Metastore, workspace: Workspace, name: TableName, change: Change
) -> None:
    """Put the twins of a committed change's files in the home, and make that the location."""
    store, home = workspace.store, workspace.home
    present = {each.path: each for each in home.data_files()}
    going = set(json.loads((home / BARRIER).read() or "[]"))
    going |= {each.path for each in (change.old.files if change.old else ())}
    going |= {path for path, file in present.items() if is_own_file(file.name)}
    present.pop(workspace.path(BARRIER), None)
    if strays := present.keys() - going:
        raise EtlError(f"{store.url(min(strays))} is not one of the table's files. Move it away.")
    workspace.put(BARRIER, json.dumps(sorted(present)).encode())
    for number, (path, file) in enumerate(present.items()):
        workspace.check_turn()
        if is_own_file(file.name):
            store.delete(path)
        else:  # Another tool's file is never deleted.
            workspace.make_folders(aside := workspace.path(f"{OWN}/{workspace.id}/replaced"))
            store.rename(path, f"{aside}/{number}-{file.name}")
    switched = {each.name: each for each in change.place.data_files()}
    for file_name, staged in change.files.items():
        take_over(store, switched[file_name], staged.twin, is_dir=False)
        store.rename(staged.twin, workspace.path(file_name))
    table = Table.load(metastore, name)
    if not table or len(change.place.data_files()) != len(change.files):
        raise EtlError("Another tool has changed the table just now.")
    workspace.check_turn()
    store.delete(workspace.path(BARRIER))
    folder = change.place.below(home)
    retirement.retire(workspace, [f"{folder}/", *(f"{folder}/{each}" for each in change.files)])
    recovery.alter(metastore, table, Definition({}, location=home.location))
