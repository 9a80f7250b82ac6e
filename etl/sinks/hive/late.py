"""Bring in the files that another tool has put in a folder after the table left it.

Spark looks a location up when an INSERT starts. If a merge switches it before the INSERT ends, the
new files land in the old folder. So a commit remembers such folders, and later writes look there.
"""

import posixpath
import time
import uuid
from collections.abc import Iterable, Sequence

from etl.errors import EtlError
from etl.hive.metastore import Metastore
from etl.hive.places import Place
from etl.hive.snapshot import Folder
from etl.hive.table import Table
from etl.log import logger
from etl.sinks.hive.base import HiveBase, LeftFolder, Memory, find_base
from etl.sinks.hive.names import BARRIER, is_own_file
from etl.sinks.hive.plan import Change
from etl.sinks.hive.target import HiveTarget
from etl.sinks.hive.workspace import Workspace


def folders_to_watch(
    target: HiveTarget, home: Place, kept: HiveBase | None, changes: Sequence[Change]
) -> list[LeftFolder]:
    """List the folders in which late rows would belong to the table as a commit leaves it.

    `kept` is the table, unless the commit replaces all its files. An INSERT that an overwrite has
    overtaken counts as the earlier of the two, so its rows are replaced with the rest.
    """
    switches, now = [each for each in changes if each.switches], time.time()
    replaced = set() if target.key else {each.name for each in switches}
    watched = {
        each.path: each
        for each in (kept.memory.left if kept else ())
        if now - each.since < target.keep_replaced and each.partition not in replaced
    }

    def watch(place: Place, partition: str, names: Iterable[str]) -> None:
        if (path := place.below(home)) is not None:
            seen = sorted(names, key=is_own_file)
            foreign = sum(not is_own_file(name) for name in seen)
            watched[path] = LeftFolder(target.url, partition, path, seen[: foreign + 1], now)

    for change in switches:
        if target.keep_location:  # The table stays in the new folder only for a moment.
            watch(change.place, change.name, change.files)
        elif kept and target.key and change.old:
            watch(change.old.place, change.name, change.old.place.by_name(change.old.files))
    return list(watched.values())


def bring_in(metastore: Metastore, workspace: Workspace, target: HiveTarget) -> None:
    """In a turn: move late files to where their partition, or the table, is now."""
    if (table := Table.load(metastore, target.name)) is None:
        return
    home = workspace.home
    # After a renaming, the folder may be that of a new table of the old name.
    watched = (each for each in Memory.load(table, home).left if each.table == target.url)
    listed = ((each, (home / each.path).data_files_by_name()) for each in watched)
    if not (found := [(left, names) for left, names in listed if _unseen(left, names)]):
        return
    base = find_base(metastore, target.name, target.storage_options)
    folders = {each.name: each for each in (base.snapshot.folders if base else ())}
    in_use = {each.place.below(home) for each in folders.values()}
    for left, names in found:
        try:
            if left.path not in in_use:
                _move(workspace, left, list(names), folders.get(left.partition))
        except EtlError as error:
            logger.warning(
                "Another tool has written to %s after %s left that folder, so the table lacks "
                "those rows. %s Load them again if you need them.",
                *(home / left.path, left.table, error),
            )


def _unseen(left: LeftFolder, names: Iterable[str]) -> list[str]:
    return [name for name in set(names) - {*left.seen, BARRIER} if not is_own_file(name)]


def _move(workspace: Workspace, left: LeftFolder, names: list[str], to: Folder | None) -> None:
    if not (to and any(is_own_file(file.name) for file in to.files)):
        raise EtlError("The rows that they would join have been removed or replaced since.")
    if not set(left.seen) <= set(names):
        raise EtlError("They may have been meant to replace the table's rows.")
    for name in _unseen(left, names):
        unique = f"{uuid.uuid4().hex[:8]}-{posixpath.basename(name)}"
        workspace.store.rename((workspace.home / left.path / name).path, (to.place / unique).path)
