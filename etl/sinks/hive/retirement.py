"""Delete replaced files, once the queries that may still be reading them have had their time."""

import json
import posixpath
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from etl.errors import EtlError
from etl.hive.journal import Journal
from etl.hive.metastore import Metastore, TableName
from etl.hive.places import OWN, Place, StorageOptions
from etl.hive.retired import RETIRED, retired_lists
from etl.hive.table import Table
from etl.sinks.hive.workspace import Workspace

_MARKER = re.compile(r"_SUCCESS|\..*\.crc")


def retire(workspace: Workspace, paths: Sequence[str]) -> None:
    """Note files, and folders that end in "/", by their paths in the home."""
    if paths:
        name = f"{time.time_ns()}-{workspace.id}.json"
        workspace.put(f"{RETIRED}/{name}", json.dumps(paths).encode())


def clear(
    metastore: Metastore,
    workspace: Workspace,
    name: TableName,
    options: StorageOptions,
    seconds: float,
) -> None:
    """Delete what was retired so many seconds ago, unless it lies in a location again."""
    store, home = workspace.store, workspace.home
    due = [each for each in retired_lists(home) if time.time() - each.since >= seconds]
    if not due or Journal.load(home) or (table := Table.load(metastore, name)) is None:
        return

    def in_home(locations: Iterable[str]) -> set[str]:
        paths = (Place.of(each, options).below(home) for each in locations)
        return {path for path in paths if path is not None}

    used = own = in_home([table.location])
    if table.keys:
        partitions = metastore.partitions(name, metastore.partition_names(name))
        used = in_home(each.sd.location for each in partitions)
    for note, _, paths in due:
        unused = [path for path in paths if not _is_in(path, used)]
        with suppress(EtlError):  # They may be another user's, whose run will delete them.
            for path in unused:
                if not path.endswith("/"):
                    store.delete(workspace.path(path))
            above = {folder for path in unused for folder in _folders_above(path)}
            for folder in sorted(above - used - own - {OWN, ""}, reverse=True):
                _delete_if_bare(workspace, folder)
            store.delete(note)


def _delete_if_bare(workspace: Workspace, folder: str) -> None:
    """Delete an empty folder, or one of ours with only the markers that Hadoop's jobs leave."""
    children = (workspace.home / folder).children() if folder.startswith(f"{OWN}/") else []
    if all(_MARKER.fullmatch(each.name) for each in children):
        for each in children:
            workspace.store.delete(each.path)
        workspace.store.delete_if_empty(workspace.path(folder))


def _folders_above(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))


def _is_in(path: str, locations: Collection[str]) -> bool:
    """Whether a reader of one of the locations would come upon a path."""
    for folder in _folders_above(path):
        if folder in locations:
            return True
        if posixpath.basename(folder) == OWN:
            break
    return False
